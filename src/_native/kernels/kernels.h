/* The steps of placing many keys at once. No kernel reads outside the buffer that it is given. */
#ifndef KP_KERNELS_H
#define KP_KERNELS_H

#include <stdint.h>

#define KP_MOST_KERNELS 3

/* Key i is the sizes[i] bytes at data + starts[i], and lies within data_size, which is under 2^31. */
typedef struct {
    const uint8_t *data;
    uint32_t data_size;
    const uint32_t *starts, *sizes;
    int count;
} kp_keys;

typedef enum { KP_MURMUR2, KP_MURMUR3, KP_FNV1A, KP_CRC32, KP_HASHCODE, KP_KAFKAJS } kp_hash_kind;

/* One instruction set's kernels. They all give the same results. */
typedef struct {
    const char *name;
    void (*hash)(kp_hash_kind kind, const kp_keys *keys, uint32_t *hashes);
    /* The size of each key's part before its first separator, or of all of it. */
    void (*cut)(const kp_keys *keys, uint8_t separator, uint32_t *sizes);
    void (*modulo)(const uint32_t *hashes, int count, uint32_t mask, uint32_t partitions, int32_t *out);
    void (*jump)(const uint32_t *hashes, const int32_t *buckets, int count, int32_t *out);
    /* Turns Arrow's offsets into starts from the first, and sizes. Returns whether they all lie within the limit. */
    int (*measure)(const int32_t *offsets, int count, uint32_t limit, uint32_t *starts, uint32_t *sizes);
    int (*any_negative)(const int32_t *numbers, int count);
} kp_kernels;

/* Each is NULL where the processor lacks the instructions. */
const kp_kernels *kp_scalar_kernels(void);
const kp_kernels *kp_neon_kernels(void);
const kp_kernels *kp_avx2_kernels(void);
const kp_kernels *kp_avx512_kernels(void);

/* Lists those that this processor can run, the fastest last, and returns how many there are. */
static inline int kp_usable_kernels(const kp_kernels *usable[KP_MOST_KERNELS]) {
    const kp_kernels *all[] = {kp_scalar_kernels(), kp_neon_kernels(), kp_avx2_kernels(), kp_avx512_kernels()};
    int count = 0;
    for (int i = 0; i < 4; i++)
        if (all[i])
            usable[count++] = all[i];
    return count;
}

#endif
