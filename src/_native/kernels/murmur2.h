/* Kafka's variant of MurmurHash2: the seed is fixed, and words are little-endian on every platform. */
#ifndef KP_MURMUR2_H
#define KP_MURMUR2_H

#include <stddef.h>
#include <stdint.h>

#define KP_MURMUR2_SEED 0x9747b28cu
#define KP_MURMUR2_M 0x5bd1e995u

/* Compilers make this one load where the processor allows it. */
static inline uint32_t kp_load32(const uint8_t *p) {
    return (uint32_t)p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

static inline uint32_t kp_murmur2_word(uint32_t h, uint32_t word) {
    word *= KP_MURMUR2_M;
    word ^= word >> 24;
    return h * KP_MURMUR2_M ^ word * KP_MURMUR2_M;
}

static inline uint32_t kp_murmur2(const uint8_t *key, size_t size) {
    uint32_t h = KP_MURMUR2_SEED ^ (uint32_t)size;
    for (size_t words = size / 4; words; words--, key += 4)
        h = kp_murmur2_word(h, kp_load32(key));
    if (size &= 3) {
        if (size == 3)
            h ^= (uint32_t)key[2] << 16;
        if (size >= 2)
            h ^= (uint32_t)key[1] << 8;
        h = (h ^ key[0]) * KP_MURMUR2_M;
    }
    h = (h ^ h >> 13) * KP_MURMUR2_M;
    return h ^ h >> 15;
}

/* Java drops the sign bit. Taking abs() or reading the hash as unsigned gives other partitions. */
static inline int32_t kp_masked_modulo(uint32_t hash, int32_t partitions) {
    return (int32_t)((hash & 0x7fffffffu) % (uint32_t)partitions);
}

#endif
