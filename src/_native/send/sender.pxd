cimport cython

from ..rules.rule cimport Rule
from ..rules.spans cimport Span
from .tally cimport Tally


@cython.final
cdef class Route:
    cdef Rule rule
    cdef int partitions
    cdef Span leaderless
    cdef object leaderless_owner
    cdef Tally tally
    cdef str keys_refused
    cdef public bint is_outgrown

    cdef int place(self, key, value, headers) except -1


@cython.final
cdef class Sender:
    cdef object watcher
    cdef dict routes
    cdef dict tallies
    cdef object wrapper
    cdef object switch
    cdef list stages, failed
    cdef dict unmarked
    cdef object report_filter
    cdef unsigned forks_at_start
    cdef list serving  # the threads that are running the producer's callbacks
    cdef public bint closing, sealed, closed, never_waits

    cpdef int refuse_after_fork(self) except -1
    cpdef int refuse_unless_open(self) except -1
    cpdef bint in_callback(self) except -1
    cpdef object serve(self, call, producer, timeout)
    cdef Route route(self, topic)
    cdef int send(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1
    cpdef int forward(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1
    cdef int check_growth(self, Route route, topic) except -1
    cdef Tally tally(self, topic)
    cdef int send_explicit(
        self, producer, partition, topic, value, key, callback, timestamp, headers
    ) except -1
    cdef int send_placed(
        self, producer, Route route, partition, topic, value, key, callback, timestamp, headers
    ) except -1


cdef bint is_unassigned(partition) except -1
cdef object sendable(key)
