"""The records that each partition was sent lately. The caller holds a lock."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport UINT32_MAX

from .record cimport has_leader

from partitioners._native.chance import randbits

# Recent loads are halved after this many records per partition. Otherwise a partition that fell behind
# long ago would get the whole of the next hot key.
cdef uint32_t HALF_LIFE = 1024
# Lasting loads lose one part in this many at the same time.
cdef uint32_t LASTING_PARTS = 16


@cython.final
cdef class Loads(Layout):
    def __init__(self, int partitions):
        Layout.__init__(self, partitions, [])
        self.loads = <Load*>PyMem_Calloc(partitions, sizeof(Load))
        if self.loads == NULL:
            raise MemoryError
        self.until_fade = HALF_LIFE * partitions
        self.cursor = randbits(62) % <object>partitions

    def __dealloc__(self):
        PyMem_Free(self.loads)

    cdef void fade(self) noexcept nogil:
        cdef Load* load
        self.recent = self.lasting = 0
        for partition in range(self.partitions):
            load = &self.loads[partition]
            load.recent >>= 1
            load.lasting -= load.lasting // LASTING_PARTS
            self.recent += load.recent
            self.lasting += load.lasting
        self.keyless -= self.keyless // LASTING_PARTS
        self.level >>= 1
        self.until_fade = HALF_LIFE * self.partitions

    cdef int with_room(self, const Record* record) noexcept nogil:
        """Return one of the less loaded partitions that have a leader, or -1 if none has.

        Any at or under `level` will do. A round that finds none raises it to halfway between the lowest
        load and the mean, so over time a record takes a few steps.
        """
        cdef int best = -1
        cdef uint32_t load, lowest = UINT32_MAX
        for _ in range(self.partitions):
            load = self.loads[self.cursor].recent
            if not has_leader(record, self.cursor):
                # It keeps pace on paper, or the others would all look busy, and it be flooded on its return.
                if load < self.level:
                    add_load(self, self.cursor, self.level - load)
            elif load <= self.level:
                return self.cursor
            elif load < lowest:
                best, lowest = self.cursor, load
            self.cursor = self.cursor + 1 if self.cursor + 1 < self.partitions else 0
        if best >= 0:
            self.level = max(lowest, <uint32_t>((lowest + self.recent // self.partitions) // 2))
            self.cursor = best
        return best
