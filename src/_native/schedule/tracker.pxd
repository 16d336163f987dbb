cimport cython
from libc.stdint cimport int64_t

from .guard cimport Guard

cdef enum:
    NO_TICKET = -1


# An unfinished offset. They form a ring, in rising order, through the one at place 0.
cdef struct Node:
    int64_t offset
    int earlier, later


@cython.final
cdef class OffsetTracker:
    cdef readonly int64_t end  # every offset before this is finished or in the ring
    cdef int64_t finished_until, floor
    cdef Node* nodes
    cdef int room, used, spare, unfinished
    cdef int awaited  # the first node that an earlier owner left, and that has yet to be fetched; or 0
    cdef set finished_elsewhere
    cdef Guard guard

    cpdef bint has_room_for(self, int64_t offset) noexcept
    cpdef int begin(self, int64_t offset) except -2
    cpdef void finish(self, int ticket) noexcept
    cpdef void skip_to(self, int64_t offset) noexcept
    cdef int append(self, int64_t offset) except -1
    cdef void remove(self, int node) noexcept
    cdef void pass_awaited(self, int64_t offset) noexcept
