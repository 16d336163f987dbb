cimport cython
from libc.stdint cimport int64_t

from .guard cimport Guard
from .queues cimport Entry, Job, Queue


@cython.final
cdef class Scheduler:
    cdef readonly Py_ssize_t records, bytes, jobs_out
    cdef readonly int64_t handled, set_aside
    cdef readonly int64_t recovered  # records that were handled after a failure
    cdef readonly int64_t latest_job, latest_success  # serial numbers

    # Each of these keeps jobs from starting.
    cdef public bint is_paused, is_held, is_swamped
    cdef public double good_until
    cdef public int64_t permits  # how many more may start; negative for any number
    cdef public bint prefers_newest

    cdef public object on_finish
    cdef Py_ssize_t batch_size  # 0 for single records
    cdef double batch_wait, spacing, next_start
    cdef bint commits_first, is_rousing
    cdef Queue first_turn, last_turn
    cdef readonly Py_ssize_t turns  # how many queues may have a record that is ready
    cdef Job newest_out
    cdef list idle, diverted, handed
    cdef Guard guard

    cdef int add_entry(self, Queue queue, Entry entry) except -1
    cpdef Job take(self, wake)
    cpdef int finish(self, Job job, bint is_set_aside=*) except -1
    cpdef int rouse(self) except -1
    cdef Job next_job(self)
    cdef bint may_start(self, double now) noexcept
    cdef bint is_due(self, Queue queue, double now) noexcept
    cdef int fill(self, Job job, Py_ssize_t room, bint spans_lanes) except -1
    cdef void give_turn(self, Queue queue) noexcept
    cdef Queue pop_turn(self)
    cdef int check_out(self, Job job) except -1
    cdef int check_in(self, Job job) except -1
    cdef int settle(self, Job job, Entry entry, bint is_set_aside) except -1
    cdef int refill(self, Queue queue) except -1
