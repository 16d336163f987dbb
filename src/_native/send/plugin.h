/*
 * A librdkafka plug-in. It gives us a producer's handle, and shows us each record as it is queued and as it
 * is acknowledged. Acknowledgements come on librdkafka's threads, which must never wait for the GIL.
 */
#ifndef KP_PLUGIN_H
#define KP_PLUGIN_H

#include <string.h>

#include "ledger.h"
#include "rdkafka.h"

#define KP_PLUGIN_NAME "partitioners"
#define KP_BUCKETS 256

/* A copy of a record that failed, for the callback of `delivery.report.only.error`. Its bytes follow it. */
typedef struct kp_failure {
    struct kp_failure *next;
    kp_message message;
    int timestamp_type;
    int64_t timestamp, latency;
} kp_failure;

typedef struct {
    void *handle;
    /* The queue that a poll serves. NULL once we have given back what we hold of the handle. */
    void *events;
    /* Python's object and the handle's configuration each hold it, and either may go first. */
    int64_t holders;
    /* Whether failures of the records that we queue ourselves are copied, and whether any others have had
     * a callback. Neither is so once the producer has been dropped. */
    int64_t keeps_failures, has_callbacks;
    int64_t failures, unseen;
    void *ledgers[KP_BUCKETS];
    kp_spinlock lock;
    void *first_failure;
    kp_failure *last_failure;
} kp_link;

/* What a thread tells the interceptors that it runs itself, which librdkafka has no argument for. */
typedef struct {
    kp_link *constructing;
    const kp_message *last_sent;
    kp_ledger *ledger;
    kp_watch *watch;
    int64_t token;
} kp_thread;

static kp_api kp_rd;
static KP_THREAD_LOCAL kp_thread kp_here;

static inline void **kp_bucket(kp_link *link, const void *topic) {
    return &link->ledgers[(uint64_t)(uintptr_t)topic * 0x9e3779b97f4a7c15ULL >> 56];
}

static inline kp_ledger *kp_ledger_of(kp_link *link, const void *topic) {
    kp_ledger *ledger = kp_follow(kp_bucket(link, topic));
    while (ledger && ledger->topic != topic)
        ledger = ledger->next;
    return ledger;
}

static inline kp_ledger *kp_add_ledger(kp_link *link, void *topic) {
    kp_ledger *ledger = calloc(1, sizeof(kp_ledger));
    if (ledger) {
        kp_lock(&link->lock);
        ledger->topic = topic, ledger->next = kp_follow(kp_bucket(link, topic));
        kp_point(kp_bucket(link, topic), ledger);
        kp_unlock(&link->lock);
    }
    return ledger;
}

static inline int kp_keep_failure(kp_link *link, const kp_message *message) {
    kp_failure *failure = malloc(sizeof(kp_failure) + message->key_len + message->len);
    if (!failure)
        return 0;
    char *bytes = (char *)(failure + 1);
    failure->next = NULL, failure->message = *message;
    if (message->key)
        failure->message.key = memcpy(bytes, message->key, message->key_len);
    if (message->payload)
        failure->message.payload = memcpy(bytes + message->key_len, message->payload, message->len);
    /* Both only read the message. */
    failure->timestamp = kp_rd.message_timestamp(message, &failure->timestamp_type);
    failure->latency = kp_rd.message_latency(message);
    kp_lock(&link->lock);
    if (kp_follow(&link->first_failure))
        link->last_failure->next = failure;
    else
        kp_point(&link->first_failure, failure);
    link->last_failure = failure;
    kp_unlock(&link->lock);
    return 1;
}

/* Returns the oldest, which the caller frees, or NULL. */
static inline kp_failure *kp_take_failure(kp_link *link) {
    kp_lock(&link->lock);
    kp_failure *failure = kp_follow(&link->first_failure);
    if (failure)
        kp_point(&link->first_failure, failure->next);
    kp_unlock(&link->lock);
    return failure;
}

