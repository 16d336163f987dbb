/* The kernels for any processor. */
#define KP_TARGET

#include "jump.h"
#include "loops.h"
#include "one_by_one.h"

static void hash(kp_hash_kind kind, const kp_keys *keys, uint32_t *hashes) {
    kp_hash_rows(kind, keys, 0, keys->count, hashes);
}

static void cut(const kp_keys *keys, uint8_t separator, uint32_t *sizes) {
    for (int i = 0; i < keys->count; i++)
        sizes[i] = kp_size_before(keys->data + keys->starts[i], keys->sizes[i], separator);
}

static void jump(const uint32_t *hashes, const int32_t *buckets, int count, int32_t *out) {
    for (int i = 0; i < count; i++)
        out[i] = kp_jump(hashes[i], buckets[i]);
}

const kp_kernels *kp_scalar_kernels(void) {
    static const kp_kernels kernels = {"scalar", hash, cut, kp_modulo, jump, kp_measure, kp_any_negative};
    kp_crc32_prepare();
    return &kernels;
}
