"""Writes integers as Java's serializers do: one at a time, and columns of them as chunks of strings."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from .arrow cimport FIXED, OFFSETS, Chunk, Column, is_null, read_indices

from itertools import islice

cdef extern from "kernels/bulk_memory.h" nogil:
    void store_big_endian "kp_store_big_endian"(uint8_t* to, uint64_t number)

cdef enum:
    TEXT = 0  # in place of a width
    LONGEST_TEXT = 20
    PIECE_ROWS = 1 << 14  # so that the bytes are still in the cache when they are hashed
    STEP_ROWS = 256
    SLACK = 32  # for a write or a kernel's read that passes the last key

#: Each `key_type`, with the size of its keys.
WIDTHS = {"int16": 2, "int32": 4, "int64": 8, "text": TEXT}


cdef inline bint fits(int64_t number, int width) noexcept nogil:
    return width == 8 or (<uint64_t>number + (<uint64_t>1 << 8 * width - 1)) >> 8 * width == 0


cdef object too_large(number, int width):
    limit = <object>1 << 8 * width - 1
    return ValueError(f"{number} does not fit keys.int{8 * width}, which takes {-limit} to {limit - 1}")


cdef inline object checked_int(number, str taker):
    if type(number) is int:
        return number
    if isinstance(number, bool) or not PyIndex_Check(number):
        raise TypeError(f"{taker} takes an int, not {type(number).__name__}")
    return PyNumber_Index(number)


cdef inline bytes big_endian(number, int width, str name):
    cdef int overflow
    cdef uint8_t[8] written
    number = checked_int(number, name)
    cdef int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow or not fits(value, width):
        raise too_large(number, width)
    store_big_endian(written, value)
    return PyBytes_FromStringAndSize(<const char*>&written[8 - width], width)


def int16(number):
    """As `ShortSerializer`."""
    return big_endian(number, 2, "keys.int16")


def int32(number):
    """As `IntegerSerializer`."""
    return big_endian(number, 4, "keys.int32")


def int64(number):
    """As `LongSerializer`."""
    return big_endian(number, 8, "keys.int64")


def from_objects(items, int width):
    """Yield lists of the integers' keys. None stays None."""
    cdef int64_t row = 0
    cdef list keys
    items = iter(items)
    while keys := list(islice(items, 4096)):
        for position, item in enumerate(keys):
            try:
                if item is not None and width == TEXT:
                    keys[position] = b"%d" % checked_int(item, "key_type")
                elif item is not None:
                    keys[position] = big_endian(item, width, "key_type")
            except (TypeError, ValueError) as error:
                error.add_note(f"for the key at index {row}")
                raise
            row += 1
        yield keys


def from_chunks(chunks, int width):
    """Yield chunks of the integers' keys."""
    cdef Chunk chunk
    cdef int64_t base = 0, first
    for chunk in chunks:
        if not chunk.column.index_format:  # all nulls
            yield chunk
        else:
            for first in range(0, chunk.column.length, PIECE_ROWS):
                yield piece_of(chunk, first, width, base)
        base += chunk.column.length


cdef Chunk piece_of(Chunk numbers, int64_t first, int width, int64_t base):
    cdef const Column* column = &numbers.column
    cdef int count = <int>min(column.length - first, <int64_t>PIECE_ROWS)
    # The piece shares the numbers' validity, and so begins at the same bit of a byte.
    cdef int skipped = (column.index_offset + first) & 7, rows = skipped + count, bad = -1
    cdef Py_ssize_t offsets_size = 0 if width else (rows + 1) * sizeof(int32_t)
    cdef bytes memory = PyBytes_FromStringAndSize(NULL, offsets_size + rows * (width or LONGEST_TEXT) + SLACK)
    cdef int32_t* offsets = <int32_t*>PyBytes_AS_STRING(memory)
    cdef uint8_t* data = <uint8_t*>PyBytes_AS_STRING(memory) + offsets_size
    cdef int64_t number
    with nogil:
        if width:
            bad = write_binary(column, first, count, width, data + skipped * width)
        else:
            memset(offsets, 0, (skipped + 1) * sizeof(int32_t))
            write_text(column, first, count, data, offsets + skipped + 1)
    if bad >= 0:
        read_indices(column, first + bad, 1, &number)
        error = too_large(<object><uint64_t>number if column.index_format == c"L" else <object>number, width)
        error.add_note(f"for the key at index {base + first + bad}")
        raise error
    cdef Chunk piece = Chunk()
    piece.owners, piece.column.length = (numbers, memory), count
    piece.column.strings.form, piece.column.strings.width = FIXED if width else OFFSETS, width
    piece.column.strings.length, piece.column.strings.offset = count, skipped
    piece.column.strings.rows, piece.column.strings.data = offsets, data
    piece.column.strings.data_size = (rows * width if width else offsets[rows]) + SLACK
    if column.index_validity != NULL:
        piece.column.strings.validity = column.index_validity + ((column.index_offset + first) >> 3)
    return piece


cdef int write_binary(const Column* column, int64_t first, int count, int width, uint8_t* to) noexcept nogil:
    """Return the first row that does not fit, or -1."""
    cdef int64_t[STEP_ROWS] numbers
    cdef bint is_unsigned = column.index_format == c"L"
    cdef int start = 0, size, row, shift = 64 - 8 * width
    while start < count:
        size = min(count - start, <int>STEP_ROWS)
        read_indices(column, first + start, size, numbers)
        for row in range(size if width < 8 or is_unsigned else 0):
            if not fits(numbers[row], width) or (is_unsigned and numbers[row] < 0):
                if not is_null(column.index_validity, column.index_offset + first + start + row):
                    return start + row
        for row in range(size):
            store_big_endian(to + (start + row) * width, <uint64_t>numbers[row] << shift)
        start += size
    return -1


cdef void write_text(
    const Column* column, int64_t first, int count, uint8_t* to, int32_t* ends
) noexcept nogil:
    cdef uint8_t[2 * LONGEST_TEXT] digits
    cdef int64_t number
    cdef uint64_t rest
    cdef int row, at, used = 0
    cdef bint is_negative
    memset(digits, 0, sizeof(digits))
    for row in range(count):
        read_indices(column, first + row, 1, &number)
        is_negative = number < 0 and column.index_format != c"L"
        rest, at = -<uint64_t>number if is_negative else <uint64_t>number, LONGEST_TEXT
        while rest or at == LONGEST_TEXT:
            at -= 1
            digits[at], rest = c"0" + rest % 10, rest // 10
        if is_negative:
            at -= 1
            digits[at] = c"-"
        memcpy(to + used, &digits[at], LONGEST_TEXT)
        used += LONGEST_TEXT - at
        ends[row] = used
