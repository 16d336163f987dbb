cimport cython
from libc.stdint cimport int64_t, uint32_t

from .hints cimport unlikely
from .layout cimport Layout
from .record cimport Record, has_leader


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


cdef inline int home_or_room(Loads self, const Record* record, int home) noexcept nogil:
    """Return home, unless it is above the mean or has no leader, and another partition can stand in."""
    # On a level topic these comparisons are coin tosses, so the usual way has no branch on them.
    cdef int leaves = is_above_mean(self, home), room = self.cursor
    for _ in range(2):
        room += self.loads[room].recent > self.level
        room &= -<int>(room < self.partitions)
    self.cursor = room
    if unlikely((leaves & <int>(self.loads[room].recent > self.level)) | <int>(record.leaderless.size != 0)):
        room = self.with_room(record) if leaves or not has_leader(record, home) else -1
        return room if room >= 0 else home
    return home + ((room - home) & -leaves)


cdef inline int64_t lasting_excess(Loads self, int partition) noexcept nogil:
    """Return how many more records there would be in all, if every partition had as many as this one."""
    return <int64_t>self.loads[partition].lasting * self.partitions - self.lasting


cdef inline int64_t lasting_records(Loads self) noexcept nogil:
    return self.lasting + self.keyless
