cimport cython
from libc.stdint cimport uint32_t, uint64_t

from .names cimport Names
from .spinlock cimport Spinlock


cdef struct Hits:
    uint32_t now
    uint32_t before


@cython.final
cdef class Traffic:
    cdef Spinlock spinlock
    cdef Names listed
    cdef Hits* hits
    cdef Py_ssize_t listed_count
    cdef uint64_t clock, window_start, previous_start

    cdef void count(self, int listed, int partitions) noexcept nogil
