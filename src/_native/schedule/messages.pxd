from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .queues cimport Entry

ctypedef object (*Getter)(object message, PyObject* nothing)


# The C functions behind a Message's methods. A call by name costs more than all else that a record needs.
cdef struct Getters:
    Getter error, topic, partition, offset, leader_epoch, key, value, headers


cdef Getters get
cdef Entry new_entry(message, int64_t offset, double now)
