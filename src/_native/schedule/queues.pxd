cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .tracker cimport OffsetTracker


@cython.final
@cython.no_gc
cdef class Entry:
    cdef readonly object message, lane
    cdef readonly object flaw  # why it cannot be handled, or None
    cdef public object trouble  # what the failure policy knows of it
    cdef object key, value, headers  # as they were fetched
    cdef readonly int64_t offset
    cdef Py_ssize_t size
    cdef int ticket
    cdef public int tries  # those that failed
    cdef public bint runs_alone  # not in a batch
    cdef bint leads  # its lane
    cdef int64_t job  # the serial number of the last that it was in
    cdef double arrived_at
    cdef Entry follower  # in its lane, or in the overflow
    cdef Entry next_ready


cdef class Queue:
    cdef readonly OffsetTracker tracker
    cdef readonly Py_ssize_t records, bytes
    cdef readonly Py_ssize_t running  # its jobs that are out
    cdef Py_ssize_t taken  # and their records
    cdef public bint is_open
    cdef readonly bint is_dropped
    cdef bint has_turn
    cdef readonly set diverted
    cdef dict lanes  # the last entry of each
    cdef Entry first_ready, last_ready
    # Records that would overfill the commit's metadata.
    cdef Entry first_overflow, last_overflow
    cdef int64_t fetched_to  # which the tracker learns once the overflow is empty
    cdef Queue next_turn

    cdef int add(self, Entry entry) except -1
    cdef int admit(self, Entry entry) except -1
    cdef int refill(self) except -1
    cdef void offer(self, Entry entry) noexcept
    cdef Entry pop_ready(self)
    cdef void bring_newest_forward(self) noexcept
    cdef int release(self, Entry entry, int64_t job) except -1
    cdef bint is_diverted(self, Entry entry) except -1
    cdef void clear(self) noexcept


@cython.final
@cython.no_gc
cdef class Job:
    cdef readonly Queue queue
    cdef Entry entry  # the first
    cdef list batch  # all of them, where there may be several
    cdef readonly int64_t serial
    cdef readonly double started_at
    cdef public bint is_overdue
    cdef readonly bint is_running  # false once it has failed, or if it was diverted
    cdef bint is_out
    cdef list heirs  # (queue, entry) for each lane of a later assignment that waits for it
    cdef Job older
    cdef PyObject* newer
