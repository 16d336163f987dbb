from libc.stdint cimport int32_t, uint8_t, uint32_t

from ..rules.spans cimport Span


cdef extern from "kernels/kernels.h" nogil:
    ctypedef struct Divisor "kp_divisor":
        pass

    ctypedef struct Keys "kp_keys":
        const uint8_t* data
        uint32_t data_size
        const uint32_t* starts
        const uint32_t* sizes
        int count

    ctypedef void (*Kernel "kp_kernel")(Keys, Divisor, int32_t*) noexcept nogil
    const char* VECTOR_NAME "KP_VECTOR_NAME"
    Divisor divisor_for "kp_divisor_for"(uint32_t partitions)
    void scalar_kernel "kp_scalar_kernel"(Keys, Divisor, int32_t*) noexcept
    Kernel best_kernel "kp_best_kernel"()


cdef extern from "kernels/bulk_memory.h" nogil:
    void prefer_huge_pages "kp_prefer_huge_pages"(void* start, size_t size)
    void prefetch "kp_prefetch"(const void* address)
    void copy_key "kp_copy_key"(uint8_t* to, const uint8_t* source, size_t size)


cdef enum:
    BLOCK_KEYS = 256
    LONGEST_STAGED = 120
    STAGE_BYTES = 32768  # room for a block of the longest, and for the kernel to read past them


# Keys for one call of a kernel. Scattered ones are first gathered in `stage`, which stays in the cache.
cdef struct Block:
    uint32_t[BLOCK_KEYS] starts
    uint32_t[BLOCK_KEYS] sizes
    uint8_t[STAGE_BYTES] stage
    uint32_t used


cdef inline bint stage(Block* block, int position, Span key) noexcept nogil:
    """Copy a key into the block. One that is absent or long is left out, and its answer is not valid."""
    cdef bint fits = key.data != NULL and key.size <= LONGEST_STAGED
    block.starts[position], block.sizes[position] = block.used, 0
    if fits:
        block.sizes[position] = <uint32_t>key.size
        copy_key(&block.stage[block.used], key.data, key.size)
        block.used += <uint32_t>key.size
    return fits


cdef inline Keys staged(Block* block, int count) noexcept nogil:
    return Keys(&block.stage[0], STAGE_BYTES, &block.starts[0], &block.sizes[0], count)
