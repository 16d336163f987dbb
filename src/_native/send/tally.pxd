cimport cython
from libc.stdint cimport uint64_t


@cython.final
cdef class Tally:
    cdef uint64_t* counts
    cdef int size
    cdef dict beyond

    cdef int add(self, int partition, Py_ssize_t records) except -1
