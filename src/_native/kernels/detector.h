/*
 * Counts keys in fixed memory. Traffic is cut into windows. A small sketch, which can only undercount
 * a hash, tallies the keys that repeat, and nominates the heaviest; a nominee's bytes are kept, and its
 * records are counted exactly. So a key is hot only after `threshold` of its own records fell within
 * one window.
 */
#ifndef KP_DETECTOR_H
#define KP_DETECTOR_H

#include <stdint.h>
#include <string.h>

#define KP_SKETCH_BUCKETS 4096
#define KP_SKETCH_WAYS 4
#define KP_MOST_TRACKED 4096
#define KP_TRACKED_INDEX (4 * KP_MOST_TRACKED)
#define KP_KEY_BYTES (448 * 1024)

/* A key's records lately, in units of KP_ONE, over a bit that is the caller's to set. */
typedef uint32_t kp_tally;
#define KP_MARK 1u
#define KP_ONE 2u
/* At the end of a window, a tally is divided by this. */
#define KP_FADE 4u

typedef struct {
    uint32_t hash, start, size : 31, is_hot : 1;
    uint32_t hits;   /* in this window */
    uint32_t recent; /* since the clock read `since` */
    kp_tally tally;
    uint64_t since;
} kp_tracked;

typedef struct {
    uint32_t hashes[KP_SKETCH_WAYS];
    kp_tally tallies[KP_SKETCH_WAYS];
} kp_bucket;

typedef struct {
    kp_tally *tally; /* NULL if the key has none */
    int is_hot;
} kp_sighting;

/* All zeros is an empty detector. */
typedef struct {
    kp_bucket sketch[KP_SKETCH_BUCKETS];
    uint16_t index[KP_TRACKED_INDEX]; /* 1 + a position in `tracked`, or 0 */
    kp_tracked tracked[KP_MOST_TRACKED];
    uint32_t tracked_count, bytes_used;
    uint8_t bytes[KP_KEY_BYTES];
} kp_detector;

/* Misra-Gries within one bucket. Returns the hash's tally, or NULL if it got none. */
static inline kp_tally *kp_sketch_add(kp_detector *d, uint32_t hash) {
    kp_bucket *bucket = &d->sketch[hash >> 20 & (KP_SKETCH_BUCKETS - 1)];
    int match = -1, vacant = -1;
    for (int way = 0; way < KP_SKETCH_WAYS; way++)
        match = bucket->hashes[way] == hash ? way : match;
    if (match >= 0) {
        bucket->tallies[match] += KP_ONE;
        return &bucket->tallies[match];
    }
    for (int way = 0; way < KP_SKETCH_WAYS; way++)
        vacant = bucket->tallies[way] < KP_ONE ? way : vacant;
    if (vacant < 0) {
        for (int way = 0; way < KP_SKETCH_WAYS; way++)
            bucket->tallies[way] -= KP_ONE;
        return NULL;
    }
    bucket->hashes[vacant] = hash;
    bucket->tallies[vacant] = KP_ONE;
    return &bucket->tallies[vacant];
}

static inline void kp_append(kp_detector *d, kp_tracked entry, const uint8_t *key) {
    uint32_t at = entry.hash % KP_TRACKED_INDEX;
    while (d->index[at])
        at = (at + 1) % KP_TRACKED_INDEX;
    memmove(d->bytes + d->bytes_used, key, entry.size);
    entry.start = d->bytes_used;
    d->bytes_used += entry.size;
    d->tracked[d->tracked_count++] = entry;
    d->index[at] = (uint16_t)d->tracked_count;
}

/* Keeps the hot keys, and the nominees with this many hits. */
static inline void kp_prune(kp_detector *d, uint32_t least_hits) {
    uint32_t count = d->tracked_count;
    memset(d->index, 0, sizeof d->index);
    d->tracked_count = d->bytes_used = 0;
    for (uint32_t i = 0; i < count; i++)
        if (d->tracked[i].is_hot || d->tracked[i].hits >= least_hits)
            kp_append(d, d->tracked[i], d->bytes + d->tracked[i].start);
}

static inline int kp_has_room(const kp_detector *d, size_t size) {
    return d->tracked_count < KP_MOST_TRACKED && size <= KP_KEY_BYTES - d->bytes_used;
}

/* Counts the record numbered `clock`. The tally that it returns is good until the next call. */
static inline kp_sighting kp_observe(kp_detector *d, const uint8_t *key, size_t size, uint32_t hash,
                                     uint64_t clock, uint32_t threshold) {
    kp_sighting seen = {NULL, 0};
    for (uint32_t at = hash % KP_TRACKED_INDEX; d->index[at]; at = (at + 1) % KP_TRACKED_INDEX) {
        kp_tracked *entry = &d->tracked[d->index[at] - 1];
        if (entry->hash == hash && entry->size == size && memcmp(d->bytes + entry->start, key, size) == 0) {
            entry->recent++;
            entry->tally += KP_ONE;
            if (++entry->hits >= threshold)
                entry->is_hot = 1;
            seen.tally = &entry->tally;
            seen.is_hot = entry->is_hot;
            return seen;
        }
    }
    seen.tally = kp_sketch_add(d, hash);
    /* With what earlier windows left, a steady key gets this far at half the rate of a hot one. */
    if (seen.tally && *seen.tally * 3 >= threshold * 2 * KP_ONE) {
        kp_tracked nominee = {hash, 0, (uint32_t)size, 0, 0, 0, *seen.tally, clock};
        *seen.tally = 0;
        if (!kp_has_room(d, size))
            kp_prune(d, threshold / 2);
        if (kp_has_room(d, size)) {
            kp_append(d, nominee, key);
            seen.tally = &d->tracked[d->tracked_count - 1].tally;
        }
    }
    return seen;
}

static inline kp_tally kp_faded(kp_tally tally) { return (tally / KP_FADE & ~KP_MARK) | (tally & KP_MARK); }

/* A key cools at a lower rate than it heats at, so that one near the threshold does not flap. */
static inline void kp_end_window(kp_detector *d, uint64_t window_start, uint32_t threshold) {
    for (uint32_t i = 0; i < d->tracked_count; i++) {
        kp_tracked *entry = &d->tracked[i];
        if (entry->is_hot && entry->hits < threshold / 4 * 3) {
            entry->is_hot = 0;
            entry->tally = entry->hits * KP_ONE;
        }
    }
    kp_prune(d, threshold / 4);
    for (uint32_t i = 0; i < d->tracked_count; i++) {
        kp_tracked *entry = &d->tracked[i];
        entry->recent = entry->hits;
        entry->hits = 0;
        entry->tally = kp_faded(entry->tally);
        if (entry->since < window_start)
            entry->since = window_start;
    }
    for (int i = 0; i < KP_SKETCH_BUCKETS; i++)
        for (int way = 0; way < KP_SKETCH_WAYS; way++)
            d->sketch[i].tallies[way] = kp_faded(d->sketch[i].tallies[way]);
}

#endif
