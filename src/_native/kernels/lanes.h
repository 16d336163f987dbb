/* Eight 32-bit lanes, on AVX2 or NEON. KP_VECTOR_NAME is left undefined on other processors. */
#ifndef KP_LANES_H
#define KP_LANES_H

#include <stdint.h>

#define KP_LANES 8

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#define KP_VECTOR_NAME "avx2"

#ifdef _MSC_VER
#include <intrin.h>
#define KP_VECTOR_TARGET
static inline int kp_vector_is_supported(void) {
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    int os_saves_registers = basic[2] >> 27 & 1 && (_xgetbv(0) & 6) == 6;
    return os_saves_registers && extended[1] >> 5 & 1;
}
#else
/* Only these functions are compiled for AVX2, so the build runs on any x86-64. */
#define KP_VECTOR_TARGET __attribute__((target("avx2")))
static inline int kp_vector_is_supported(void) { return __builtin_cpu_supports("avx2"); }
#endif

#define KP_OP KP_VECTOR_TARGET static inline
typedef __m256i kp_vec;

KP_OP kp_vec kp_splat(uint32_t x) { return _mm256_set1_epi32((int)x); }
KP_OP kp_vec kp_load(const uint32_t *from) { return _mm256_loadu_si256((const __m256i *)from); }
KP_OP void kp_store(int32_t *to, kp_vec a) { _mm256_storeu_si256((__m256i *)to, a); }
KP_OP kp_vec kp_mul(kp_vec a, kp_vec b) { return _mm256_mullo_epi32(a, b); }
KP_OP kp_vec kp_sub(kp_vec a, kp_vec b) { return _mm256_sub_epi32(a, b); }
KP_OP kp_vec kp_xor(kp_vec a, kp_vec b) { return _mm256_xor_si256(a, b); }
KP_OP kp_vec kp_and(kp_vec a, kp_vec b) { return _mm256_and_si256(a, b); }
KP_OP kp_vec kp_shr(kp_vec a, int bits) { return _mm256_srli_epi32(a, bits); }
KP_OP kp_vec kp_shl(kp_vec a, kp_vec bits) { return _mm256_sllv_epi32(a, bits); }
KP_OP kp_vec kp_equal(kp_vec a, kp_vec b) { return _mm256_cmpeq_epi32(a, b); }
KP_OP kp_vec kp_greater(kp_vec a, kp_vec b) { return _mm256_cmpgt_epi32(a, b); }
KP_OP kp_vec kp_select(kp_vec mask, kp_vec yes, kp_vec no) { return _mm256_blendv_epi8(no, yes, mask); }

/* (a * factor) >> bits, with the product in 64 bits. */
KP_OP kp_vec kp_mul_shr(kp_vec a, uint32_t factor, int bits) {
    __m128i count = _mm_cvtsi32_si128(bits);
    kp_vec even = _mm256_srl_epi64(_mm256_mul_epu32(a, kp_splat(factor)), count);
    kp_vec odd = _mm256_srl_epi64(_mm256_mul_epu32(_mm256_srli_epi64(a, 32), kp_splat(factor)), count);
    return _mm256_or_si256(even, _mm256_slli_epi64(odd, 32));
}

/* Reads 16 bytes of each of eight keys: words[i] gets word i of them all. */
KP_OP void kp_load_words(const uint8_t *data, const uint32_t *starts, kp_vec words[4]) {
    kp_vec rows[4];
    for (int i = 0; i < 4; i++) {
        kp_vec low = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(data + starts[i])));
        rows[i] = _mm256_inserti128_si256(low, _mm_loadu_si128((const __m128i *)(data + starts[i + 4])), 1);
    }
    kp_vec a = _mm256_unpacklo_epi32(rows[0], rows[1]), b = _mm256_unpacklo_epi32(rows[2], rows[3]);
    kp_vec c = _mm256_unpackhi_epi32(rows[0], rows[1]), d = _mm256_unpackhi_epi32(rows[2], rows[3]);
    words[0] = _mm256_unpacklo_epi64(a, b), words[1] = _mm256_unpackhi_epi64(a, b);
    words[2] = _mm256_unpacklo_epi64(c, d), words[3] = _mm256_unpackhi_epi64(c, d);
}

