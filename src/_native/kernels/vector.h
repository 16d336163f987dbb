/* The vector kernels, written once. Each instruction set's file defines the kp_vec operations, then includes this. */
#include "jump.h"
#include "one_by_one.h"

/* Keys whose longest sets the work for all, and walks that take their rounds together. */
#define KP_RUN 64
/* How far ahead keys are fetched. Between batches the processor's own prefetching stops. */
#define KP_AHEAD 8192

#include "vector_hashes.h"

KP_TARGET static void kp_cut(const kp_keys *given, uint8_t separator, uint32_t *sizes) {
    kp_keys keys = *given;
    for (int i = 0; i < keys.count; i++) {
        const uint8_t *key = keys.data + keys.starts[i];
        uint32_t size = keys.sizes[i], at = 0, found;
        kp_prefetch_after(key, KP_AHEAD);
        if (keys.starts[i] + size + KP_WINDOW > keys.data_size) {
            sizes[i] = kp_size_before(key, size, separator);
            continue;
        }
        /* A key that fits one window takes no branch that depends on its bytes. */
        found = kp_find_in_window(key, separator);
        if (size > KP_WINDOW)
            while (found == KP_WINDOW && at + KP_WINDOW < size)
                found = kp_find_in_window(key + (at += KP_WINDOW), separator);
        sizes[i] = at + found < size ? at + found : size;
    }
}

KP_TARGET static void kp_modulo(const uint32_t *hashes, int count, uint32_t mask, uint32_t partitions, int32_t *out) {
    kp_modulo_all(hashes, count, mask, partitions, out);
}

/* A walk's length cannot be predicted, so a run of them takes each round together, until the last has ended. */
KP_OP void kp_jump_run(const uint32_t *hashes, const int32_t *buckets, int count, int32_t *out) {
    uint64_t states[KP_RUN];
    int32_t limits[KP_RUN], reached[KP_RUN] = {0}, landed[KP_RUN] = {0};
    for (int i = 0; i < KP_RUN; i++)
        states[i] = 0, limits[i] = 1;
    for (int i = 0; i < count; i++)
        states[i] = hashes[i], limits[i] = buckets[i];
    for (int32_t walking = 1; walking;) {
        walking = 0;
        for (int i = 0; i < KP_RUN; i++) {
            states[i] = kp_jump_state(states[i]);
            reached[i] = kp_jump_from(reached[i], states[i], limits[i]);
            int32_t inside = reached[i] < limits[i] ? reached[i] : 0;
            landed[i] = inside > landed[i] ? inside : landed[i];
            /* From the last bucket, a walk can only end. */
            walking |= reached[i] < limits[i] - 1;
        }
    }
    memcpy(out, landed, (size_t)count * sizeof *out);
}

KP_TARGET static void kp_jump_all(const uint32_t *hashes, const int32_t *buckets, int count, int32_t *out) {
    for (int first = 0; first < count; first += KP_RUN)
        kp_jump_run(hashes + first, buckets + first, count - first < KP_RUN ? count - first : KP_RUN, out + first);
}

static const kp_kernels *kp_vector_kernels(void) {
    static const kp_kernels kernels = {KP_VECTOR_NAME, kp_hash, kp_cut, kp_modulo, kp_jump_all};
    kp_prepare_hashes();
    return &kernels;
}
