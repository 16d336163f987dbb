cimport cython

from .link cimport Link
from .users cimport Users


@cython.final
cdef class Events:
    cdef Users users
    cdef Link link
    cdef readonly object failed
    cdef object default_callback

    cpdef object serve(self, call, producer, timeout)
    cdef object poll(self, producer, timeout)
    cpdef Py_ssize_t report_failures(self) except -1
    cdef int collect_failures(self) except -1
    cdef bint has_failures(self) noexcept
    cdef bint is_quiet(self) except -1
