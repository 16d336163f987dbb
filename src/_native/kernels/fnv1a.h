/* FNV-1a, of 32 bits. */
#ifndef KP_FNV1A_H
#define KP_FNV1A_H

#include <stddef.h>
#include <stdint.h>

#define KP_FNV1A_SEED 0x811c9dc5u
#define KP_FNV1A_PRIME 0x01000193u

static inline uint32_t kp_fnv1a(const uint8_t *key, size_t size) {
    uint32_t h = KP_FNV1A_SEED;
    for (size_t at = 0; at < size; at++)
        h = (h ^ key[at]) * KP_FNV1A_PRIME;
    return h;
}

#endif
