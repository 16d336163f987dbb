/*
 * JSON's strings, numbers and words. Each `skip` returns what follows its token, or NULL if malformed.
 * The text must end in a closing bracket, which stops every loop here but the one within a string.
 */
#ifndef KP_JSON_TOKENS_H
#define KP_JSON_TOKENS_H

#include "sixteen.h"
#include "utf8.h"

/* What a string holds besides plain ASCII. */
enum { KP_JSON_ESCAPED = 1, KP_JSON_BEYOND_ASCII = 2 };

#ifdef KP_BITS_PER_BYTE
KP_ALWAYS_INLINE kp16 kp_are_hex(const uint8_t *at) {
    kp16 bytes = kp16_load(at);
    return kp16_or(kp16_within(bytes, '0', '9'), kp16_within(kp16_or(bytes, kp16_splat(0x20)), 'a', 'f'));
}

/* Which bytes would begin a \", a \n or a \uXXXX if they were backslashes. */
KP_ALWAYS_INLINE uint64_t kp_json_common_escapes(const uint8_t *at) {
    kp16 next = kp16_load(at + 1);
    /* The tests of the first and the last digit overlap, and so hold those of the two between. */
    uint64_t first = kp16_bits(kp_are_hex(at + 2)), last = kp16_bits(kp_are_hex(at + 5));
    uint64_t second = first >> KP_BITS_PER_BYTE | last << 2 * KP_BITS_PER_BYTE;
    uint64_t third = first >> 2 * KP_BITS_PER_BYTE | last << KP_BITS_PER_BYTE;
    uint64_t codes = kp16_bits(kp16_is(next, 'u')) & first & second & third & last;
    return codes | kp16_bits(kp16_or(kp16_is(next, '"'), kp16_is(next, 'n')));
}

/* Swaps the quote with the space, so that it and the controls are the bytes up to 0x20. */
KP_ALWAYS_INLINE kp16 kp_json_lower_quotes(kp16 bytes) { return kp16_xor(bytes, kp16_splat('"' ^ ' ')); }
#endif

/* Returns the first byte that is not plain ASCII within a string, or else the text's last. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_plain(const uint8_t *at, const uint8_t *end) {
#ifdef KP_BITS_PER_BYTE
    for (; end - at > 16; at += 16) {
        kp16 bytes = kp16_load(at);
        kp16 low_or_high = kp16_signed_less(kp_json_lower_quotes(bytes), kp16_splat(0x21));
        uint64_t stops = kp16_bits(kp16_or(low_or_high, kp16_is(bytes, '\\')));
        if (stops)
            return at + kp16_first(stops);
    }
#endif
    while (end - at > 1 && *at >= 0x20 && *at < 0x80 && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* Also passes common escapes and bytes beyond ASCII. It may stop early, or add too much to `holds`. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_common(const uint8_t *at, const uint8_t *end, unsigned *holds) {
#ifdef KP_BITS_PER_BYTE
    kp16 met = kp16_splat(0);
    for (; end - at > 16 + 5; at += 16) {
        kp16 bytes = kp16_load(at), low = kp16_within(kp_json_lower_quotes(bytes), 0, 0x20);
        met = kp16_or(met, bytes);
        if (!kp16_bits(kp16_or(low, kp16_is(bytes, '\\'))))
            continue;
        uint64_t stops = kp16_bits(low), backslashes = kp16_bits(kp16_is(bytes, '\\'));
        if (backslashes) {
            *holds |= KP_JSON_ESCAPED;
            stops &= ~(backslashes << KP_BITS_PER_BYTE);
            stops |= backslashes & ~kp_json_common_escapes(at);
        }
        if (stops) {
            at += kp16_first(stops);
            break;
        }
        at += at[15] == '\\';
    }
    if (kp16_bits(kp16_signed_less(met, kp16_splat(0))))
        *holds |= KP_JSON_BEYOND_ASCII;
#else
    (void)end, (void)holds;
#endif
    return at;
}

/* Each digit's value plus 16, and 0 for other bytes. */
static const uint8_t kp_hex_digits[256] = {
    ['0'] = 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    ['A'] = 26, 27, 28, 29, 30, 31,
    ['a'] = 26, 27, 28, 29, 30, 31,
};
static const uint8_t kp_json_escapes[256] = {
    ['"'] = '"', ['\\'] = '\\', ['/'] = '/',
    ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t',
};

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_escape(const uint8_t *at, const uint8_t *end) {
    if (at[1] != 'u')
        return kp_json_escapes[at[1]] ? at + 2 : NULL;
    const uint8_t *hex = kp_hex_digits;
    return end - at > 6 && (hex[at[2]] & hex[at[3]] & hex[at[4]] & hex[at[5]]) ? at + 6 : NULL;
}

