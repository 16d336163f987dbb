/* Tests on sixteen bytes at once, with SSE2 or NEON. KP_BITS_PER_BYTE is left undefined elsewhere. */
#ifndef KP_SIXTEEN_H
#define KP_SIXTEEN_H

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define KP_BITS_PER_BYTE 1
typedef __m128i kp16;

static inline kp16 kp16_load(const uint8_t *from) { return _mm_loadu_si128((const __m128i *)from); }
static inline kp16 kp16_splat(uint8_t byte) { return _mm_set1_epi8((char)byte); }
static inline kp16 kp16_or(kp16 a, kp16 b) { return _mm_or_si128(a, b); }
static inline kp16 kp16_and(kp16 a, kp16 b) { return _mm_and_si128(a, b); }
static inline kp16 kp16_xor(kp16 a, kp16 b) { return _mm_xor_si128(a, b); }
static inline kp16 kp16_add(kp16 a, kp16 b) { return _mm_add_epi8(a, b); }
static inline kp16 kp16_equal(kp16 a, kp16 b) { return _mm_cmpeq_epi8(a, b); }
static inline kp16 kp16_signed_less(kp16 a, kp16 b) { return _mm_cmplt_epi8(a, b); }
static inline uint64_t kp16_bits(kp16 test) { return (uint32_t)_mm_movemask_epi8(test); }

#elif defined(__AARCH64EL__)
#include <arm_neon.h>
#define KP_BITS_PER_BYTE 4
typedef uint8x16_t kp16;

static inline kp16 kp16_load(const uint8_t *from) { return vld1q_u8(from); }
static inline kp16 kp16_splat(uint8_t byte) { return vdupq_n_u8(byte); }
static inline kp16 kp16_or(kp16 a, kp16 b) { return vorrq_u8(a, b); }
static inline kp16 kp16_and(kp16 a, kp16 b) { return vandq_u8(a, b); }
static inline kp16 kp16_xor(kp16 a, kp16 b) { return veorq_u8(a, b); }
static inline kp16 kp16_add(kp16 a, kp16 b) { return vaddq_u8(a, b); }
static inline kp16 kp16_equal(kp16 a, kp16 b) { return vceqq_u8(a, b); }
static inline kp16 kp16_signed_less(kp16 a, kp16 b) {
    return vcltq_s8(vreinterpretq_s8_u8(a), vreinterpretq_s8_u8(b));
}
static inline uint64_t kp16_bits(kp16 test) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(test), 4)), 0);
}
#endif

#ifdef KP_BITS_PER_BYTE
static inline kp16 kp16_is(kp16 bytes, uint8_t byte) { return kp16_equal(bytes, kp16_splat(byte)); }

static inline kp16 kp16_within(kp16 bytes, uint8_t least, uint8_t most) {
    kp16 shifted = kp16_add(bytes, kp16_splat((uint8_t)(0x80 - least)));
    return kp16_signed_less(shifted, kp16_splat((uint8_t)(0x81 + most - least)));
}

#ifdef _MSC_VER
#include <intrin.h>
#endif

/* The position of the first byte that passed, of which there must be one. */
static inline unsigned kp16_first(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long index;
    _BitScanForward64(&index, bits);
    return index / KP_BITS_PER_BYTE;
#else
    return (unsigned)__builtin_ctzll(bits) / KP_BITS_PER_BYTE;
#endif
}
#endif

#endif
