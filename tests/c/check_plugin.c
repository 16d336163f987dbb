/* Plays librdkafka's part against plugin.h and ledger.h: senders, broker threads and a reader, all at once. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#include "send/heavy.h"
#include "send/plugin.h"

enum { SENDERS = 3, TOPICS = 300, RECORDS = 40000, RING = 512, TIMED_OUT = -192, GIVEN_UP = -1 };
/* On both sides of a page's and a book's edge, and outside every one. */
static const int32_t PARTITIONS[] = {0, 1, 63, 64, 4095, 4096, KP_COUNTED_PARTITIONS - 1, KP_COUNTED_PARTITIONS, -1};

/* One sender, and the queue to the broker thread that acknowledges its records. */
typedef struct {
    int number;
    void *ring[RING];
    kp_watch watch;
    int64_t queued, failed, direct_failed, watched, outcomes;
} lane;

static kp_link *the_link;
static char topics[TOPICS];
static lane lanes[SENDERS];
static kp_heavy heavy;
static int64_t is_over, failures_taken;

static int64_t timestamp_of(const kp_message *message, int *type) { return *type = 0, -1; }
static int64_t latency_of(const kp_message *message) { return 1; }

/* Each sender adds its own share of the topics while the others are looking theirs up. Topic 0 is shared. */
static void *topic_for(const lane *own, int record) {
    int topic = record % 2 ? 0 : record / 2 % (TOPICS / SENDERS) * SENDERS + own->number;
    if (!kp_ledger_of(the_link, &topics[topic]))
        assert(kp_add_ledger(the_link, &topics[topic]));
    return &topics[topic];
}

static kp_message *new_message(lane *own, int record) {
    size_t size = (size_t)record % 9;
    kp_message *message = calloc(1, sizeof(kp_message));
    message->topic = topic_for(own, record);
    message->partition = PARTITIONS[record % 2 ? record / 2 % 9 : 0];
    if (size)
        message->key = memset(malloc(size), 'k', size), message->key_len = size;
    if (record % 5)
        message->payload = memset(malloc(size + 1), 'v', size + 1), message->len = size + 1;
    message->opaque = record % 4 == 3 ? own : NULL;
    return message;
}

static void discard(kp_message *message) { free(message->key), free(message->payload), free(message); }

static void take_outcomes(lane *own) {
    kp_lock(&own->watch.lock);
    for (size_t at = 0; at < own->watch.count; at++) {
        kp_outcome outcome = own->watch.outcomes[at];
        assert(outcome.error == GIVEN_UP || outcome.error == (outcome.token % 7 ? 0 : TIMED_OUT));
    }
    own->outcomes += (int64_t)own->watch.count, own->watch.count = 0;
    kp_unlock(&own->watch.lock);
}

static void hand_over(lane *own, void *message) {
    void **slot = &own->ring[own->queued % RING];
    while (kp_follow(slot))
        sched_yield();
    kp_point(slot, message);
}

static void *send_records(void *argument) {
    lane *own = argument;
    kp_ledger *shared = kp_ledger_of(the_link, topics);
    for (int record = 0; record < RECORDS; record++) {
        kp_message *message = new_message(own, record);
        int is_watched = message->topic == topics && record % 3;
        kp_count_key(&heavy, message->key, message->key_len);
        kp_here.ledger = shared, kp_here.watch = is_watched ? &own->watch : NULL, kp_here.token = record;
        kp_on_send(NULL, message, the_link);
        assert(!kp_here.watch);
        message->err = record % 7 ? 0 : TIMED_OUT;
        if (record % 77 == 0) { /* a refusal is acknowledged in the sender's own thread */
            kp_on_acknowledgement(NULL, message, the_link);
            discard(message);
            continue;
        }
        own->watched += is_watched, own->failed += !!message->err;
        own->direct_failed += message->err && !message->opaque;
        hand_over(own, message), own->queued++;
        if (record % 5000 == 1)
            kp_give_up(&shared->watches, &own->watch, GIVEN_UP);
        if (record % 300 == 1)
            take_outcomes(own);
    }
    hand_over(own, own);
    return NULL;
}

