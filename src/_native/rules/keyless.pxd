from .layout cimport Turn
from .record cimport Record
from .spinlock cimport Spinlock


cdef class Keyless:
    cdef Py_ssize_t sticky_bytes
    cdef Spinlock spinlock  # also guards the turns of the pools that it is given
    cdef Turn turn

    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil
    cdef void move_on(self, Turn* turn, int choices) noexcept nogil


cdef class KeylessOverTopics(Keyless):
    pass
