cimport cython

from .rule cimport Rule
from .spans cimport Span


@cython.final
cdef class Route:
    cdef Rule rule
    cdef int partitions
    cdef Span leaderless
    cdef object leaderless_owner

    cdef int place(self, key, value, headers) except -1


@cython.final
cdef class Sender:
    cdef object watcher
    cdef dict routes
    cdef object wrapper
    cdef unsigned forks_at_start
    # The id of the thread that is closing the producer, whose callbacks may still produce; else 0.
    cdef public unsigned long long closer
    cdef public bint closed

    cpdef int refuse_after_fork(self) except -1
    cpdef int refuse_unless_open(self) except -1
    cdef Route route(self, topic)
    cdef int send(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1
    cdef int send_placed(
        self, producer, Route route, partition, topic, value, key, callback, timestamp, headers
    ) except -1


cdef bint is_unassigned(partition) except -1
cdef object sendable(key)
