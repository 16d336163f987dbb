/*
 * What has become of one topic's records: counts by partition, and the outcomes of those that are watched.
 * librdkafka's threads write to it, so it never blocks for long and has no Python in it.
 */
#ifndef KP_LEDGER_H
#define KP_LEDGER_H

#include <stdlib.h>

#include "kernels/atomics.h"
#include "kernels/spinlock.h"

#define KP_PAGE 64
#define KP_PAGES_IN_A_BOOK 64
#define KP_BOOKS 32
#define KP_COUNTED_PARTITIONS (KP_PAGE * KP_PAGES_IN_A_BOOK * KP_BOOKS)

typedef struct {
    int64_t records, bytes;
} kp_flow;

typedef enum { KP_SENT, KP_ACKNOWLEDGED, KP_FAILED, KP_STAGES } kp_stage;

/* By stage first, since different threads write each. */
typedef struct {
    kp_flow flows[KP_STAGES][KP_PAGE];
} kp_page;

typedef struct {
    int64_t token;
    int error;
} kp_outcome;

/* Follows chosen records, each under a token. Its ledger's lock guards it. */
typedef struct {
    int64_t pending;
    int keeps_successes;
    /* There is always room for the pending ones, so an outcome is never lost for lack of memory. */
    kp_outcome *outcomes;
    size_t count, room;
} kp_watch;

typedef struct {
    const void *message; /* NULL in a free slot */
    kp_watch *watch;
    int64_t token;
} kp_watched;

typedef struct kp_ledger {
    void *topic, *next;
    void *books[KP_BOOKS];
    /* For records that are left to librdkafka to place, and partitions that no topic has. */
    kp_flow elsewhere[KP_STAGES];
    /* Failures that no callback will see, and the last one's code. */
    int64_t unseen, unseen_error;
    kp_spinlock lock;
    int64_t watched_count;
    size_t slots;
    kp_watched *watched;
} kp_ledger;

static inline void *kp_made(kp_ledger *ledger, void **place, size_t size) {
    kp_lock(&ledger->lock);
    if (!kp_follow(place))
        kp_point(place, calloc(1, size));
    kp_unlock(&ledger->lock);
    return kp_follow(place);
}

/* Returns NULL for a partition that is not counted, or has had no record, unless it is to `make` a page. */
static inline kp_page *kp_page_of(kp_ledger *ledger, int32_t partition, int make) {
    if ((uint32_t)partition >= KP_COUNTED_PARTITIONS)
        return NULL;
    void **place = &ledger->books[partition / KP_PAGE / KP_PAGES_IN_A_BOOK], **book = kp_follow(place);
    if (!book && !(make && (book = kp_made(ledger, place, KP_PAGES_IN_A_BOOK * sizeof(void *)))))
        return NULL;
    place = &book[partition / KP_PAGE % KP_PAGES_IN_A_BOOK];
    kp_page *page = kp_follow(place);
    return page || !make ? page : kp_made(ledger, place, sizeof(kp_page));
}

static inline void kp_count(kp_ledger *ledger, int32_t partition, kp_stage stage, int64_t records, int64_t bytes) {
    kp_page *page = kp_page_of(ledger, partition, 1);
    kp_flow *flow = page ? &page->flows[stage][partition % KP_PAGE] : &ledger->elsewhere[stage];
    kp_add(&flow->bytes, bytes);
    kp_add(&flow->records, records);
}

static inline kp_flow kp_read_flow(kp_flow *flow) {
    kp_flow found;
    found.records = kp_read(&flow->records);
    found.bytes = kp_read(&flow->bytes);
    return found;
}

static inline kp_flow kp_flow_of(kp_ledger *ledger, int32_t partition, kp_stage stage) {
    kp_page *page = kp_page_of(ledger, partition, 0);
    kp_flow none = {0, 0};
    return page ? kp_read_flow(&page->flows[stage][partition % KP_PAGE]) : none;
}

/* What a partition has queued or in flight. A race can only make it too much. */
static inline kp_flow kp_unsettled(kp_ledger *ledger, int32_t partition) {
    kp_flow acknowledged = kp_flow_of(ledger, partition, KP_ACKNOWLEDGED);
    kp_flow failed = kp_flow_of(ledger, partition, KP_FAILED), left = kp_flow_of(ledger, partition, KP_SENT);
    left.records -= acknowledged.records + failed.records;
    left.bytes -= acknowledged.bytes + failed.bytes;
    return left;
}

static inline int64_t kp_total(kp_ledger *ledger, kp_stage stage) {
    int64_t total = kp_read(&ledger->elsewhere[stage].records);
    for (int shelf = 0; shelf < KP_BOOKS; shelf++) {
        void **book = kp_follow(&ledger->books[shelf]);
        for (int leaf = 0; book && leaf < KP_PAGES_IN_A_BOOK; leaf++) {
            kp_page *page = kp_follow(&book[leaf]);
            for (int line = 0; page && line < KP_PAGE; line++)
                total += kp_read(&page->flows[stage][line].records);
        }
    }
    return total;
}

