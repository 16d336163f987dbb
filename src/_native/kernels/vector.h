/* The vector kernels, written once. Each instruction set's file defines the kp_vec operations, then includes this. */
#include "jump.h"
#include "loops.h"
#include "one_by_one.h"

/* Keys whose longest sets the work for all, and walks that take their rounds together. */
#define KP_RUN 64

/* How far it is to the next batch's keys, if they lie in order. They are fetched while these are worked on. */
static inline size_t kp_ahead(const kp_keys *keys) {
    uint32_t span = keys->count ? keys->starts[keys->count - 1] - keys->starts[0] : 0;
    return span < 4096 || span > 1 << 18 ? 4096 : span;
}

#include "vector_hashes.h"

/* One search through keys that lie together, which ends at once if they have separators. */
KP_OP int kp_none_holds(kp_keys keys, uint8_t separator) {
    uint32_t lowest = UINT32_MAX, end = 0, total = 0;
    for (int i = 0; i < keys.count; i++) {
        lowest = keys.starts[i] < lowest ? keys.starts[i] : lowest;
        end = keys.starts[i] + keys.sizes[i] > end ? keys.starts[i] + keys.sizes[i] : end;
        total += keys.sizes[i];
    }
    return lowest < end && (end - lowest) / 2 <= total && !memchr(keys.data + lowest, separator, end - lowest);
}

KP_TARGET static void kp_cut(const kp_keys *given, uint8_t separator, uint32_t *sizes) {
    kp_keys keys = *given;
    size_t ahead = kp_ahead(&keys);
    if (kp_none_holds(keys, separator)) {
        memcpy(sizes, keys.sizes, (size_t)keys.count * sizeof *sizes);
        return;
    }
    for (int i = 0; i < keys.count; i++) {
        const uint8_t *key = keys.data + keys.starts[i];
        uint32_t size = keys.sizes[i], at = 0, found;
        kp_prefetch_after(key, ahead);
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
    static const kp_kernels kernels = {KP_VECTOR_NAME, kp_hash, kp_cut, kp_modulo, kp_jump_all, kp_measure, kp_any_negative};
    kp_prepare_hashes();
    return &kernels;
}
