/* Hints and copies for the bulk path. */
#ifndef KP_BULK_MEMORY_H
#define KP_BULK_MEMORY_H

#include <stdint.h>
#include <string.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

/* Faulting a large result in by small pages takes as long as hashing its keys. */
static inline void kp_prefer_huge_pages(void *start, size_t size) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)start % 4096;
    if (size >= (size_t)3 << 20)
        madvise((char *)start + skipped, (size - skipped) & ~(size_t)4095, MADV_HUGEPAGE);
#endif
}

static inline void kp_prefetch(const void *address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#endif
}

/* The address may lie outside the buffer, so it is not computed as a pointer. */
static inline void kp_prefetch_after(const void *address, size_t bytes) {
    kp_prefetch((const void *)((uintptr_t)address + bytes));
}

/* Fetches the stretch of this size that follows the next one. */
static inline void kp_prefetch_stretch(const void *address, size_t size) {
    for (size_t at = 2 * size; at < 3 * size; at += 64)
        kp_prefetch_after(address, at);
}

/* Compilers make this one swap and one store. */
static inline void kp_store_big_endian(uint8_t *to, uint64_t number) {
    for (int byte = 0; byte < 8; byte++)
        to[byte] = (uint8_t)(number >> (56 - 8 * byte));
}

/* For a short key, overlapping copies of a fixed size are much quicker than a call. */
static inline void kp_copy_key(uint8_t *to, const uint8_t *from, size_t size) {
    if (size >= 16) {
        for (size_t at = 0; at + 16 < size; at += 16)
            memcpy(to + at, from + at, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
    }
}

#endif
