/*
 * Weighted rendezvous over a table of slots. Each partition ranks all slots in an order of its own,
 * and reaches the slot of rank r at the time wait[r] / weight. The first to reach a slot owns it.
 * The waits are spaced as exponential draws are, which makes shares proportional to the weights.
 */
#ifndef KP_SLOTS_H
#define KP_SLOTS_H

#include <math.h>
#include <stdlib.h>

#include "murmur2.h"

#define KP_SLOT_BITS 20
#define KP_SLOTS (1u << KP_SLOT_BITS)
#define KP_SLOT_MASK (KP_SLOTS - 1)
#define KP_SHUFFLE 0x9e377u
#define KP_UNSHUFFLE 0x3e647u /* its inverse, modulo KP_SLOTS */
#define KP_SHUFFLE_ROUNDS 3
#define KP_WAIT_UNIT ((uint64_t)1 << 44)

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

/*
 * Asking every partition about every slot would take seconds. So each partition walks its ranks only
 * up to a deadline, and the few slots that nobody reached by then are settled one by one. The deadline
 * changes the time this takes, never the result. Returns -1 if memory ran out.
 */
static int kp_assign_slots(const double *weights, int32_t partitions, uint16_t *owners) {
    double *wait = malloc(KP_SLOTS * sizeof *wait), *earliest = malloc(KP_SLOTS * sizeof *earliest);
    uint32_t *unreached = malloc(KP_SLOTS * sizeof *unreached), unreached_count = 0;
    int status = wait && earliest && unreached ? 0 : -1;
    if (status == 0) {
        uint64_t waited = 0;
        for (uint32_t rank = 0; rank < KP_SLOTS; rank++) {
            waited += KP_WAIT_UNIT / (KP_SLOTS - rank);
            wait[rank] = (double)waited;
            earliest[rank] = INFINITY;
        }
        double total = 0;
        for (int32_t p = 0; p < partitions; p++)
            total += weights[p];
        double deadline = (double)KP_WAIT_UNIT * log(partitions) / total;

        for (int32_t p = 0; p < partitions; p++) {
            kp_shuffle shuffle = kp_shuffle_of((uint32_t)p);
            for (uint32_t rank = 0; weights[p] > 0 && rank < KP_SLOTS; rank++) {
                double time = wait[rank] / weights[p];
                if (time > deadline)
                    break;
                uint32_t slot = kp_slot_of_rank(shuffle, rank);
                if (time < earliest[slot])
                    earliest[slot] = time, owners[slot] = (uint16_t)p;
            }
        }
        for (uint32_t slot = 0; slot < KP_SLOTS; slot++)
            if (earliest[slot] > deadline)
                unreached[unreached_count++] = slot;
        for (int32_t p = 0; p < partitions; p++) {
            kp_shuffle shuffle = kp_shuffle_of((uint32_t)p);
            for (uint32_t i = 0; weights[p] > 0 && i < unreached_count; i++) {
                uint32_t slot = unreached[i];
                double time = wait[kp_rank_of_slot(shuffle, slot)] / weights[p];
                if (time < earliest[slot])
                    earliest[slot] = time, owners[slot] = (uint16_t)p;
            }
        }
    }
    free(wait), free(earliest), free(unreached);
    return status;
}

#endif