#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#include <arm_neon.h>
#define KP_VECTOR_NAME "neon"
#define KP_VECTOR_TARGET
static inline int kp_vector_is_supported(void) { return 1; }

#define KP_OP static inline
/* Two registers, whose multiplications overlap. */
typedef struct {
    uint32x4_t low, high;
} kp_vec;

KP_OP kp_vec kp_pair(uint32x4_t low, uint32x4_t high) { return (kp_vec){low, high}; }
KP_OP kp_vec kp_splat(uint32_t x) { return kp_pair(vdupq_n_u32(x), vdupq_n_u32(x)); }
KP_OP kp_vec kp_load(const uint32_t *from) { return kp_pair(vld1q_u32(from), vld1q_u32(from + 4)); }
KP_OP void kp_store(int32_t *to, kp_vec a) {
    vst1q_s32(to, vreinterpretq_s32_u32(a.low));
    vst1q_s32(to + 4, vreinterpretq_s32_u32(a.high));
}
KP_OP kp_vec kp_mul(kp_vec a, kp_vec b) { return kp_pair(a.low * b.low, a.high * b.high); }
KP_OP kp_vec kp_sub(kp_vec a, kp_vec b) { return kp_pair(a.low - b.low, a.high - b.high); }
KP_OP kp_vec kp_xor(kp_vec a, kp_vec b) { return kp_pair(a.low ^ b.low, a.high ^ b.high); }
KP_OP kp_vec kp_and(kp_vec a, kp_vec b) { return kp_pair(a.low & b.low, a.high & b.high); }
KP_OP kp_vec kp_shr(kp_vec a, int bits) { return kp_pair(a.low >> bits, a.high >> bits); }
KP_OP kp_vec kp_shl(kp_vec a, kp_vec bits) { return kp_pair(a.low << bits.low, a.high << bits.high); }
KP_OP kp_vec kp_equal(kp_vec a, kp_vec b) { return kp_pair(vceqq_u32(a.low, b.low), vceqq_u32(a.high, b.high)); }
KP_OP kp_vec kp_greater(kp_vec a, kp_vec b) { return kp_pair(vcgtq_u32(a.low, b.low), vcgtq_u32(a.high, b.high)); }
KP_OP kp_vec kp_select(kp_vec mask, kp_vec yes, kp_vec no) {
    return kp_pair(vbslq_u32(mask.low, yes.low, no.low), vbslq_u32(mask.high, yes.high, no.high));
}

KP_OP uint32x4_t kp_mul_shr_half(uint32x4_t a, uint32_t factor, int bits) {
    uint64x2_t low = vshlq_u64(vmull_n_u32(vget_low_u32(a), factor), vdupq_n_s64(-bits));
    return vmovn_high_u64(vmovn_u64(low), vshlq_u64(vmull_high_n_u32(a, factor), vdupq_n_s64(-bits)));
}
KP_OP kp_vec kp_mul_shr(kp_vec a, uint32_t factor, int bits) {
    return kp_pair(kp_mul_shr_half(a.low, factor, bits), kp_mul_shr_half(a.high, factor, bits));
}

KP_OP uint32x4x4_t kp_load_words_half(const uint8_t *data, const uint32_t *starts) {
    uint32x4_t rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = vreinterpretq_u32_u8(vld1q_u8(data + starts[i]));
    uint32x4_t a = vzip1q_u32(rows[0], rows[2]), b = vzip1q_u32(rows[1], rows[3]);
    uint32x4_t c = vzip2q_u32(rows[0], rows[2]), d = vzip2q_u32(rows[1], rows[3]);
    return (uint32x4x4_t){{vzip1q_u32(a, b), vzip2q_u32(a, b), vzip1q_u32(c, d), vzip2q_u32(c, d)}};
}
KP_OP void kp_load_words(const uint8_t *data, const uint32_t *starts, kp_vec words[4]) {
    uint32x4x4_t low = kp_load_words_half(data, starts), high = kp_load_words_half(data, starts + 4);
    for (int i = 0; i < 4; i++)
        words[i] = kp_pair(low.val[i], high.val[i]);
}
#endif

#endif
