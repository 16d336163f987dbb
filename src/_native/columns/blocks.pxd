"""Gathers the keys of a batch: where they lie if one buffer holds them all, and else by copying them."""

from cpython.object cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t

from ..rules.batch cimport BATCH_KEYS, Batch, Keys, set_odd
from ..rules.spans cimport Span, absent, view_in_place
from .arrow cimport FIXED, NULLS, OFFSETS, VIEWS, Column, Strings, is_null, read_key, start_of


cdef extern from "kernels/bulk_memory.h" nogil:
    void prefer_huge_pages "kp_prefer_huge_pages"(void* start, size_t size)
    void prefetch "kp_prefetch"(const void* address)
    void prefetch_stretch "kp_prefetch_stretch"(const void* address, size_t size)
    void copy_key "kp_copy_key"(uint8_t* to, const uint8_t* source, size_t size)


cdef enum:
    LONGEST_STAGED = 1024
    STAGE_BYTES = 24576
    # What is left is room for one more of the longest, and for a kernel to read past it.
    STAGE_FULL = STAGE_BYTES - 2 * LONGEST_STAGED - 64
    PREFETCH_AHEAD = 48
    INLINE_VIEW = 12


cdef struct Block:
    uint32_t[BATCH_KEYS] starts
    uint32_t[BATCH_KEYS] sizes
    uint8_t[STAGE_BYTES] stage


cdef inline Keys keys_of(Block* block, const uint8_t* data, int64_t room, int count) noexcept nogil:
    return Keys(data, <uint32_t>min(room, <int64_t>INT32_MAX), &block.starts[0], &block.sizes[0], count)


cdef inline uint32_t stage(Batch* batch, Block* block, int row, Span key, uint32_t used) noexcept nogil:
    """Copy a key to the stage, which stays in the cache. Return how much of that is used now."""
    if key.data == NULL or key.size > LONGEST_STAGED:
        set_odd(batch, row)
        key.size = 0
    else:
        copy_key(&block.stage[used], key.data, key.size)
    block.starts[row], block.sizes[row] = used, <uint32_t>key.size
    return used + <uint32_t>key.size


cdef inline void gather_objects(Batch* batch, Block* block, PyObject** items, Py_ssize_t left) noexcept:
    """Take as many of the items as a batch holds. It runs no Python, so they cannot change meanwhile."""
    cdef int row = 0, most = <int>min(left, <Py_ssize_t>BATCH_KEYS)
    cdef uint32_t used = 0
    cdef Span key
    while row < most and used < STAGE_FULL:
        if row + PREFETCH_AHEAD < left:
            prefetch(items[row + PREFETCH_AHEAD])
            prefetch(<char*>items[row + PREFETCH_AHEAD] + 64)
        if items[row] == NULL or not view_in_place(items[row], &key):
            key = absent()
        used = stage(batch, block, row, key, used)
        row += 1
    batch.keys = keys_of(block, &block.stage[0], STAGE_BYTES, row)


cdef inline void gather_rows(
    Batch* batch, Block* block, const Column* column, int64_t first, int64_t left
) noexcept nogil:
    """Take as many rows as a batch holds."""
    cdef const Strings* strings = &column.strings
    cdef int row = 0, most = <int>min(left, <int64_t>BATCH_KEYS)
    cdef uint32_t used = 0
    cdef Span key
    if not column.index_format and point_at(batch, block, strings, first, most):
        for row in range(0 if strings.validity == NULL else most):
            batch.is_odd[row] = is_null(strings.validity, strings.offset + first + row)
            batch.has_odd |= batch.is_odd[row]
        return
    while row < most and used < STAGE_FULL:
        if not read_key(column, first + row, &key):
            key = absent()
        used = stage(batch, block, row, key, used)
        row += 1
    batch.keys = keys_of(block, &block.stage[0], STAGE_BYTES, row)


cdef inline bint point_at(
    Batch* batch, Block* block, const Strings* strings, int64_t first, int count
) noexcept nogil:
    """Describe rows where they lie. Return False if their offsets do not allow it."""
    if strings.form == NULLS:
        return False
    if strings.form == VIEWS:
        return point_at_views(batch, block, strings, first, count)
    cdef int64_t base = start_of(strings, first), room = strings.data_size - base, near, far, signs = 0
    cdef const int32_t* offsets = <const int32_t*>strings.rows + strings.offset + first
    cdef const int64_t* large = <const int64_t*>strings.rows + strings.offset + first
    cdef uint32_t width = <uint32_t>strings.width
    cdef int row
    if base < 0 or room < 0:
        return False
    batch.keys = keys_of(block, strings.data + base, room, count)
    cdef uint32_t limit = batch.keys.data_size
    if strings.form == OFFSETS:
        prefetch_stretch(offsets, count * sizeof(int32_t))
        return batch.kernels.measure(offsets, count, limit, &block.starts[0], &block.sizes[0])
    # Whatever is out of range sets a sign bit, so that compilers can vectorize the loops.
    if strings.form == FIXED:
        for row in range(count):
            block.starts[row], block.sizes[row] = row * width, width
        signs = limit - count * strings.width
    else:
        prefetch_stretch(large, count * sizeof(int64_t))
        for row in range(count):
            near, far = large[row] - base, large[row + 1] - base
            block.starts[row], block.sizes[row] = <uint32_t>near, <uint32_t>(far - near)
            signs |= near | far | (far - near) | (limit - far)
    return signs >= 0


cdef inline bint point_at_views(
    Batch* batch, Block* block, const Strings* strings, int64_t first, int count
) noexcept nogil:
    """It can, if all the keys are inside their views, or all in one buffer."""
    cdef const int32_t* views = <const int32_t*>strings.rows + 4 * (strings.offset + first)
    cdef int32_t buffer = views[2]
    cdef uint32_t size, start, signs = 0, others = 0, limit
    cdef int row
    if views[0] <= INLINE_VIEW:
        batch.keys = keys_of(block, <const uint8_t*>views, 16 * (strings.length - first), count)
        for row in range(count):
            size = views[4 * row]
            block.starts[row], block.sizes[row] = 16 * row + 4, size
            signs |= size | (INLINE_VIEW - size)
        return signs >> 31 == 0
    if not 0 <= buffer < strings.view_buffer_count or strings.view_buffer_sizes[buffer] < 0:
        return False
    batch.keys = keys_of(
        block, <const uint8_t*>strings.view_buffers[buffer], strings.view_buffer_sizes[buffer], count
    )
    limit = batch.keys.data_size
    for row in range(count):
        size, start = views[4 * row], views[4 * row + 3]
        block.starts[row], block.sizes[row] = start, size
        signs |= size | (size - INLINE_VIEW - 1) | start | (start + size) | (limit - start - size)
        others |= views[4 * row + 2] ^ buffer
    return signs >> 31 == 0 and others == 0
