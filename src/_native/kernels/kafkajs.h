/* The murmur2 of kafkajs 1.x, with its two slips: it multiplies in doubles, and reads a partial last word twice. */
#ifndef KP_KAFKAJS_H
#define KP_KAFKAJS_H

#include "murmur2.h"

static inline uint32_t kp_js_times_m(uint32_t x) {
    return (uint32_t)(int64_t)((double)(int32_t)x * KP_MURMUR2_M);
}

static inline uint32_t kp_js_word(uint32_t h, uint32_t word) {
    word = kp_js_times_m(word);
    return kp_js_times_m(h) ^ kp_js_times_m(word ^ word >> 24);
}

static inline uint32_t kp_kafkajs_murmur2(const uint8_t *key, size_t size) {
    uint32_t h = KP_MURMUR2_SEED ^ (uint32_t)size, tail = 0;
    for (; size >= 4; key += 4, size -= 4)
        h = kp_js_word(h, kp_load32(key));
    if (size) {
        while (size--)
            tail = tail << 8 | key[size];
        h = kp_js_times_m(kp_js_word(h, tail) ^ tail);
    }
    h = kp_js_times_m(h ^ h >> 13);
    return h ^ h >> 15;
}

#endif
