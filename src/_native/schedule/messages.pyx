"""Reads confluent-kafka's messages, whatever bytes their headers' names hold.

For a name that is not UTF-8, confluent-kafka keeps a tuple with a null pointer in it, and returns that with
an exception still set. Python code cannot touch either safely.
"""

from cpython.bytes cimport PyBytes_GET_SIZE
from cpython.exc cimport PyErr_Occurred
from cpython.ref cimport Py_XDECREF

from confluent_kafka.cimpl import Message


cdef extern from "Python.h":
    ctypedef struct PyMethodDef:
        void* ml_meth
        int ml_flags

    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method

    const int METH_NOARGS
    PyObject* PyTuple_GET_ITEM(object pair, Py_ssize_t position)

ctypedef PyObject* (*RawGetter)(object message, PyObject* nothing) noexcept


cdef Getter getter(str name) except NULL:
    method = getattr(Message, name)
    if type(method) is not type(list.copy) or (<PyMethodDescrObject*>method).d_method.ml_flags != METH_NOARGS:
        raise ImportError(f"confluent-kafka's Message.{name} is not the plain C method that it should be")
    return <Getter>(<PyMethodDescrObject*>method).d_method.ml_meth


get = Getters(
    getter("error"), getter("topic"), getter("partition"), getter("offset"), getter("leader_epoch"),
    getter("key"), getter("value"), getter("headers"),
)


def headers_of(message):
    """Return `message.headers()`, and leave that safe to call. What is not UTF-8 becomes U+FFFD."""
    if not isinstance(message, Message):
        raise TypeError(f"expected a Message, not {type(message).__name__}")
    return read_headers(message)


def size_of(message):
    return new_entry(message, 0, 0).size


cdef Entry new_entry(message, int64_t offset, double now):
    if type(message) is not Message and not isinstance(message, Message):
        raise TypeError(f"expected a Message, not {type(message).__name__}")
    cdef Entry entry = Entry.__new__(Entry)
    entry.message, entry.offset, entry.arrived_at = message, offset, now
    entry.key, entry.value = get.key(message, NULL), get.value(message, NULL)
    entry.size = length(entry.key) + length(entry.value)
    headers = read_headers(message)
    if headers is not None:
        entry.headers = tuple(headers)
        for name, value in <tuple>entry.headers:
            entry.size += len(name) + length(value)
    return entry


cdef inline Py_ssize_t length(data) noexcept:
    return PyBytes_GET_SIZE(data) if type(data) is bytes else 0


cdef read_headers(message):
    cdef PyObject* found = (<RawGetter>get.headers)(message, NULL)
    try:
        raise_if_set(found)
        return <object>found
    except (UnicodeDecodeError, SystemError) as error:  # the latter where there are several
        return mend(message, error)
    finally:
        Py_XDECREF(found)


cdef inline int raise_if_set(PyObject* found) except -1:
    return -1 if found != <PyObject*>None and PyErr_Occurred() != NULL else 0


cdef list mend(message, error):
    cause = error
    while cause is not None and not isinstance(cause, UnicodeDecodeError):
        cause = cause.__cause__
    if cause is None:
        raise error
    # The exception has the bytes of the first such name, and nothing has those of the others.
    lost_name = cause.object.decode(errors="replace")
    cdef list mended = []
    for pair in message.headers():
        if PyTuple_GET_ITEM(pair, 0) == NULL:
            pair, lost_name = (lost_name, <object>PyTuple_GET_ITEM(pair, 1)), "\ufffd"
        mended.append(pair)
    message.set_headers(mended)
    return mended
