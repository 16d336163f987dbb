from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_Check, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_Check
from libc.stdint cimport uint8_t

from .hints cimport likely


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)


# Borrowed bytes. `data` is NULL where there are none at all, which is not the same as being empty.
cdef struct Span:
    const uint8_t* data
    Py_ssize_t size


cdef object view_other(object key, Span* span)
cdef Py_ssize_t size_of(object value) except -1


cdef inline Span absent() noexcept nogil:
    cdef Span span
    span.data = NULL
    span.size = 0
    return span


cdef inline bint view_in_place(PyObject* key, Span* span) noexcept:
    """Point `span` at a key's own memory, if it is of a kind that holds its bytes ready."""
    if likely(PyBytes_Check(<object>key)):
        span.data = <const uint8_t*>PyBytes_AS_STRING(<object>key)
        span.size = PyBytes_GET_SIZE(<object>key)
    elif PyUnicode_Check(<object>key) and PyUnicode_IS_COMPACT_ASCII(<object>key):
        span.data = <const uint8_t*>PyUnicode_DATA(<object>key)
        span.size = PyUnicode_GET_LENGTH(<object>key)
    elif <object>key is None:
        span[0] = absent()
    else:
        return False
    return True


cdef inline object view(object key, Span* span):
    """Point `span` at a key's bytes. It is valid for as long as the result is held."""
    if view_in_place(<PyObject*>key, span):
        return key
    return view_other(key, span)


cdef inline bytes copy(Span span):
    return None if span.data == NULL else PyBytes_FromStringAndSize(<const char*>span.data, span.size)
