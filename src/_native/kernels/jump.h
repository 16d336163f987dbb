/* Jump consistent hash (Lamping and Veach), giving what Guava's Hashing.consistentHash gives. */
#ifndef KP_JUMP_H
#define KP_JUMP_H

#include <stdint.h>

static inline int32_t kp_jump(uint64_t state, int32_t buckets) {
    int32_t bucket = 0;
    for (;;) {
        state = state * 2862933555777941757u + 1;
        uint32_t draw = (uint32_t)(state >> 33) + 1;
        /* The largest draw overflows Guava's int, which ends its walk. */
        if (draw >> 31)
            return bucket;
        /* IEEE 754 defines this division to the bit, so every platform agrees. */
        double next = (bucket + 1.0) / (draw / 2147483648.0);
        if (next >= buckets)
            return bucket;
        bucket = (int32_t)next;
    }
}

#endif
