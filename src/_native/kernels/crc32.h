/* zlib's CRC-32, eight bytes at a step. */
#ifndef KP_CRC32_H
#define KP_CRC32_H

#include "murmur2.h"

static uint32_t kp_crc_tables[8][256];

static inline void kp_crc32_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
            kp_crc_tables[table][byte] = crc;
        }
    }
}

/* What a word adds to the CRC, if `later` more bytes of its step follow it. */
static inline uint32_t kp_crc32_word(uint32_t word, int later) {
    return kp_crc_tables[later + 3][word & 255] ^ kp_crc_tables[later + 2][word >> 8 & 255] ^
           kp_crc_tables[later + 1][word >> 16 & 255] ^ kp_crc_tables[later][word >> 24];
}

static inline uint32_t kp_crc32(const uint8_t *key, size_t size) {
    uint32_t crc = 0xffffffffu;
    for (size_t steps = size / 8; steps; steps--, key += 8)
        crc = kp_crc32_word(crc ^ kp_load32(key), 4) ^ kp_crc_tables[3][key[4]] ^ kp_crc_tables[2][key[5]] ^
              kp_crc_tables[1][key[6]] ^ kp_crc_tables[0][key[7]];
    if (size & 4)
        crc = kp_crc32_word(crc ^ kp_load32(key), 0), key += 4;
    for (size &= 3; size; key++, size--)
        crc = crc >> 8 ^ kp_crc_tables[0][(crc ^ *key) & 255];
    return ~crc;
}

#endif
