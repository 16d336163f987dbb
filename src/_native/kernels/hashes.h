/* Every hash of one key, by kind. Call kp_crc32_prepare first, in each file that includes this. */
#ifndef KP_HASHES_H
#define KP_HASHES_H

#include "crc32.h"
#include "fnv1a.h"
#include "hashcode.h"
#include "kafkajs.h"
#include "kernels.h"
#include "murmur3.h"

static inline uint32_t kp_hash_key(kp_hash_kind kind, const uint8_t *key, size_t size) {
    switch (kind) {
    case KP_MURMUR2:
        return kp_murmur2(key, size);
    case KP_MURMUR3:
        return kp_murmur3(key, size);
    case KP_FNV1A:
        return kp_fnv1a(key, size);
    case KP_CRC32:
        return kp_crc32(key, size);
    case KP_HASHCODE:
        return kp_hashcode(key, size);
    default:
        return kp_kafkajs_murmur2(key, size);
    }
}

#endif
