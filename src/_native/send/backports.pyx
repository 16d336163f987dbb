"""What confluent-kafka 2.12 lacks: building and changing a Message, and closing a Producer.

There these work on its C structures, which that finished series will not change. Later releases have calls.
"""

from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport int32_t, int64_t

from confluent_kafka.cimpl import Message, Producer

from partitioners._native.librdkafka import addresses


cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject* kind, Py_ssize_t items)


cdef struct OldMessage:
    PyObject head
    PyObject* topic
    PyObject* value
    PyObject* key
    PyObject* headers
    void* raw_headers
    PyObject* error
    int32_t partition
    int64_t offset
    int32_t leader_epoch
    int64_t timestamp
    int timestamp_type
    int64_t microseconds


cdef struct OldProducer:
    PyObject head
    void* handle


ctypedef void (*Destroy)(void* handle) noexcept nogil

cdef bint is_old = not hasattr(Message, "set_error")
if is_old and <size_t>(<PyTypeObject*>Message).tp_basicsize != sizeof(OldMessage):
    raise ImportError("partitioners needs confluent-kafka 2.12 or later: pip install -U confluent-kafka")


cdef void replace(PyObject** field, value) noexcept:
    cdef PyObject* before = field[0]
    field[0] = NULL if value is None else <PyObject*>value
    Py_XINCREF(field[0])
    Py_XDECREF(before)


def _old_message(
    topic=None, int32_t partition=-1, int64_t offset=-1, key=None, value=None, *, headers=None,
    error=None, timestamp=(0, 0), double latency=-1, int32_t leader_epoch=-1,
):
    message = PyType_GenericAlloc(<PyTypeObject*>Message, 0)
    cdef OldMessage* raw = <OldMessage*><PyObject*>message
    replace(&raw.topic, topic)
    replace(&raw.key, key)
    replace(&raw.value, value)
    replace(&raw.headers, headers)
    replace(&raw.error, error)
    raw.partition, raw.offset, raw.leader_epoch = partition, offset, leader_epoch
    raw.timestamp_type, raw.timestamp = timestamp
    raw.microseconds = -1 if latency < 0 else <int64_t>(latency * 1e6)
    return message


new_message = _old_message if is_old else Message


def reset_message(message, topic):
    """Give a message this topic, and no error."""
    if not is_old:
        message.set_topic(topic)
        message.set_error(None)
    elif isinstance(message, Message):
        replace(&(<OldMessage*><PyObject*>message).topic, topic)
        replace(&(<OldMessage*><PyObject*>message).error, None)


def destroy_handle(producer):
    """Do what dropping a stock producer would. Any stock call on it would crash afterwards."""
    if not (is_old and isinstance(producer, Producer)):
        raise TypeError("expected a Producer of confluent-kafka 2.12")
    cdef Destroy destroy = <Destroy><size_t>addresses(["rd_kafka_destroy"])[0]
    cdef OldProducer* raw = <OldProducer*><PyObject*>producer
    cdef void* handle = raw.handle
    raw.handle = NULL
    if handle != NULL:
        with nogil:
            destroy(handle)