static int kp_on_send(void *handle, kp_message *message, void *opaque) {
    kp_ledger *ledger = kp_ledger_of(opaque, message->topic);
    kp_thread *here = &kp_here;
    here->last_sent = message;
    if (ledger) {
        kp_count(ledger, message->partition, KP_SENT, 1, (int64_t)(message->key_len + message->len));
        kp_watch *watch = here->ledger == ledger ? here->watch : NULL; /* a wrapper may send others first */
        if (watch && kp_start_watching(&ledger->watches, message->partition, message, watch, here->token))
            here->watch = NULL;
    }
    return 0;
}

static int kp_on_acknowledgement(void *handle, kp_message *message, void *opaque) {
    kp_link *link = opaque;
    kp_ledger *ledger = kp_ledger_of(link, message->topic);
    if (!ledger)
        return 0;
    int64_t size = (int64_t)(message->key_len + message->len);
    int error = message->err, is_purged = error == KP_PURGE_QUEUE || error == KP_PURGE_INFLIGHT;
    if (error && !is_purged && message == kp_here.last_sent) { /* `produce` is about to refuse it */
        kp_stop_watching(&ledger->watches, message->partition, message, error, -1, 0);
        kp_count(ledger, message->partition, KP_SENT, -1, -size);
        return 0;
    }
    /* The count comes last, so whoever sees it can see the outcome too. */
    int is_seen = error && (message->opaque ? kp_read(&link->has_callbacks)
                                            : kp_read(&link->keeps_failures) && kp_keep_failure(link, message));
    is_seen |= kp_stop_watching(&ledger->watches, message->partition, message, error, message->offset, 1);
    if (error && !is_seen && !is_purged) {
        kp_write(&ledger->unseen_error, error);
        kp_add(&ledger->unseen, 1);
        kp_add(&link->unseen, 1);
    }
    kp_count(ledger, message->partition, error ? KP_FAILED : KP_ACKNOWLEDGED, 1, size);
    if (error)
        kp_add(&link->failures, 1);
    return 0;
}

/* For before the handle is destroyed. No thread may be sending. */
static inline void kp_release(kp_link *link) {
    void *events = link->events;
    link->events = NULL;
    if (!events || !kp_follow(&link->handle))
        return;
    kp_rd.queue_destroy(events);
    for (int bucket = 0; bucket < KP_BUCKETS; bucket++)
        for (kp_ledger *ledger = link->ledgers[bucket]; ledger; ledger = ledger->next)
            kp_rd.topic_destroy(ledger->topic);
}

static int kp_on_destroy(void *handle, void *opaque) {
    kp_point(&((kp_link *)opaque)->handle, NULL);
    return 0;
}

static int kp_let_go(void *opaque) {
    kp_link *link = opaque;
    if (kp_add(&link->holders, -1))
        return 0;
    for (kp_failure *failure; (failure = kp_take_failure(link));)
        free(failure);
    for (int bucket = 0; bucket < KP_BUCKETS; bucket++)
        for (kp_ledger *ledger = link->ledgers[bucket], *next; ledger; ledger = next)
            next = ledger->next, kp_free_ledger(ledger);
    free(link);
    return 0;
}

static int kp_on_new_handle(void *handle, const void *conf, void *opaque, char *problem, size_t size) {
    kp_rd.interceptor_add_on_send(handle, KP_PLUGIN_NAME, kp_on_send, opaque);
    kp_rd.interceptor_add_on_acknowledgement(handle, KP_PLUGIN_NAME, kp_on_acknowledgement, opaque);
    kp_rd.interceptor_add_on_destroy(handle, KP_PLUGIN_NAME, kp_on_destroy, opaque);
    kp_point(&((kp_link *)opaque)->handle, handle);
    return 0;
}

/* librdkafka calls this in the thread that constructs a client. Any client but ours is left alone. */
KP_EXPORT int conf_init(void *conf, void **opaque, char *problem, size_t size) {
    kp_link *link = kp_here.constructing;
    if (link) {
        kp_here.constructing = NULL;
        kp_add(&link->holders, 1);
        kp_rd.conf_interceptor_add_on_conf_destroy(conf, KP_PLUGIN_NAME, kp_let_go, link);
        kp_rd.conf_interceptor_add_on_new(conf, KP_PLUGIN_NAME, kp_on_new_handle, link);
    }
    return 0;
}

#endif
