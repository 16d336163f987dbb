from libc.stdint cimport uint64_t

from .batch cimport Batch
from .guide cimport Guide
from .layout cimport Outlook, Turn
from .record cimport Record
from .spinlock cimport Spinlock


cdef class Keyless:
    cdef Py_ssize_t sticky_bytes
    cdef Spinlock spinlock  # also guards the guide, and the turns and outlooks of the pools it is given
    cdef Turn turn
    cdef uint64_t turns_taken
    # The last turn that was taken, and how it stood before.
    cdef Turn* last
    cdef Turn before_last
    cdef Guide guide  # or None
    cdef uint64_t edition  # rises whenever the guide has news
    cdef Outlook outlook

    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil
    cdef void spread_many(self, Batch* batch) noexcept nogil
    cdef bint give_back(self, uint64_t turns_before) noexcept nogil
    cdef void follow(self, Guide guide) noexcept
    cdef int seek(self, Record* record, Turn* turn, int choices) noexcept nogil
    cdef void consult_guide(self, Record* record, Turn* turn, int choices) noexcept nogil
    cdef void move_on(self, Turn* turn, int choices) noexcept nogil


cdef class KeylessOverTopics(Keyless):
    pass
