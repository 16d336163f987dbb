cimport cython
from libc.stdint cimport int64_t

from ..rules.spans cimport Span, absent
from .arrow cimport Column, read_key


# One column's part of some rows. With neither `arrow` nor `spans`, every row is null.
cdef struct Cells:
    const Column* arrow
    const Span* spans
    int64_t first


cdef enum:
    KEY
    VALUE
    FIRST_HEADER


@cython.final
cdef class Rows:
    cdef readonly int64_t length
    cdef int width
    cdef Cells* columns
    cdef const long long* times  # or NULL
    cdef list owners


cdef inline bint read_row(Rows rows, int64_t row, Span* found) noexcept nogil:
    """Fill in a span for each column. Return False if one points outside its buffers."""
    cdef const Cells* cells
    cdef int column
    for column in range(rows.width):
        cells = &rows.columns[column]
        if cells.arrow == NULL:
            found[column] = absent() if cells.spans == NULL else cells.spans[cells.first + row]
        elif not read_key(cells.arrow, cells.first + row, &found[column]):
            return False
    return True


cdef inline int64_t time_of(Rows rows, int64_t row) noexcept nogil:
    return 0 if rows.times == NULL else rows.times[row]
