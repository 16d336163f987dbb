cimport cython
from libc.stdint cimport uint32_t, uint64_t

from .names cimport Names
from .spinlock cimport Spinlock


# A record's mark.
cdef enum:
    UNCOUNTED
    UNLISTED
    FIRST_LISTED


cdef struct Hits:
    uint32_t now
    uint32_t before


@cython.final
cdef class Traffic:
    cdef Spinlock spinlock
    cdef Names listed
    cdef Hits* hits  # by mark
    cdef Py_ssize_t listed_count
    cdef uint64_t clock, window_start, previous_start

    cdef void count(self, const uint32_t* marks, int count, int partitions) noexcept nogil
