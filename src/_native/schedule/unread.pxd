cimport cython
from libc.stdint cimport int32_t, int64_t


cdef struct Rest:
    int64_t stop, records


@cython.final
cdef class Unread:
    cdef Rest* rests
    cdef int32_t size
    cdef list finished
    cdef readonly Py_ssize_t partitions

    cdef int takes(self, int32_t partition, int64_t offset, bint is_record) except -1
