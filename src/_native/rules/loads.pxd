cimport cython
from libc.stdint cimport int64_t, uint32_t

from .hints cimport unlikely
from .layout cimport Layout
from .record cimport Record


# A partition's keyed records.
cdef struct Load:
    uint32_t recent  # says where there is room now
    uint32_t lasting  # goes back far enough to tell a busy partition from chance


@cython.final
cdef class Loads(Layout):
    cdef Load* loads
    cdef int64_t recent, lasting  # the sums over all partitions
    cdef int64_t keyless  # fades as `lasting` does
    cdef uint32_t level, until_fade
    cdef int cursor

    cdef void fade(self) noexcept nogil
    cdef int with_room(self, const Record* record) noexcept nogil


cdef inline void add_load(Loads self, int partition, uint32_t records) noexcept nogil:
    self.loads[partition].recent += records
    self.loads[partition].lasting += records
    self.recent += records
    self.lasting += records


cdef inline void count_record(Loads self, int partition) noexcept nogil:
    """A record with no partition yet is taken to fall evenly on all."""
    if partition >= 0:
        add_load(self, partition, 1)
    else:
        self.keyless += 1
    self.until_fade -= 1
    if unlikely(self.until_fade == 0):
        self.fade()


cdef inline bint is_above_mean(Loads self, int partition) noexcept nogil:
    return <int64_t>self.loads[partition].recent * self.partitions > self.recent


cdef inline int64_t lasting_excess(Loads self, int partition) noexcept nogil:
    """Return how many more records there would be in all, if every partition had as many as this one."""
    return <int64_t>self.loads[partition].lasting * self.partitions - self.lasting


cdef inline int64_t lasting_records(Loads self) noexcept nogil:
    return self.lasting + self.keyless
