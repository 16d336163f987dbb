/* MurmurHash3's x86_32 with seed 0, as Guava's murmur3_32_fixed. */
#ifndef KP_MURMUR3_H
#define KP_MURMUR3_H

#include "murmur2.h"

#define KP_MURMUR3_C1 0xcc9e2d51u
#define KP_MURMUR3_C2 0x1b873593u
#define KP_MURMUR3_STEP 0xe6546b64u
#define KP_MURMUR3_END1 0x85ebca6bu
#define KP_MURMUR3_END2 0xc2b2ae35u

static inline uint32_t kp_murmur3_word(uint32_t word) {
    word *= KP_MURMUR3_C1;
    return (word << 15 | word >> 17) * KP_MURMUR3_C2;
}

static inline uint32_t kp_murmur3(const uint8_t *key, size_t size) {
    uint32_t h = 0, tail = 0;
    for (size_t words = size / 4; words; words--, key += 4) {
        h ^= kp_murmur3_word(kp_load32(key));
        h = (h << 13 | h >> 19) * 5 + KP_MURMUR3_STEP;
    }
    for (size_t left = size & 3; left; left--)
        tail = tail << 8 | key[left - 1];
    h ^= kp_murmur3_word(tail) ^ (uint32_t)size;
    h = (h ^ h >> 16) * KP_MURMUR3_END1;
    h = (h ^ h >> 13) * KP_MURMUR3_END2;
    return h ^ h >> 16;
}

#endif
