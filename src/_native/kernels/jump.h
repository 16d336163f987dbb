/* Jump consistent hash (Lamping and Veach), giving what Guava's Hashing.consistentHash gives. */
#ifndef KP_JUMP_H
#define KP_JUMP_H

#include <stdint.h>

static inline uint64_t kp_jump_state(uint64_t state) { return state * 2862933555777941757u + 1; }

/* The next bucket of a walk, or `buckets` if the walk has ended. From there it goes nowhere else. */
static inline int32_t kp_jump_from(int32_t bucket, uint64_t state, int32_t buckets) {
    int32_t draw = (int32_t)(state >> 33);
    /* IEEE 754 defines this division to the bit, so every platform agrees. */
    double next = (bucket + 1.0) / ((draw + 1.0) / 2147483648.0), limit = buckets;
    int32_t reached = (int32_t)(next < limit ? next : limit);
    /* The largest draw overflows Guava's int, which ends its walk. */
    int32_t overflows = -(draw == INT32_MAX);
    return (buckets & overflows) | (reached & ~overflows);
}

static inline int32_t kp_jump(uint64_t state, int32_t buckets) {
    for (int32_t bucket = 0, next;; bucket = next) {
        state = kp_jump_state(state);
        if ((next = kp_jump_from(bucket, state, buckets)) == buckets)
            return bucket;
    }
}

#endif
