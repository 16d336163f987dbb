/* Java's placement for many keys at once. No kernel reads outside the buffer that it is given. */
#ifndef KP_KERNELS_H
#define KP_KERNELS_H

#include "lanes.h"
#include "murmur2.h"

/* Divides a 31-bit number by multiplying (Granlund and Montgomery). */
typedef struct {
    uint32_t partitions, factor;
    int shift;
} kp_divisor;

/* Key i is the sizes[i] bytes at data + starts[i], and lies within data_size, which is under 2^31. */
typedef struct {
    const uint8_t *data;
    uint32_t data_size;
    const uint32_t *starts, *sizes;
    int count;
} kp_keys;

typedef void (*kp_kernel)(kp_keys keys, kp_divisor divisor, int32_t *out);

static inline kp_divisor kp_divisor_for(uint32_t partitions) {
    kp_divisor divisor = {partitions, 0, 31};
    while ((uint64_t)1 << (divisor.shift - 31) < partitions)
        divisor.shift++;
    divisor.factor = (uint32_t)((((uint64_t)1 << divisor.shift) + partitions - 1) / partitions);
    return divisor;
}

static inline void kp_scalar_kernel(kp_keys keys, kp_divisor divisor, int32_t *out) {
    for (int i = 0; i < keys.count; i++) {
        uint32_t hash = kp_murmur2(keys.data + keys.starts[i], keys.sizes[i]) & 0x7fffffffu;
        out[i] = (int32_t)(hash - (uint32_t)((uint64_t)hash * divisor.factor >> divisor.shift) * divisor.partitions);
    }
}

#ifdef KP_VECTOR_NAME
#define KP_RUN 64

/* One key in each lane. All lanes run for the longest key; a lane that is done keeps its hash. */
KP_OP kp_vec kp_murmur2_lanes(const uint8_t *data, const uint32_t *starts, kp_vec sizes, uint32_t shortest,
                              uint32_t longest) {
    const kp_vec m = kp_splat(KP_MURMUR2_M), one = kp_splat(1), zero = kp_splat(0);
    kp_vec h = kp_xor(kp_splat(KP_MURMUR2_SEED), sizes), whole_words = kp_shr(sizes, 2), tail = zero;
    for (uint32_t at = 0; at < longest;) {
        kp_vec words[4];
        kp_load_words(data + at, starts, words);
        for (int i = 0; i < 4 && at < longest; i++, at += 4) {
            kp_vec k = kp_mul(words[i], m);
            kp_vec mixed = kp_xor(kp_mul(h, m), kp_mul(kp_xor(k, kp_shr(k, 24)), m));
            if (at + 4 <= shortest) {
                h = mixed;
            } else {
                kp_vec position = kp_splat(at / 4);
                h = kp_select(kp_greater(whole_words, position), mixed, h);
                tail = kp_select(kp_equal(whole_words, position), words[i], tail);
            }
        }
    }
    kp_vec tail_size = kp_and(sizes, kp_splat(3));
    tail = kp_and(tail, kp_sub(kp_shl(one, kp_shl(tail_size, kp_splat(3))), one));
    h = kp_select(kp_equal(tail_size, zero), h, kp_mul(kp_xor(h, tail), m));
    h = kp_mul(kp_xor(h, kp_shr(h, 13)), m);
    return kp_xor(h, kp_shr(h, 15));
}

KP_OP void kp_vector_kernel(kp_keys keys, kp_divisor divisor, int32_t *out) {
    for (; keys.count >= KP_RUN; keys.count -= KP_RUN, keys.starts += KP_RUN, keys.sizes += KP_RUN, out += KP_RUN) {
        uint32_t shortest = UINT32_MAX, longest = 0, last_start = 0, total = 0;
        for (int i = 0; i < KP_RUN; i++) {
            shortest = keys.sizes[i] < shortest ? keys.sizes[i] : shortest;
            longest = keys.sizes[i] > longest ? keys.sizes[i] : longest;
            last_start = keys.starts[i] > last_start ? keys.starts[i] : last_start;
            total += keys.sizes[i];
        }
        /* Lanes read past their own key, which the buffer's last keys cannot afford. */
        int fits = (uint64_t)last_start + longest + 15 <= keys.data_size;
        int is_lopsided = longest > 64 + 3 * (total / KP_RUN);
        if (!fits || is_lopsided) {
            kp_keys run = keys;
            run.count = KP_RUN;
            kp_scalar_kernel(run, divisor, out);
            continue;
        }
        for (int i = 0; i < KP_RUN; i += KP_LANES) {
            kp_vec hash = kp_murmur2_lanes(keys.data, keys.starts + i, kp_load(keys.sizes + i), shortest, longest);
            hash = kp_and(hash, kp_splat(0x7fffffffu));
            kp_vec quotient = kp_mul_shr(hash, divisor.factor, divisor.shift);
            kp_store(out + i, kp_sub(hash, kp_mul(quotient, kp_splat(divisor.partitions))));
        }
    }
    kp_scalar_kernel(keys, divisor, out);
}

static inline kp_kernel kp_best_kernel(void) { return kp_vector_is_supported() ? kp_vector_kernel : kp_scalar_kernel; }
#else
#define KP_VECTOR_NAME "scalar"
static inline kp_kernel kp_best_kernel(void) { return kp_scalar_kernel; }
#endif

#endif
