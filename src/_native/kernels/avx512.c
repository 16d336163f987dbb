/* Sixteen 32-bit lanes, on AVX-512. The operations are described in avx2.c. */
#include <stddef.h>

#include "kernels.h"
#include "x86.h"

#ifdef KP_X86
#define KP_VECTOR_NAME "avx512"
#define KP_TARGET KP_FOR("avx512f,avx512bw,avx512dq,avx512vl,bmi")
#define KP_LANES 16
#define KP_WINDOW 64
#define KP_LOOKUP_BITS 4

typedef __m512i kp_vec;

KP_OP kp_vec kp_splat(uint32_t x) { return _mm512_set1_epi32((int)x); }
KP_OP kp_vec kp_load(const void *from) { return _mm512_loadu_si512(from); }
KP_OP void kp_store(uint32_t *to, kp_vec a) { _mm512_storeu_si512(to, a); }
KP_OP kp_vec kp_mul(kp_vec a, kp_vec b) { return _mm512_mullo_epi32(a, b); }
KP_OP kp_vec kp_add(kp_vec a, kp_vec b) { return _mm512_add_epi32(a, b); }
KP_OP kp_vec kp_xor(kp_vec a, kp_vec b) { return _mm512_xor_si512(a, b); }
KP_OP kp_vec kp_and(kp_vec a, kp_vec b) { return _mm512_and_si512(a, b); }
KP_OP kp_vec kp_shr(kp_vec a, int bits) { return _mm512_srli_epi32(a, (unsigned)bits); }
KP_OP kp_vec kp_shl(kp_vec a, kp_vec bits) { return _mm512_sllv_epi32(a, bits); }
KP_OP __mmask16 kp_equal(kp_vec a, kp_vec b) { return _mm512_cmpeq_epi32_mask(a, b); }
KP_OP __mmask16 kp_greater(kp_vec a, kp_vec b) { return _mm512_cmpgt_epi32_mask(a, b); }
KP_OP kp_vec kp_select(__mmask16 mask, kp_vec yes, kp_vec no) { return _mm512_mask_blend_epi32(mask, no, yes); }
KP_OP kp_vec kp_shr_each(kp_vec a, kp_vec bits) { return _mm512_srlv_epi32(a, bits); }
KP_OP kp_vec kp_lookup(const uint32_t *table, kp_vec a) { return _mm512_permutexvar_epi32(a, kp_load(table)); }

KP_OP __m256i kp_times_rounded_half(__m256i a, double factor) {
    return _mm512_cvtepi64_epi32(_mm512_cvttpd_epi64(_mm512_mul_pd(_mm512_cvtepi32_pd(a), _mm512_set1_pd(factor))));
}
KP_OP kp_vec kp_times_rounded(kp_vec a, double factor) {
    kp_vec low = _mm512_castsi256_si512(kp_times_rounded_half(_mm512_castsi512_si256(a), factor));
    return _mm512_inserti64x4(low, kp_times_rounded_half(_mm512_extracti64x4_epi64(a, 1), factor), 1);
}

KP_OP __m128i kp_load_quarter(const uint8_t *from) { return _mm_loadu_si128((const __m128i *)from); }

KP_OP void kp_load_words(const uint8_t *data, const uint32_t *starts, kp_vec words[4]) {
    kp_vec rows[4];
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm512_castsi128_si512(kp_load_quarter(data + starts[i]));
        rows[i] = _mm512_inserti32x4(rows[i], kp_load_quarter(data + starts[i + 4]), 1);
        rows[i] = _mm512_inserti32x4(rows[i], kp_load_quarter(data + starts[i + 8]), 2);
        rows[i] = _mm512_inserti32x4(rows[i], kp_load_quarter(data + starts[i + 12]), 3);
    }
    kp_vec a = _mm512_unpacklo_epi32(rows[0], rows[1]), b = _mm512_unpacklo_epi32(rows[2], rows[3]);
    kp_vec c = _mm512_unpackhi_epi32(rows[0], rows[1]), d = _mm512_unpackhi_epi32(rows[2], rows[3]);
    words[0] = _mm512_unpacklo_epi64(a, b), words[1] = _mm512_unpackhi_epi64(a, b);
    words[2] = _mm512_unpacklo_epi64(c, d), words[3] = _mm512_unpackhi_epi64(c, d);
}

KP_OP uint32_t kp_find_in_window(const uint8_t *from, uint8_t byte) {
    return (uint32_t)_tzcnt_u64(_mm512_cmpeq_epi8_mask(kp_load(from), _mm512_set1_epi8((char)byte)));
}

#include "vector.h"

const kp_kernels *kp_avx512_kernels(void) { return kp_has_avx512() ? kp_vector_kernels() : NULL; }
#else
const kp_kernels *kp_avx512_kernels(void) { return NULL; }
#endif
