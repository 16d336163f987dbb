"""Opens the buffers of NumPy and pandas as chunks, without pyarrow."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .arrow cimport LARGE_OFFSETS, NULLS, Chunk, Strings
from .blocks cimport copy_key


def integers(numbers, bytes validity=None):
    """Open a contiguous array of native integers. `validity` has a bit for each, set where it is there."""
    cdef Chunk chunk = Chunk()
    cdef Py_buffer buffer
    view = memoryview(numbers)
    if view.ndim != 1 or view.format not in tuple("bBhHiIlLqQ"):
        raise TypeError("not an array of native integers")
    if validity is not None and 8 * len(validity) < len(view):
        raise ValueError("too few bits of validity")
    PyObject_GetBuffer(view, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    chunk.column.indices, chunk.column.length = buffer.buf, len(view)
    PyBuffer_Release(&buffer)
    letter = {1: "c", 2: "s", 4: "i", 8: "l"}[view.itemsize]
    chunk.column.index_format = ord(letter.upper() if view.format.isupper() else letter)
    chunk.column.strings.form, chunk.column.is_numbers = NULLS, True
    if validity is not None:
        chunk.column.index_validity = <const uint8_t*>PyBytes_AS_STRING(validity)
    chunk.owners = view, validity
    return chunk


def categories(codes, Chunk values not None):
    """Open a pandas category column as a dictionary."""
    if values.column.index_format:
        raise TypeError("the categories are not plain strings")
    cdef Chunk chunk = integers(codes)
    chunk.column.strings, chunk.column.is_numbers, chunk.column.is_pandas = values.column.strings, False, True
    chunk.owners = chunk.owners, values
    return chunk


cdef Chunk chunk_of(bytes offsets, bytes data, Py_ssize_t count):
    cdef Chunk chunk = Chunk()
    cdef Strings* strings = &chunk.column.strings
    chunk.column.length = strings.length = count
    strings.form, strings.rows = LARGE_OFFSETS, PyBytes_AS_STRING(offsets)
    strings.data, strings.data_size = <const uint8_t*>PyBytes_AS_STRING(data), len(data)
    chunk.owners = offsets, data
    return chunk


def packed(items):
    """Copy bytes objects into one chunk."""
    cdef tuple parts = tuple(items)
    cdef bytes offsets = PyBytes_FromStringAndSize(NULL, (len(parts) + 1) * sizeof(int64_t))
    cdef int64_t* ends = <int64_t*>PyBytes_AS_STRING(offsets)
    cdef Py_ssize_t row
    ends[0] = 0
    for row in range(len(parts)):
        ends[row + 1] = ends[row] + len(<bytes?>parts[row])
    return chunk_of(offsets, b"".join(parts), len(parts))


cdef inline Py_ssize_t unpadded(const uint8_t* item, Py_ssize_t size) noexcept nogil:
    cdef uint64_t last = 0
    while size >= 8:
        memcpy(&last, item + size - 8, 8)
        if last:
            break
        size -= 8
    while size and item[size - 1] == 0:
        size -= 1
    return size


def padded(const uint8_t[:, ::1] items not None):
    """Copy rows of bytes into one chunk, without their trailing zeros, as NumPy reads its type S."""
    cdef Py_ssize_t count = items.shape[0], width = items.shape[1], row, size
    cdef bytes offsets = PyBytes_FromStringAndSize(NULL, (count + 1) * sizeof(int64_t))
    cdef bytes data = PyBytes_FromStringAndSize(NULL, count * width)
    cdef int64_t* ends = <int64_t*>PyBytes_AS_STRING(offsets)
    cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(data)
    cdef const uint8_t* item = &items[0, 0]
    ends[0] = 0
    with nogil:
        for row in range(count):
            size = unpadded(item, width)
            copy_key(to + ends[row], item, size)
            ends[row + 1] = ends[row] + size
            item += width
    return chunk_of(offsets, data, count)


def narrowed(const uint32_t[::1] characters not None):
    """Return NumPy's characters as bytes, or None unless they are all ASCII."""
    cdef Py_ssize_t count = characters.shape[0], position
    cdef bytes data = PyBytes_FromStringAndSize(NULL, count)
    cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(data)
    cdef const uint32_t* wide = &characters[0]
    cdef uint32_t seen = 0
    with nogil:
        for position in range(count):
            seen |= wide[position]
            to[position] = <uint8_t>wide[position]
    return data if seen < 128 else None
