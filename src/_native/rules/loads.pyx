"""The recent records on each partition. The caller holds a lock."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport UINT32_MAX

from .record cimport has_leader

from secrets import randbelow

# Loads are halved after this many records per partition. Otherwise a partition that fell behind
# long ago would get the whole of the next hot key.
cdef uint32_t HALF_LIFE = 1024


@cython.final
cdef class Loads(Layout):
    def __init__(self, int partitions):
        Layout.__init__(self, partitions, [])
        self.loads = <uint32_t*>PyMem_Calloc(partitions, sizeof(uint32_t))
        if self.loads == NULL:
            raise MemoryError
        self.until_decay = HALF_LIFE * partitions
        self.cursor = randbelow(partitions)

    def __dealloc__(self):
        PyMem_Free(self.loads)

    cdef void add(self, int partition) noexcept nogil:
        self.loads[partition] += 1
        self.until_decay -= 1
        if self.until_decay == 0:
            for partition in range(self.partitions):
                self.loads[partition] >>= 1
            self.level >>= 1
            self.until_decay = HALF_LIFE * self.partitions

    cdef int least(self, const Record* record) noexcept nogil:
        """Return a least loaded partition that has a leader, or -1 if none has.

        No load is under `level`. A full round raises it, so over time a record takes a few steps.
        """
        cdef int best = -1
        cdef uint32_t lowest = UINT32_MAX
        for _ in range(self.partitions):
            self.cursor = self.cursor + 1 if self.cursor + 1 < self.partitions else 0
            if self.loads[self.cursor] < lowest and has_leader(record, self.cursor):
                best, lowest = self.cursor, self.loads[self.cursor]
                if lowest <= self.level:
                    return best
        if best >= 0:
            self.level, self.cursor = lowest, best
        return best
