/*
 * Follows chosen records from their queueing to their acknowledgement, by the address of librdkafka's message.
 * Those two happen on different cores, so what both write is divided by partition, on cache lines of its own.
 */
#ifndef KP_WATCHES_H
#define KP_WATCHES_H

#include <stdlib.h>

#include "kernels/atomics.h"
#include "kernels/spinlock.h"

#define KP_STRIPES 16
#define KP_CACHE_LINE 64

typedef struct {
    int64_t token, offset;
    int error;
} kp_outcome;

/* Its records are queued by one thread at a time. */
typedef struct {
    int64_t started;
    /* How many more may start before `room` is looked at. An outcome is never lost for lack of memory. */
    size_t spare;
    char apart[KP_CACHE_LINE];
    int64_t ended;
    int keeps_successes;
    kp_spinlock lock; /* guards these three */
    kp_outcome *outcomes;
    size_t count, room;
} kp_watch;

typedef struct {
    const void *message; /* NULL in a free slot */
    kp_watch *watch;
    int64_t token;
} kp_watched;

typedef struct {
    char apart[KP_CACHE_LINE];
    kp_spinlock lock;
    int64_t count;
    size_t slots;
    kp_watched *table;
} kp_stripe;

typedef struct {
    kp_stripe stripes[KP_STRIPES];
} kp_watches;

/* A record stops being pending only once its outcome can be taken. */
static inline int64_t kp_pending(kp_watch *watch) {
    int64_t ended = kp_read(&watch->ended);
    return kp_glance(&watch->started) - ended;
}

static inline size_t kp_home(const kp_stripe *stripe, const void *message) {
    return (size_t)((uint64_t)(uintptr_t)message * 0x9e3779b97f4a7c15ULL >> 32) & (stripe->slots - 1);
}

/* Returns the message's slot, or the free one that it would take. */
static inline size_t kp_slot_of(const kp_stripe *stripe, const void *message) {
    size_t slot = kp_home(stripe, message);
    while (stripe->table[slot].message && stripe->table[slot].message != message)
        slot = (slot + 1) & (stripe->slots - 1);
    return slot;
}

/* Returns 0 if there is no memory. */
static inline int kp_enlarge(kp_stripe *stripe) {
    size_t old_slots = stripe->slots, slots = old_slots ? 2 * old_slots : 256;
    kp_watched *old = stripe->table, *table = calloc(slots, sizeof(kp_watched));
    if (!table)
        return 0;
    stripe->table = table, stripe->slots = slots;
    for (size_t slot = 0; slot < old_slots; slot++)
        if (old[slot].message)
            table[kp_slot_of(stripe, old[slot].message)] = old[slot];
    free(old);
    return 1;
}

/* Returns 0 if there is no memory. */
static inline int kp_make_room(kp_watch *watch) {
    size_t pending = (size_t)kp_pending(watch);
    kp_lock(&watch->lock);
    size_t needed = watch->count + pending, wanted = 2 * needed + 256;
    kp_outcome *larger = watch->room < wanted ? realloc(watch->outcomes, wanted * sizeof(kp_outcome)) : NULL;
    if (larger)
        watch->outcomes = larger, watch->room = wanted;
    watch->spare = watch->room > needed ? watch->room - needed : 0;
    kp_unlock(&watch->lock);
    return watch->spare > 0;
}

/* Ends the watching of the record in a slot. After that its watch may be freed at any moment. */
static inline void kp_end(kp_stripe *stripe, size_t hole, int error, int64_t offset, int has_outcome) {
    kp_watch *watch = stripe->table[hole].watch;
    if (has_outcome) {
        kp_outcome outcome = {stripe->table[hole].token, offset, error};
        kp_lock(&watch->lock);
        watch->outcomes[watch->count++] = outcome;
        kp_unlock(&watch->lock);
    }
    kp_add(&watch->ended, 1);
    size_t mask = stripe->slots - 1;
    for (size_t slot = (hole + 1) & mask; stripe->table[slot].message; slot = (slot + 1) & mask)
        if (((slot - kp_home(stripe, stripe->table[slot].message)) & mask) >= ((slot - hole) & mask))
            stripe->table[hole] = stripe->table[slot], hole = slot;
    stripe->table[hole].message = NULL;
    kp_jot(&stripe->count, kp_glance(&stripe->count) - 1);
}

/* Returns 0 if there is no memory, and the record is then not watched. */
static inline int kp_start_watching(kp_watches *all, int32_t partition, const void *message, kp_watch *watch,
                                    int64_t token) {
    kp_stripe *stripe = &all->stripes[(uint32_t)partition % KP_STRIPES];
    if (!watch->spare && !kp_make_room(watch))
        return 0;
    kp_lock(&stripe->lock);
    int64_t count = kp_glance(&stripe->count);
    int fits = 2 * (size_t)count < stripe->slots || kp_enlarge(stripe);
    if (fits) {
        kp_watched entry = {message, watch, token};
        stripe->table[kp_slot_of(stripe, message)] = entry;
        watch->spare--;
        kp_jot(&watch->started, kp_glance(&watch->started) + 1);
        kp_jot(&stripe->count, count + 1);
    }
    kp_unlock(&stripe->lock);
    return fits;
}

/* Returns whether the record was watched by one who asked only for failures, and so will tell of them. */
static inline int kp_stop_watching(kp_watches *all, int32_t partition, const void *message, int error,
                                   int64_t offset, int has_outcome) {
    kp_stripe *stripe = &all->stripes[(uint32_t)partition % KP_STRIPES];
    int is_told = 0;
    if (!kp_glance(&stripe->count)) /* librdkafka's own lock has ordered this after the record's start */
        return 0;
    kp_lock(&stripe->lock);
    size_t slot = stripe->slots ? kp_slot_of(stripe, message) : 0;
    if (stripe->slots && stripe->table[slot].message) {
        is_told = !stripe->table[slot].watch->keeps_successes;
        kp_end(stripe, slot, error, offset, has_outcome && (error || !is_told));
    }
    kp_unlock(&stripe->lock);
    return is_told;
}

/* Stops watching its pending records, which get the outcome `error`. Tables that are left empty are freed. */
static inline void kp_give_up(kp_watches *all, kp_watch *watch, int error) {
    for (kp_stripe *stripe = all->stripes; stripe < all->stripes + KP_STRIPES; stripe++) {
        kp_lock(&stripe->lock);
        for (size_t slot = 0; kp_pending(watch) && slot < stripe->slots; slot++)
            while (stripe->table[slot].message && stripe->table[slot].watch == watch)
                kp_end(stripe, slot, error, -1, 1);
        if (!kp_glance(&stripe->count)) {
            free(stripe->table);
            stripe->table = NULL, stripe->slots = 0;
        }
        kp_unlock(&stripe->lock);
    }
}

static inline void kp_free_watches(kp_watches *all) {
    for (int stripe = 0; stripe < KP_STRIPES; stripe++)
        free(all->stripes[stripe].table);
}

#endif
