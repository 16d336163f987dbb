/* Eight 32-bit lanes, on AVX2. */
#include <stddef.h>

#include "kernels.h"
#include "x86.h"

#ifdef KP_X86
#define KP_VECTOR_NAME "avx2"
#define KP_TARGET KP_FOR("avx2,bmi")
#define KP_LANES 8
#define KP_WINDOW 64
#define KP_LOOKUP_BITS 3

typedef __m256i kp_vec;

KP_OP kp_vec kp_splat(uint32_t x) { return _mm256_set1_epi32((int)x); }
KP_OP kp_vec kp_load(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
KP_OP void kp_store(uint32_t *to, kp_vec a) { _mm256_storeu_si256((__m256i *)to, a); }
KP_OP kp_vec kp_mul(kp_vec a, kp_vec b) { return _mm256_mullo_epi32(a, b); }
KP_OP kp_vec kp_add(kp_vec a, kp_vec b) { return _mm256_add_epi32(a, b); }
KP_OP kp_vec kp_xor(kp_vec a, kp_vec b) { return _mm256_xor_si256(a, b); }
KP_OP kp_vec kp_and(kp_vec a, kp_vec b) { return _mm256_and_si256(a, b); }
KP_OP kp_vec kp_shr(kp_vec a, int bits) { return _mm256_srli_epi32(a, bits); }
KP_OP kp_vec kp_shl(kp_vec a, kp_vec bits) { return _mm256_sllv_epi32(a, bits); }
KP_OP kp_vec kp_equal(kp_vec a, kp_vec b) { return _mm256_cmpeq_epi32(a, b); }
KP_OP kp_vec kp_greater(kp_vec a, kp_vec b) { return _mm256_cmpgt_epi32(a, b); }
KP_OP kp_vec kp_select(kp_vec mask, kp_vec yes, kp_vec no) { return _mm256_blendv_epi8(no, yes, mask); }
KP_OP kp_vec kp_shr_each(kp_vec a, kp_vec bits) { return _mm256_srlv_epi32(a, bits); }
/* The entries that the lowest KP_LOOKUP_BITS of each lane name. */
KP_OP kp_vec kp_lookup(const uint32_t *table, kp_vec a) { return _mm256_permutevar8x32_epi32(kp_load(table), a); }

KP_OP __m128i kp_times_rounded_half(__m128i a, double factor) {
    __m256d product = _mm256_mul_pd(_mm256_cvtepi32_pd(a), _mm256_set1_pd(factor));
    __m256d high = _mm256_round_pd(_mm256_mul_pd(product, _mm256_set1_pd(0x1p-32)), _MM_FROUND_NINT);
    /* What is left lies within 2^31 of zero, and both ends convert to the same bits. */
    return _mm256_cvttpd_epi32(_mm256_sub_pd(product, _mm256_mul_pd(high, _mm256_set1_pd(0x1p32))));
}

/* The low 32 bits of a signed product that was rounded to a double. */
KP_OP kp_vec kp_times_rounded(kp_vec a, double factor) {
    kp_vec low = _mm256_castsi128_si256(kp_times_rounded_half(_mm256_castsi256_si128(a), factor));
    return _mm256_inserti128_si256(low, kp_times_rounded_half(_mm256_extracti128_si256(a, 1), factor), 1);
}

/* Reads 16 bytes of each lane's key: words[i] gets word i of them all. */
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

/* The position of a byte among the next KP_WINDOW, or KP_WINDOW. */
KP_OP uint32_t kp_find_in_window(const uint8_t *from, uint8_t byte) {
    kp_vec wanted = _mm256_set1_epi8((char)byte);
    uint64_t low = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(kp_load(from), wanted));
    uint64_t high = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(kp_load(from + 32), wanted));
    return (uint32_t)_tzcnt_u64(high << 32 | low);
}

#include "vector.h"

const kp_kernels *kp_avx2_kernels(void) { return kp_has_avx2() ? kp_vector_kernels() : NULL; }
#else
const kp_kernels *kp_avx2_kernels(void) { return NULL; }
#endif
