cimport cython
from libc.stdint cimport uint64_t

from .hashes cimport jump


# Where keyless records stand in their round of some partitions.
cdef struct Turn:
    uint64_t number
    Py_ssize_t filled
    int taken_this_round


# What a guide last found among some partitions: their best rank, and the queues of those that have it.
cdef struct Outlook:
    uint64_t edition
    int choices, rank, shortest, longest


cdef struct Pool:
    const int* members  # NULL for all of the topic's partitions
    int size
    Turn turn
    Outlook outlook


cdef class Layout:
    cdef readonly int partitions
    cdef Pool* pools
    cdef list arrays


@cython.final
cdef class Layouts:
    cdef Layout latest
    cdef dict by_count

    cdef Layout get(self, int partitions, object strategy)


cdef inline int member(const Pool* pool, int position) noexcept nogil:
    return position if pool.members == NULL else pool.members[position]


cdef inline int partition_at(const Pool* pool, int position) noexcept nogil:
    """As `member`, where no pool means all partitions."""
    return position if pool == NULL else member(pool, position)


cdef inline int jump_within(const Pool* pool, uint64_t hash) noexcept nogil:
    return member(pool, jump(hash, pool.size))
