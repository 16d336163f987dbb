cimport cython

from ..rules.spans cimport Span


@cython.final
cdef class Objects:
    cdef Span* spans
    cdef list owners  # one for each span
