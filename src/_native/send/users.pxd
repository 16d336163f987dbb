cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Users:
    cdef unsigned forks_at_start
    cdef list threads  # those that are inside a call on the handle
    cdef int64_t sending  # without a GIL, the threads that are queueing a record
    cdef int64_t phase

    cpdef int refuse_after_fork(self) except -1
    cpdef int refuse_unless_open(self) except -1
    cpdef bint is_here(self) except -1
    cdef int begin_send(self) except -1
    cdef void end_send(self) noexcept
    cdef object enter(self)
    cdef int leave(self, thread) except -1
    cdef bint is_sealed(self) noexcept
