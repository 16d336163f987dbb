/* zlib's CRC-32, four bytes at a step. */
#ifndef KP_CRC32_H
#define KP_CRC32_H

#include "murmur2.h"

static uint32_t kp_crc_tables[4][256];

static inline void kp_crc32_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int table = 0; table < 4; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
            kp_crc_tables[table][byte] = crc;
        }
    }
}

static inline uint32_t kp_crc32(const uint8_t *key, size_t size) {
    uint32_t crc = 0xffffffffu;
    for (; size >= 4; key += 4, size -= 4) {
        crc ^= kp_load32(key);
        crc = kp_crc_tables[3][crc & 255] ^ kp_crc_tables[2][crc >> 8 & 255] ^
              kp_crc_tables[1][crc >> 16 & 255] ^ kp_crc_tables[0][crc >> 24];
    }
    for (; size; key++, size--)
        crc = crc >> 8 ^ kp_crc_tables[0][(crc ^ *key) & 255];
    return ~crc;
}

#endif
