/* Java's new String(key, UTF_8).hashCode(). */
#ifndef KP_HASHCODE_H
#define KP_HASHCODE_H

#include <stddef.h>
#include <stdint.h>

#define KP_REPLACEMENT 0xfffdu

/* Reads one character. Java replaces the longest start of a sequence, and an encoded surrogate whole. */
static inline uint32_t kp_next_character(const uint8_t **at, const uint8_t *end) {
    uint32_t first = *(*at)++;
    if (first < 0x80)
        return first;
    if (first < 0xc2 || first > 0xf4)
        return KP_REPLACEMENT;
    int more = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
    uint32_t character = first & 0x3fu >> more;
    uint8_t lowest = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80, highest = first == 0xf4 ? 0x8f : 0xbf;
    for (; more; more--, lowest = 0x80, highest = 0xbf) {
        if (*at == end || **at < lowest || **at > highest)
            return KP_REPLACEMENT;
        character = character << 6 | (*(*at)++ & 0x3fu);
    }
    return character >= 0xd800 && character <= 0xdfff ? KP_REPLACEMENT : character;
}

static inline uint32_t kp_hashcode(const uint8_t *key, size_t size) {
    uint32_t h = 0;
    for (const uint8_t *end = key + size; key < end;) {
        uint32_t character = kp_next_character(&key, end);
        if (character > 0xffff) {
            h = h * 31 + (0xd7c0 + (character >> 10));
            character = 0xdc00 | (character & 0x3ff);
        }
        h = h * 31 + character;
    }
    return h;
}

#endif
