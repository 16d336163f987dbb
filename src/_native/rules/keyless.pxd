from libc.stdint cimport uint64_t

from .layout cimport Turn
from .record cimport Record
from .spinlock cimport Spinlock


cdef class Keyless:
    cdef Py_ssize_t sticky_bytes
    cdef Spinlock spinlock  # also guards the turns of the pools that it is given
    cdef Turn turn
    cdef uint64_t turns_taken
    # The last turn that was taken, and how it stood before.
    cdef Turn* last
    cdef Turn before_last

    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil
    cdef bint give_back(self, uint64_t turns_before) noexcept nogil
    cdef void move_on(self, Turn* turn, int choices) noexcept nogil


cdef class KeylessOverTopics(Keyless):
    pass
