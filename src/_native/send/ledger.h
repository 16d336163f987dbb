/*
 * What has become of one topic's records: counts by partition, and the outcomes of those that are watched.
 * librdkafka's threads write to it, so it never blocks for long and has no Python in it.
 */
#ifndef KP_LEDGER_H
#define KP_LEDGER_H

#include <stdlib.h>

#include "kernels/atomics.h"
#include "kernels/spinlock.h"
#include "watches.h"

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

typedef struct kp_ledger {
    void *topic, *next;
    void *books[KP_BOOKS];
    /* For records that are left to librdkafka to place, and partitions that no topic has. */
    kp_flow elsewhere[KP_STAGES];
    /* Failures that no callback will see, and the last one's code. */
    int64_t unseen, unseen_error;
    kp_spinlock lock;
    kp_watches watches;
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

static inline void kp_free_ledger(kp_ledger *ledger) {
    for (int shelf = 0; shelf < KP_BOOKS; shelf++) {
        void **book = ledger->books[shelf];
        for (int leaf = 0; book && leaf < KP_PAGES_IN_A_BOOK; leaf++)
            free(book[leaf]);
        free(book);
    }
    kp_free_watches(&ledger->watches);
    free(ledger);
}

#endif
