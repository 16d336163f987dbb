/* Counts the forks behind this process. Unlike os.register_at_fork, it also sees a server's fork in C. */
#ifndef KP_FORKS_H
#define KP_FORKS_H

static unsigned kp_forks;

#ifdef _WIN32
static inline void kp_count_forks(void) {}
#else
#include <pthread.h>
static void kp_forked(void) { kp_forks++; }
static inline void kp_count_forks(void) { pthread_atfork(NULL, NULL, kp_forked); }
#endif

#endif
