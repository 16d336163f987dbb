from libc.stdint cimport uint64_t

from .fields cimport Field
from .spans cimport Span
from .spinlock cimport Spinlock


# What `choose` may return in place of a partition.
cdef enum:
    SPREAD = -2  # nothing ties the record to a partition


cdef struct Record:
    Span routed
    int partitions


cdef class Rule:
    cdef Field route
    cdef int pinned
    cdef bint is_plain  # whether `choose` needs only the key and the count
    cdef Py_ssize_t sticky_bytes
    cdef Spinlock spinlock
    cdef uint64_t turn
    cdef Py_ssize_t filled

    cdef int choose(self, Record* record) noexcept nogil
    cdef int spread(self, Record* record, Py_ssize_t size, Span leaderless) noexcept nogil
    cdef int count_in_use(self, int partitions) except -1
    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1
