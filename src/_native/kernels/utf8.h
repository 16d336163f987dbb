/* Checks UTF-8 as strictly as Python decodes it. A block's loop has no branch, so that it is vectorized. */
#ifndef KP_UTF8_H
#define KP_UTF8_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "x86.h"

#define KP_UTF8_BLOCK 64
#define KP_UTF8_BEHIND 3

#ifdef _MSC_VER
#define KP_ALWAYS_INLINE static __forceinline
#else
#define KP_ALWAYS_INLINE static inline __attribute__((always_inline))
#endif

KP_ALWAYS_INLINE int kp_is_ascii_block(const uint8_t *block) {
    uint64_t all = 0, word;
    for (int at = 0; at < KP_UTF8_BLOCK; at += 8)
        memcpy(&word, block + at, 8), all |= word;
    return !(all & 0x8080808080808080u) && (block[-1] | block[-2] | block[-3]) < 0x80;
}

/* Judges each byte by the three before it. */
KP_ALWAYS_INLINE void kp_mark_utf8_faults(const uint8_t *block, uint8_t faults[KP_UTF8_BLOCK]) {
    for (int at = 0; at < KP_UTF8_BLOCK; at++) {
        uint8_t byte = block[at], last = block[at - 1];
        uint8_t must_continue = (last >= 0xc0) | (block[at - 2] >= 0xe0) | (block[at - 3] >= 0xf0);
        uint8_t is_never_used = ((byte & 0xfe) == 0xc0) | (byte >= 0xf5);
        /* These rule out overlong forms, surrogates, and what lies beyond U+10FFFF. */
        uint8_t barred_after_e = byte & 0x20 ? 0xed : 0xe0, barred_after_f = byte & 0x30 ? 0xf4 : 0xf0;
        faults[at] |= (must_continue ^ ((byte & 0xc0) == 0x80)) | is_never_used | (last == barred_after_e) |
                      (last == barred_after_f);
    }
}

KP_ALWAYS_INLINE int kp_check_utf8(const uint8_t *text, size_t size) {
    uint8_t faults[KP_UTF8_BLOCK] = {0}, any = 0;
    uint8_t start[KP_UTF8_BEHIND + 2 * KP_UTF8_BLOCK] = {0};
    int is_short = size < 2 * KP_UTF8_BLOCK;
    memcpy(start + KP_UTF8_BEHIND, text, is_short ? size : KP_UTF8_BLOCK);
    kp_mark_utf8_faults(start + KP_UTF8_BEHIND, faults);
    for (size_t at = KP_UTF8_BLOCK; at + KP_UTF8_BLOCK < size; at += KP_UTF8_BLOCK)
        if (!kp_is_ascii_block(text + at))
            kp_mark_utf8_faults(text + at, faults);
    const uint8_t *end = is_short ? start + sizeof start : text + size;
    kp_mark_utf8_faults(end - KP_UTF8_BLOCK, faults);
    for (int at = 0; at < KP_UTF8_BLOCK; at++)
        any |= faults[at];
    return !any;
}

#ifdef KP_X86
KP_FOR("avx2") static int kp_check_utf8_wide(const uint8_t *text, size_t size) {
    return kp_check_utf8(text, size);
}
#endif

static int kp_utf8_is_wide;

/* Call it once, before any thread checks text. */
static inline void kp_choose_utf8_check(void) {
#ifdef KP_X86
    kp_utf8_is_wide = kp_has_avx2();
#endif
}

/* The last byte must be ASCII, since a character that the end cuts short goes unnoticed. */
static int kp_is_utf8(const uint8_t *text, size_t size) {
#ifdef KP_X86
    if (kp_utf8_is_wide)
        return kp_check_utf8_wide(text, size);
#endif
    return kp_check_utf8(text, size);
}

#endif
