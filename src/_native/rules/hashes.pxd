from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t


cdef extern from "kernels/murmur2.h" nogil:
    uint32_t load32 "kp_load32"(const uint8_t* little_endian)
    uint32_t murmur2 "kp_murmur2"(const uint8_t* key, size_t size)
    int32_t masked_modulo "kp_masked_modulo"(uint32_t hash, int32_t partitions)


cdef extern from "kernels/jump.h" nogil:
    int32_t jump "kp_jump"(uint64_t state, int32_t buckets)


cdef inline uint64_t scramble(uint64_t counter) noexcept nogil:
    """Turn a counter into a random-looking number, as SplitMix64 does."""
    cdef uint64_t mixed = counter * 0x9e3779b97f4a7c15ULL
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9ULL
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebULL
    return mixed ^ (mixed >> 31)