static inline size_t kp_home(const kp_ledger *ledger, const void *message) {
    return (size_t)((uint64_t)(uintptr_t)message * 0x9e3779b97f4a7c15ULL >> 32) & (ledger->slots - 1);
}

/* Returns the message's slot, or the free one that it would take. */
static inline size_t kp_slot_of(const kp_ledger *ledger, const void *message) {
    size_t slot = kp_home(ledger, message);
    while (ledger->watched[slot].message && ledger->watched[slot].message != message)
        slot = (slot + 1) & (ledger->slots - 1);
    return slot;
}

/* Moves the watched records into a new table. Returns 0 if there is no memory. */
static inline int kp_rebuild(kp_ledger *ledger, size_t slots) {
    kp_watched *old = ledger->watched, *table = calloc(slots, sizeof(kp_watched));
    size_t old_slots = ledger->slots;
    if (!table)
        return 0;
    ledger->watched = table, ledger->slots = slots;
    for (size_t slot = 0; slot < old_slots; slot++)
        if (old[slot].message)
            table[kp_slot_of(ledger, old[slot].message)] = old[slot];
    free(old);
    return 1;
}

static inline void kp_vacate(kp_ledger *ledger, size_t hole) {
    size_t mask = ledger->slots - 1;
    for (size_t slot = (hole + 1) & mask; ledger->watched[slot].message; slot = (slot + 1) & mask)
        if (((slot - kp_home(ledger, ledger->watched[slot].message)) & mask) >= ((slot - hole) & mask))
            ledger->watched[hole] = ledger->watched[slot], hole = slot;
    ledger->watched[hole].message = NULL;
    kp_add(&ledger->watched_count, -1);
}

/* Returns 0 if there is no memory, and the record is then not watched. */
static inline int kp_start_watching(kp_ledger *ledger, const void *message, kp_watch *watch, int64_t token) {
    kp_lock(&ledger->lock);
    if (watch->count + (size_t)watch->pending == watch->room) {
        kp_outcome *larger = realloc(watch->outcomes, (2 * watch->room + 64) * sizeof(kp_outcome));
        if (larger)
            watch->outcomes = larger, watch->room = 2 * watch->room + 64;
    }
    int fits = watch->count + (size_t)watch->pending < watch->room;
    if (fits && 2 * (size_t)kp_read(&ledger->watched_count) >= ledger->slots)
        fits = kp_rebuild(ledger, ledger->slots ? 2 * ledger->slots : 256);
    if (fits) {
        kp_watched entry = {message, watch, token};
        ledger->watched[kp_slot_of(ledger, message)] = entry;
        watch->pending++;
        kp_add(&ledger->watched_count, 1);
    }
    kp_unlock(&ledger->lock);
    return fits;
}

/* Returns whether the record was watched by one who asked only for failures, and so will tell of them. */
static inline int kp_stop_watching(kp_ledger *ledger, const void *message, int error, int has_outcome) {
    int is_told = 0;
    if (!kp_read(&ledger->watched_count))
        return 0;
    kp_lock(&ledger->lock);
    size_t slot = ledger->slots ? kp_slot_of(ledger, message) : 0;
    if (ledger->slots && ledger->watched[slot].message) {
        kp_watch *watch = ledger->watched[slot].watch;
        kp_outcome outcome = {ledger->watched[slot].token, error};
        if (has_outcome && (error || watch->keeps_successes))
            watch->outcomes[watch->count++] = outcome;
        watch->pending--;
        is_told = !watch->keeps_successes;
        kp_vacate(ledger, slot);
    }
    kp_unlock(&ledger->lock);
    return is_told;
}

/* Stops watching its pending records, which get the outcome `error`. The last watch frees the table. */
static inline void kp_give_up(kp_ledger *ledger, kp_watch *watch, int error) {
    kp_lock(&ledger->lock);
    for (size_t slot = 0; watch->pending; slot = (slot + 1) & (ledger->slots - 1))
        while (ledger->watched[slot].message && ledger->watched[slot].watch == watch) {
            kp_outcome outcome = {ledger->watched[slot].token, error};
            watch->outcomes[watch->count++] = outcome;
            watch->pending--;
            kp_vacate(ledger, slot);
        }
    if (!kp_read(&ledger->watched_count)) {
        free(ledger->watched);
        ledger->watched = NULL, ledger->slots = 0;
    }
    kp_unlock(&ledger->lock);
}

static inline void kp_free_ledger(kp_ledger *ledger) {
    for (int shelf = 0; shelf < KP_BOOKS; shelf++) {
        void **book = ledger->books[shelf];
        for (int leaf = 0; book && leaf < KP_PAGES_IN_A_BOOK; leaf++)
            free(book[leaf]);
        free(book);
    }
    free(ledger->watched);
    free(ledger);
}

#endif