static const uint8_t *kp_json_skip_rest_of_string(const uint8_t *at, const uint8_t *end, unsigned *holds) {
    while (*(at = kp_json_skip_common(at, end, holds)) != '"') {
        if (*at < 0x20 || end - at == 1)
            return NULL;
        *holds |= *at == '\\' ? KP_JSON_ESCAPED : *at >= 0x80 ? KP_JSON_BEYOND_ASCII : 0;
        if (!(at = *at == '\\' ? kp_json_skip_escape(at, end) : at + 1))
            return NULL;
    }
    return at + 1;
}

/* Adds to `holds` what it met. Bytes beyond ASCII are left for the caller to check. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_string(const uint8_t *at, const uint8_t *end, unsigned *holds) {
    at = kp_json_skip_plain(at + 1, end);
    return *at == '"' ? at + 1 : kp_json_skip_rest_of_string(at, end, holds);
}

KP_ALWAYS_INLINE int kp_is_digit(uint8_t byte) { return (uint8_t)(byte - '0') < 10; }

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_digits(const uint8_t *at) {
    if (!kp_is_digit(*at))
        return NULL;
    while (kp_is_digit(*++at))
        ;
    return at;
}

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_number(const uint8_t *at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : kp_json_skip_digits(at);
    if (at && *at == '.')
        at = kp_json_skip_digits(at + 1);
    if (at && (*at | 0x20) == 'e')
        at = kp_json_skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_word(const uint8_t *at, const uint8_t *end, const char *word) {
    size_t size = strlen(word);
    return (size_t)(end - at) > size && memcmp(at, word, size) == 0 ? at + size : NULL;
}

/* Takes no branch on which of the usual three it is, since that cannot be foreseen. */
KP_ALWAYS_INLINE const uint8_t *kp_json_skip_constant(const uint8_t *at, const uint8_t *end) {
    if (*at < 'a')
        return *at == 'N' ? kp_json_skip_word(at, end, "NaN") : kp_json_skip_word(at, end, "Infinity");
    static const char tails[][5] = {"null", "true", "alse"};
    int is_false = *at == 'f';
    at += is_false;
    return end - at > 4 && !memcmp(at, tails[2 * is_false + (!is_false & (*at == 't'))], 4) ? at + 4 : NULL;
}

KP_ALWAYS_INLINE int kp_json_is_space(uint8_t byte) {
    return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r');
}

KP_ALWAYS_INLINE const uint8_t *kp_json_skip_space(const uint8_t *at) {
    while (kp_json_is_space(*at))
        at++;
    return at;
}

static inline uint32_t kp_json_code_unit(const uint8_t *escape) {
    uint32_t unit = 0;
    for (int at = 2; at < 6; at++)
        unit = unit << 4 | (kp_hex_digits[escape[at]] & 15);
    return unit;
}

/* Writes a well-formed string's inside as UTF-8. Returns its size, or -1 for a lone surrogate or no room. */
static ptrdiff_t kp_json_unescape(const uint8_t *at, const uint8_t *end, uint8_t *out, ptrdiff_t room) {
    ptrdiff_t size = 0;
    while (at < end) {
        if (room - size < 4)
            return -1;
        if (*at != '\\') {
            out[size++] = *at++;
        } else if (at[1] != 'u') {
            out[size++] = kp_json_escapes[at[1]], at += 2;
        } else {
            uint32_t code = kp_json_code_unit(at);
            at += 6;
            if (code >> 11 == 0xd800 >> 11) {
                uint32_t low = at[0] == '\\' && at[1] == 'u' ? kp_json_code_unit(at) : 0;
                if (code >= 0xdc00 || low >> 10 != 0xdc00 >> 10)
                    return -1;
                code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)), at += 6;
            }
            static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
            int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
            out[size++] = (uint8_t)(leads[more] | code >> 6 * more);
            while (more--)
                out[size++] = (uint8_t)(0x80 | (code >> 6 * more & 0x3f));
        }
    }
    return size;
}

#endif
