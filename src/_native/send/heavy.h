/*
 * A topic's heaviest keys, from a sample of its records. Misra-Gries keeps the candidates, so a key with over
 * 1/KP_CANDIDATES of the sample is among them, and its share is never overstated but by chance.
 */
#ifndef KP_HEAVY_H
#define KP_HEAVY_H

#include <string.h>

#include "kernels/atomics.h"
#include "kernels/murmur2.h"
#include "kernels/spinlock.h"

#define KP_CANDIDATES 128
#define KP_KEPT_BYTES 120
/* The first records are all counted, and then one in KP_MEAN_GAP. Counts halve, so that they are recent. */
#define KP_COUNTED_IN_FULL 4096
#define KP_MEAN_GAP 64
#define KP_HALF_LIFE (4096 * KP_MEAN_GAP)

typedef struct {
    uint32_t hits; /* since it became a candidate */
    uint32_t size;
    uint8_t bytes[KP_KEPT_BYTES];
} kp_candidate;

/* All zeros is empty. */
typedef struct {
    int64_t to_skip;
    kp_spinlock lock;
    uint32_t total, since_halving, random;
    uint32_t hashes[KP_CANDIDATES], credit[KP_CANDIDATES];
    kp_candidate candidates[KP_CANDIDATES];
} kp_heavy;

static inline void kp_credit(kp_heavy *heavy, const uint8_t *key, size_t size, uint32_t weight) {
    uint32_t hash = kp_murmur2(key, size);
    int match = -1, vacant = -1;
    for (int at = 0; at < KP_CANDIDATES; at++) {
        match = (heavy->hashes[at] == hash) & (heavy->credit[at] != 0) ? at : match;
        vacant = heavy->credit[at] == 0 ? at : vacant;
    }
    if (match < 0 && vacant < 0) {
        for (int at = 0; at < KP_CANDIDATES; at++)
            heavy->credit[at] -= heavy->credit[at] < weight ? heavy->credit[at] : weight;
        return;
    }
    if (match < 0) {
        kp_candidate *fresh = &heavy->candidates[match = vacant];
        heavy->hashes[match] = hash, fresh->hits = 0, fresh->size = (uint32_t)size;
        memcpy(fresh->bytes, key, size < KP_KEPT_BYTES ? size : KP_KEPT_BYTES);
    }
    heavy->credit[match] += weight;
    heavy->candidates[match].hits += weight;
}

static void kp_sample(kp_heavy *heavy, const uint8_t *key, size_t size) {
    kp_lock(&heavy->lock);
    uint32_t weight = heavy->total < KP_COUNTED_IN_FULL ? 1 : KP_MEAN_GAP;
    if (key)
        kp_credit(heavy, key, size, weight);
    heavy->total += weight;
    if ((heavy->since_halving += weight) >= KP_HALF_LIFE) {
        heavy->since_halving = 0, heavy->total /= 2;
        for (int at = 0; at < KP_CANDIDATES; at++)
            heavy->credit[at] /= 2, heavy->candidates[at].hits /= 2;
    }
    /* At random, since a fixed gap would see only some of the keys that take turns. */
    heavy->random = heavy->random * 1664525 + 1013904223;
    kp_jot(&heavy->to_skip, weight == 1 ? 0 : (heavy->random >> 16) % (2 * KP_MEAN_GAP - 1));
    kp_unlock(&heavy->lock);
}

/* `key` is NULL for a record with none. Threads that race here only shift the sample. */
static inline void kp_count_key(kp_heavy *heavy, const uint8_t *key, size_t size) {
    int64_t to_skip = kp_glance(&heavy->to_skip);
    if (to_skip > 0)
        kp_jot(&heavy->to_skip, to_skip - 1);
    else
        kp_sample(heavy, key, size);
}

#endif
