/* librdkafka uses C11's threads, which glibc runs past ThreadSanitizer. Preloaded, this makes them POSIX calls. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

typedef struct {
    thrd_start_t function;
    void *argument;
} start;

static int status(int error) {
    return !error ? thrd_success : error == ETIMEDOUT ? thrd_timedout : error == EBUSY ? thrd_busy : thrd_error;
}

static void *run(void *given) {
    start own = *(start *)given;
    free(given);
    return (void *)(intptr_t)own.function(own.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument) {
    start *given = malloc(sizeof(start));
    *given = (start){function, argument};
    return status(pthread_create(thread, NULL, run, given));
}

int thrd_join(thrd_t thread, int *result) {
    void *returned = NULL;
    int error = pthread_join(thread, &returned);
    if (result)
        *result = (int)(intptr_t)returned;
    return status(error);
}

int thrd_detach(thrd_t thread) { return status(pthread_detach(thread)); }
void call_once(once_flag *flag, void (*function)(void)) { pthread_once((void *)flag, function); }

int mtx_init(mtx_t *mutex, int type) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type & mtx_recursive ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL);
    return status(pthread_mutex_init((void *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex) { return status(pthread_mutex_lock((void *)mutex)); }
int mtx_trylock(mtx_t *mutex) { return status(pthread_mutex_trylock((void *)mutex)); }
int mtx_unlock(mtx_t *mutex) { return status(pthread_mutex_unlock((void *)mutex)); }
void mtx_destroy(mtx_t *mutex) { pthread_mutex_destroy((void *)mutex); }

int cnd_init(cnd_t *condition) { return status(pthread_cond_init((void *)condition, NULL)); }
int cnd_signal(cnd_t *condition) { return status(pthread_cond_signal((void *)condition)); }
int cnd_broadcast(cnd_t *condition) { return status(pthread_cond_broadcast((void *)condition)); }
int cnd_wait(cnd_t *condition, mtx_t *mutex) { return status(pthread_cond_wait((void *)condition, (void *)mutex)); }
void cnd_destroy(cnd_t *condition) { pthread_cond_destroy((void *)condition); }

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until) {
    return status(pthread_cond_timedwait((void *)condition, (void *)mutex, until));
}
