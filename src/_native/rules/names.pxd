cimport cython
from libc.stdint cimport uint32_t

from .spans cimport Span


cdef struct Name:
    Span text
    uint32_t hash
    int position


@cython.final
cdef class Names:
    cdef readonly tuple names
    cdef Name* table
    cdef uint32_t mask

    cdef int find(self, Span text, uint32_t hash) noexcept nogil
