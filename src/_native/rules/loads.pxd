cimport cython
from libc.stdint cimport uint32_t

from .layout cimport Layout
from .record cimport Record


@cython.final
cdef class Loads(Layout):
    cdef uint32_t* loads
    cdef uint32_t level, until_decay
    cdef int cursor

    cdef void add(self, int partition) noexcept nogil
    cdef int least(self, const Record* record) noexcept nogil
