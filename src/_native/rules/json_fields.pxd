cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

from .spans cimport Span


cdef extern from "kernels/json_path.h":
    enum:
        JSON_ROOM "KP_JSON_ROOM"
    ctypedef struct Step "kp_json_step":
        const uint8_t* name
        ptrdiff_t size, index


@cython.final
cdef class JsonScanner:
    cdef object definition
    cdef list names
    cdef Step* steps
    cdef Py_ssize_t count
    cdef bint unframes

    cdef bint scan(self, Span text, uint8_t* room, Span* found) noexcept nogil
    cdef object point_at(self, object value, Span* found)
