cimport cython

from ..rules.rule cimport Rule
from ..rules.spans cimport Span
from .tally cimport Tally


@cython.final
cdef class Route:
    cdef Rule rule
    cdef readonly int partitions
    cdef Span leaderless
    cdef object leaderless_owner
    cdef Tally tally
    cdef object key_refusal  # makes the error for a keyed record, or is None
    cdef list growths  # has an item once the topic has outgrown `partitions`

    cdef int place(self, key, value, headers) except -1


@cython.final
cdef class Sender:
    cdef object watcher
    cdef dict routes
    cdef dict tallies
    cdef object wrapper
    cdef object switch
    cdef set unsettled
    cdef object report_filter
    cdef unsigned forks_at_start
    cdef list using  # the threads that are inside a call on the handle
    cdef public bint closing, sealed, closed
    cdef bint never_waits

    cpdef int refuse_after_fork(self) except -1
    cpdef int refuse_unless_open(self) except -1
    cdef int refuse_if_sealed(self) except -1
    cpdef bint is_in_use_here(self) except -1
    cdef object enter(self)
    cpdef object serve(self, call, producer, timeout)
    cdef object poll_in_slices(self, producer, double timeout)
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
