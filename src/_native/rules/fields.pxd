cimport cython

from .spans cimport Span


cdef enum Kind:
    WHOLE_KEY
    PREFIX
    SKIP
    HEADER
    JSON
    CALL
    OBJECT


@cython.final
cdef class Field:
    cdef readonly str name
    cdef readonly bint in_key
    cdef readonly bint follows_key  # it lies within the key, or within the object that the key was made from
    cdef Kind kind
    cdef Py_ssize_t skipped
    cdef Span separator
    cdef object argument

    cdef Span cut(self, Span key) noexcept nogil
    cdef bint find_in_key(self, Span key, Span* found) noexcept nogil
    cdef object find(self, Span key, object value, object headers, Span* found)
    cdef object require(self, Span key, object value, object headers, Span* found)


cdef object last_header(object headers, str name)


cdef inline bint is_lacking(Span key, Span field) noexcept nogil:
    return field.data == NULL and key.data != NULL
