cimport cython

from .fields cimport Field
from .names cimport Names
from .spans cimport Span

cdef enum:
    FRAME_SIZE = 5  # a zero byte, and a schema's id
    LONG_SIZE = 8


@cython.final
cdef class FrameCheck:
    cdef Field field
    cdef Names names
    cdef str complaint
    cdef FrameCheck next

    cdef bint hides_name(self, Span key, Py_ssize_t start) noexcept nogil
    cdef bint spells_name(self, Span payload) noexcept nogil
    cdef bint gives_name(self, Span payload, Py_ssize_t start, Py_ssize_t size) noexcept nogil
    cdef bint is_name(self, Span text) noexcept nogil
    cdef int check(self, Span key, Py_ssize_t start) except -1
    cdef int check_by_header(self, Span key, object headers) except -1


cdef inline bint may_be_framed(Span key) noexcept nogil:
    """Any 8 bytes may be a big-endian number, so those never count."""
    return key.size > FRAME_SIZE and key.data[0] == 0 and key.data[1] == 0 and key.size != LONG_SIZE
