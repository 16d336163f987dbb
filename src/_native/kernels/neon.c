/* Eight 32-bit lanes, on NEON. The operations are described in avx2.c. */
#include <stddef.h>

#include "kernels.h"

#if defined(__aarch64__) && !defined(__AARCH64EB__)
#include <arm_neon.h>

#define KP_VECTOR_NAME "neon"
#define KP_TARGET
#define KP_OP static inline __attribute__((always_inline))
#define KP_LANES 8
#define KP_WINDOW 16

/* Two registers, whose multiplications overlap. */
typedef struct {
    uint32x4_t low, high;
} kp_vec;

KP_OP kp_vec kp_pair(uint32x4_t low, uint32x4_t high) { return (kp_vec){low, high}; }
KP_OP kp_vec kp_splat(uint32_t x) { return kp_pair(vdupq_n_u32(x), vdupq_n_u32(x)); }
KP_OP kp_vec kp_load(const uint32_t *from) { return kp_pair(vld1q_u32(from), vld1q_u32(from + 4)); }
KP_OP void kp_store(uint32_t *to, kp_vec a) { vst1q_u32(to, a.low), vst1q_u32(to + 4, a.high); }
KP_OP kp_vec kp_mul(kp_vec a, kp_vec b) { return kp_pair(a.low * b.low, a.high * b.high); }
KP_OP kp_vec kp_add(kp_vec a, kp_vec b) { return kp_pair(a.low + b.low, a.high + b.high); }
KP_OP kp_vec kp_xor(kp_vec a, kp_vec b) { return kp_pair(a.low ^ b.low, a.high ^ b.high); }
KP_OP kp_vec kp_and(kp_vec a, kp_vec b) { return kp_pair(a.low & b.low, a.high & b.high); }
KP_OP kp_vec kp_shr(kp_vec a, int bits) { return kp_pair(a.low >> bits, a.high >> bits); }
KP_OP kp_vec kp_shl(kp_vec a, kp_vec bits) { return kp_pair(a.low << bits.low, a.high << bits.high); }
KP_OP kp_vec kp_equal(kp_vec a, kp_vec b) { return kp_pair(vceqq_u32(a.low, b.low), vceqq_u32(a.high, b.high)); }
KP_OP kp_vec kp_greater(kp_vec a, kp_vec b) { return kp_pair(vcgtq_u32(a.low, b.low), vcgtq_u32(a.high, b.high)); }
KP_OP kp_vec kp_select(kp_vec mask, kp_vec yes, kp_vec no) {
    return kp_pair(vbslq_u32(mask.low, yes.low, no.low), vbslq_u32(mask.high, yes.high, no.high));
}

KP_OP uint32x4_t kp_times_rounded_half(uint32x4_t a, double factor) {
    int32x4_t numbers = vreinterpretq_s32_u32(a);
    int64x2_t low = vcvtq_s64_f64(vmulq_n_f64(vcvtq_f64_s64(vmovl_s32(vget_low_s32(numbers))), factor));
    int64x2_t high = vcvtq_s64_f64(vmulq_n_f64(vcvtq_f64_s64(vmovl_high_s32(numbers)), factor));
    return vreinterpretq_u32_s32(vmovn_high_s64(vmovn_s64(low), high));
}
KP_OP kp_vec kp_times_rounded(kp_vec a, double factor) {
    return kp_pair(kp_times_rounded_half(a.low, factor), kp_times_rounded_half(a.high, factor));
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

KP_OP uint32_t kp_find_in_window(const uint8_t *from, uint8_t byte) {
    /* Narrowing leaves four bits for each byte. */
    uint8x8_t narrow = vshrn_n_u16(vreinterpretq_u16_u8(vceqq_u8(vld1q_u8(from), vdupq_n_u8(byte))), 4);
    uint64_t found = vget_lane_u64(vreinterpret_u64_u8(narrow), 0);
    return found ? (uint32_t)__builtin_ctzll(found) / 4 : KP_WINDOW;
}

#include "vector.h"

const kp_kernels *kp_neon_kernels(void) { return kp_vector_kernels(); }
#else
const kp_kernels *kp_neon_kernels(void) { return NULL; }
#endif
