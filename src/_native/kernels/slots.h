/*
 * Weighted rendezvous over a table of slots. Each partition ranks all slots in an order of its own,
 * and reaches the slot of rank r at the time wait[r] / weight. The first to reach a slot owns it.
 * The waits are spaced as exponential draws are, which makes shares proportional to the weights.
 */
#ifndef KP_SLOTS_H
#define KP_SLOTS_H

#include <math.h>
#include <string.h>

#include "murmur2.h"

#define KP_SLOT_BITS 20
#define KP_SLOTS (1u << KP_SLOT_BITS)
#define KP_SLOT_MASK (KP_SLOTS - 1)
#define KP_SHUFFLE 0x9e377u
#define KP_UNSHUFFLE 0x3e647u /* its inverse, modulo KP_SLOTS */
#define KP_SHUFFLE_ROUNDS 3
#define KP_WAIT_UNIT ((uint64_t)1 << 44)
#define KP_STRETCH 64
#define KP_TICKS 0xfff0u /* until the deadline; well short of the 0xffff of a slot with no claim */

typedef struct {
    uint32_t keys[KP_SHUFFLE_ROUNDS];
} kp_shuffle;

static kp_shuffle kp_shuffle_of(uint32_t partition) {
    kp_shuffle shuffle;
    for (uint32_t round = 0; round < KP_SHUFFLE_ROUNDS; round++) {
        uint32_t n = partition * KP_SHUFFLE_ROUNDS + round;
        uint8_t big_endian[4] = {(uint8_t)(n >> 24), (uint8_t)(n >> 16), (uint8_t)(n >> 8), (uint8_t)n};
        shuffle.keys[round] = kp_murmur2(big_endian, 4) & KP_SLOT_MASK;
    }
    return shuffle;
}

static inline uint32_t kp_rank_of_slot(kp_shuffle shuffle, uint32_t x) {
    for (int round = 0; round < KP_SHUFFLE_ROUNDS; round++) {
        x = (x ^ shuffle.keys[round]) * KP_SHUFFLE & KP_SLOT_MASK;
        x ^= x >> KP_SLOT_BITS / 2;
    }
    return x;
}

static inline uint32_t kp_slot_of_rank(kp_shuffle shuffle, uint32_t x) {
    for (int round = KP_SHUFFLE_ROUNDS - 1; round >= 0; round--) {
        x ^= x >> KP_SLOT_BITS / 2;
        x = (x * KP_UNSHUFFLE & KP_SLOT_MASK) ^ shuffle.keys[round];
    }
    return x;
}

/* How much longer this rank waits than the one before. Doubles give the same quotient as integers here. */
static inline int64_t kp_gap(uint32_t rank) { return (int64_t)((double)KP_WAIT_UNIT / (KP_SLOTS - rank)); }

typedef struct {
    /* A slot's earliest arrival so far: the time in ticks, above 16 bits for the partition. */
    uint32_t claims[KP_SLOTS];
    /* The wait before each stretch of ranks, which bounds the waits within it. */
    double marks[KP_SLOTS / KP_STRETCH + 1];
    const double *weights;
    int32_t partitions;
    kp_shuffle shuffles[];
} kp_race;

static double kp_arrival(const kp_race *race, int32_t partition, uint32_t slot) {
    uint32_t rank = kp_rank_of_slot(race->shuffles[partition], slot);
    int64_t waited = (int64_t)race->marks[rank / KP_STRETCH];
    for (uint32_t earlier = rank - rank % KP_STRETCH; earlier <= rank; earlier++)
        waited += kp_gap(earlier);
    return (double)waited / race->weights[partition];
}

/* The exact rule, for where ticks or bounds cannot tell. The rival is the lower partition, and wins a tie. */
static int kp_beats(const kp_race *race, int32_t partition, int32_t rival, uint32_t slot) {
    return kp_arrival(race, partition, slot) < kp_arrival(race, rival, slot);
}

static void kp_claim_until(kp_race *race, int32_t partition, double deadline) {
    kp_shuffle shuffle = race->shuffles[partition];
    double ticks_per_wait = KP_TICKS / deadline / race->weights[partition];
    int64_t waited = 0;
    for (uint32_t rank = 0; rank < KP_SLOTS; rank++) {
        waited += kp_gap(rank);
        double ticks = (double)waited * ticks_per_wait;
        if (ticks >= KP_TICKS)
            break;
        uint32_t slot = kp_slot_of_rank(shuffle, rank), held = race->claims[slot];
        uint32_t claim = (uint32_t)ticks << 16 | (uint32_t)partition;
        /* Rounding may have moved either across the edge of a tick. */
        if ((claim >> 16) - (held >> 16) + 1 <= 2)
            race->claims[slot] = kp_beats(race, partition, held & 0xffff, slot) ? claim : held;
        else
            race->claims[slot] = claim < held ? claim : held;
    }
}

static int32_t kp_first_of_all(const kp_race *race, uint32_t slot) {
    int32_t first = 0;
    double soonest = INFINITY, latest = INFINITY; /* the bounds of its arrival */
    for (int32_t p = 0; p < race->partitions; p++) {
        if (!(race->weights[p] > 0))
            continue;
        const double *mark = race->marks + kp_rank_of_slot(race->shuffles[p], slot) / KP_STRETCH;
        double from = mark[0] / race->weights[p];
        if (from > latest)
            continue;
        double to = mark[1] / race->weights[p];
        if (to < soonest || kp_beats(race, p, first, slot))
            first = p, soonest = from, latest = to;
    }
    return first;
}

/* The bytes that one slot's owner takes. */
static inline int kp_owner_size(int32_t partitions) { return partitions <= 256 ? 1 : 2; }

static inline size_t kp_race_size(int32_t partitions) {
    return sizeof(kp_race) + (size_t)partitions * sizeof(kp_shuffle);
}

/*
 * Asking every partition about every slot would take seconds. So each partition walks its ranks only
 * up to a deadline, and the few slots that nobody reached by then are settled one by one. The deadline
 * changes the time this takes, never the result.
 */
static void kp_assign_slots(const double *weights, int32_t partitions, void *scratch, void *owners) {
    kp_race *race = scratch;
    race->weights = weights, race->partitions = partitions;
    memset(race->claims, 0xff, sizeof race->claims);
    int64_t waited = 0;
    race->marks[0] = 0;
    for (uint32_t rank = 0; rank < KP_SLOTS; rank++) {
        waited += kp_gap(rank);
        race->marks[rank / KP_STRETCH + 1] = (double)waited;
    }
    double total = 0;
    for (int32_t p = 0; p < partitions; p++) {
        race->shuffles[p] = kp_shuffle_of((uint32_t)p);
        total += weights[p];
    }

    double deadline = (double)KP_WAIT_UNIT * (log(partitions) + 1) / total;
    for (int32_t p = 0; p < partitions; p++)
        if (weights[p] > 0)
            kp_claim_until(race, p, deadline);
    for (uint32_t slot = 0; slot < KP_SLOTS; slot++) {
        /* A claim in the last tick may have a rival that rounding put past the deadline. */
        uint32_t claim = race->claims[slot];
        int32_t owner = claim >> 16 < KP_TICKS - 1 ? (int32_t)(claim & 0xffff) : kp_first_of_all(race, slot);
        if (kp_owner_size(partitions) == 1)
            ((uint8_t *)owners)[slot] = (uint8_t)owner;
        else
            ((uint16_t *)owners)[slot] = (uint16_t)owner;
    }
}

#endif
