/* Kernels that are plain loops, which the compiler vectorizes for the KP_TARGET of the file that includes this. */
#include <stdint.h>

KP_TARGET static int kp_measure(const int32_t *offsets, int count, uint32_t limit, uint32_t *starts, uint32_t *sizes) {
    uint32_t base = (uint32_t)offsets[0], signs = 0;
    for (int i = 0; i < count; i++) {
        uint32_t start = (uint32_t)offsets[i] - base, end = (uint32_t)offsets[i + 1] - base;
        starts[i] = start, sizes[i] = end - start;
        signs |= start | end | (end - start) | (limit - end);
    }
    return !(signs >> 31);
}

/* The quotient by multiplication is at most one too small. */
KP_TARGET static void kp_modulo(const uint32_t *hashes, int count, uint32_t mask, uint32_t partitions, int32_t *out) {
    uint32_t factor = UINT32_MAX / partitions;
    for (int i = 0; i < count; i++) {
        uint32_t hash = hashes[i] & mask, rest = hash - (uint32_t)((uint64_t)hash * factor >> 32) * partitions;
        out[i] = (int32_t)(rest < rest - partitions ? rest : rest - partitions);
    }
}

KP_TARGET static int kp_any_negative(const int32_t *numbers, int count) {
    int32_t signs = 0;
    for (int i = 0; i < count; i++)
        signs |= numbers[i];
    return signs < 0;
}
