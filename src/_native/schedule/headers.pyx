"""Reads a record's headers, whatever bytes their names hold.

For a name that is not UTF-8, confluent-kafka keeps a tuple with a null pointer in it, and returns that with
an exception still set. Python code cannot touch either safely.
"""

from cpython.object cimport PyObject


cdef extern from "Python.h":
    object PyObject_CallMethodNoArgs(object owner, object name)
    PyObject* PyTuple_GET_ITEM(object pair, Py_ssize_t position)


def headers_of(message):
    """Return `message.headers()`, and leave that safe to call. What is not UTF-8 becomes U+FFFD."""
    try:
        return PyObject_CallMethodNoArgs(message, "headers")
    except SystemError as error:
        return mend(message, error)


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
