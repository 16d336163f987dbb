/* Kernels that take the keys one by one. Vector kernels leave their awkward keys to these. */
#ifndef KP_ONE_BY_ONE_H
#define KP_ONE_BY_ONE_H

#include <string.h>

#include "hashes.h"

static inline void kp_hash_rows(kp_hash_kind kind, const kp_keys *keys, int first, int end, uint32_t *hashes) {
    for (int i = first; i < end; i++)
        hashes[i] = kp_hash_key(kind, keys->data + keys->starts[i], keys->sizes[i]);
}

static inline uint32_t kp_size_before(const uint8_t *key, uint32_t size, uint8_t separator) {
    const uint8_t *found = memchr(key, separator, size);
    return found ? (uint32_t)(found - key) : size;
}

#endif
