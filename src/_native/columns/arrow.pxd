cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from ..rules.spans cimport Span, absent


cdef extern from "columns/arrow.h" nogil:
    ctypedef struct Schema "kp_schema":
        const char* format
        const char* metadata
        Schema* dictionary
        void (*release)(Schema*) noexcept nogil

    ctypedef struct Array "kp_array":
        int64_t length, null_count, offset, n_buffers
        const void** buffers
        Array* dictionary
        void (*release)(Array*) noexcept nogil

    ctypedef struct Stream "kp_stream":
        int (*get_schema)(Stream*, Schema*) noexcept nogil
        int (*get_next)(Stream*, Array*) noexcept nogil
        const char* (*get_last_error)(Stream*) noexcept nogil
        void (*release)(Stream*) noexcept nogil


cdef enum Form:
    NULLS
    OFFSETS
    LARGE_OFFSETS
    VIEWS
    FIXED


# A checked array of strings. Row numbers given to it start at 0, whatever the slice's offset.
cdef struct Strings:
    Form form
    int64_t length, offset
    int64_t width  # of a FIXED key
    int64_t data_size
    const uint8_t* validity  # NULL if no row is null
    const void* rows  # the offsets or views
    const uint8_t* data
    const void** view_buffers
    const int64_t* view_buffer_sizes
    int64_t view_buffer_count


cdef struct Column:
    Strings strings
    int64_t length
    char index_format  # 0 unless `strings` is a dictionary
    int64_t index_offset
    const uint8_t* index_validity
    const void* indices
    bint is_pandas  # where the index -1 is a null
    # Times and integers are read as indices that have no strings.
    bint is_numbers
    int64_t ticks_per_second


@cython.final
cdef class Chunk:
    cdef Array array
    cdef Column column
    cdef object owners  # of its buffers, if `array` is not


cdef inline bint is_null(const uint8_t* validity, int64_t bit) noexcept nogil:
    return validity != NULL and not validity[bit >> 3] >> (bit & 7) & 1


cdef inline int64_t start_of(const Strings* strings, int64_t row) noexcept nogil:
    row += strings.offset
    if strings.form == OFFSETS:
        return (<const int32_t*>strings.rows)[row]
    if strings.form == LARGE_OFFSETS:
        return (<const int64_t*>strings.rows)[row]
    return row * strings.width


cdef inline bint read_view(const Strings* strings, int64_t row, Span* key) noexcept nogil:
    # A size, then either 12 bytes of the key, or a prefix, a buffer's number and an offset in it.
    cdef const int32_t* view = <const int32_t*>strings.rows + 4 * (strings.offset + row)
    cdef int64_t size = view[0], buffer = view[2], start = view[3]
    key.size = size
    if size <= 12:
        key.data = <const uint8_t*>(view + 1)
        return size >= 0
    if not (0 <= buffer < strings.view_buffer_count and 0 <= start):
        return False
    key.data = <const uint8_t*>strings.view_buffers[buffer] + start
    return start + size <= strings.view_buffer_sizes[buffer]


ctypedef fused Integer:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t


cdef inline void widen(const Integer* numbers, int count, int64_t* wide) noexcept nogil:
    cdef int position
    for position in range(count):
        wide[position] = numbers[position]


cdef inline void read_indices(const Column* column, int64_t first, int count, int64_t* wide) noexcept nogil:
    first += column.index_offset
    if column.index_format == c"i":
        widen(<const int32_t*>column.indices + first, count, wide)
    elif column.index_format == c"I":
        widen(<const uint32_t*>column.indices + first, count, wide)
    elif column.index_format == c"c":
        widen(<const int8_t*>column.indices + first, count, wide)
    elif column.index_format == c"C":
        widen(<const uint8_t*>column.indices + first, count, wide)
    elif column.index_format == c"s":
        widen(<const int16_t*>column.indices + first, count, wide)
    elif column.index_format == c"S":
        widen(<const uint16_t*>column.indices + first, count, wide)
    else:
        widen(<const int64_t*>column.indices + first, count, wide)


cdef inline int64_t index_at(const Column* column, int64_t row) noexcept nogil:
    cdef int64_t index
    read_indices(column, row, 1, &index)
    return index


cdef inline bint read_key(const Column* column, int64_t row, Span* key) noexcept nogil:
    """Point `key` at a row's bytes. Return False if the row points outside the column's buffers."""
    cdef const Strings* strings = &column.strings
    key[0] = absent()
    if column.index_format:
        if is_null(column.index_validity, column.index_offset + row):
            return True
        row = index_at(column, row)
        if not 0 <= row < strings.length:
            return row == -1 and column.is_pandas
    if strings.form == NULLS or is_null(strings.validity, strings.offset + row):
        return True
    if strings.form == VIEWS:
        return read_view(strings, row, key)
    cdef int64_t start = start_of(strings, row), end = start_of(strings, row + 1)
    if not 0 <= start <= end <= strings.data_size:
        return False
    key.data, key.size = strings.data + start, end - start
    return True