static void *acknowledge(void *argument) {
    lane *own = argument;
    for (size_t at = 0;; at = (at + 1) % RING) {
        void *message;
        while (!(message = kp_follow(&own->ring[at])))
            sched_yield();
        if (message == own)
            return NULL;
        kp_point(&own->ring[at], NULL);
        kp_on_acknowledgement(NULL, message, the_link);
        discard(message);
    }
}

static void *read_along(void *unused) {
    kp_ledger *shared = kp_ledger_of(the_link, topics);
    while (!kp_read(&is_over)) {
        assert(kp_unsettled(shared, 64).records >= 0);
        int64_t settled = kp_total(shared, KP_ACKNOWLEDGED) + kp_total(shared, KP_FAILED);
        assert(settled <= kp_total(shared, KP_SENT));
        kp_failure *failure = kp_take_failure(the_link);
        if (!failure)
            continue;
        kp_message *copy = &failure->message;
        assert(!copy->key || ((char *)copy->key)[copy->key_len - 1] == 'k');
        assert(!copy->payload || ((char *)copy->payload)[copy->len - 1] == 'v');
        free(failure), kp_add(&failures_taken, 1);
    }
    return NULL;
}

static void *let_go(void *unused) { return kp_let_go(the_link), NULL; }

static void check_totals(void) {
    int64_t queued = 0, failed = 0, kept = failures_taken, totals[KP_STAGES] = {0};
    for (kp_failure *left = the_link->first_failure; left; left = left->next)
        kept++;
    for (lane *own = lanes; own < lanes + SENDERS; own++) {
        take_outcomes(own);
        assert(own->outcomes == own->watched && !kp_pending(&own->watch));
        queued += own->queued, failed += own->failed, kept -= own->direct_failed;
        free(own->watch.outcomes);
    }
    for (int topic = 0; topic < TOPICS; topic++)
        for (kp_stage stage = KP_SENT; stage < KP_STAGES; stage++)
            totals[stage] += kp_total(kp_ledger_of(the_link, &topics[topic]), stage);
    assert(totals[KP_SENT] == queued && totals[KP_FAILED] == failed && totals[KP_ACKNOWLEDGED] == queued - failed);
    assert(kept == 0 && the_link->unseen == 0);
    printf("%lld records, of which %lld failed\n", (long long)queued, (long long)failed);
}

int main(void) {
    pthread_t workers[2 * SENDERS], others[2];
    kp_rd.message_timestamp = timestamp_of, kp_rd.message_latency = latency_of;
    the_link = calloc(1, sizeof(kp_link));
    the_link->holders = 2, the_link->keeps_failures = the_link->has_callbacks = 1;
    assert(kp_add_ledger(the_link, topics));
    for (int at = 0; at < 2; at++)
        pthread_create(&others[at], NULL, read_along, NULL);
    for (int at = 0; at < SENDERS; at++) {
        lanes[at].number = at, lanes[at].watch.keeps_successes = 1;
        pthread_create(&workers[2 * at], NULL, send_records, &lanes[at]);
        pthread_create(&workers[2 * at + 1], NULL, acknowledge, &lanes[at]);
    }
    for (int at = 0; at < 2 * SENDERS; at++)
        pthread_join(workers[at], NULL);
    kp_write(&is_over, 1);
    for (int at = 0; at < 2; at++)
        pthread_join(others[at], NULL);
    check_totals();
    /* Python's object and librdkafka's configuration let go at the same time. */
    for (int at = 0; at < 2; at++)
        pthread_create(&others[at], NULL, let_go, NULL);
    for (int at = 0; at < 2; at++)
        pthread_join(others[at], NULL);
    the_link = NULL;
    return 0;
}
