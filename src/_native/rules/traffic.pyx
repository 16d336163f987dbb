"""The listed keys' shares of the recent records."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.string cimport memcpy

from .spinlock cimport lock, unlock

# A share is taken over this window of records and the one before.
cdef uint64_t WINDOW_PER_PARTITION = 3200
cdef uint64_t LONGEST_WINDOW = 200_000


@cython.final
cdef class Traffic:
    def __cinit__(self, Names listed not None):
        self.listed, self.listed_count = listed, len(listed.names)
        self.hits = <Hits*>PyMem_RawCalloc(self.listed_count + 1, sizeof(Hits))
        if self.hits == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.hits)

    cdef void count(self, int listed, int partitions) noexcept nogil:
        """Count a record. `listed` is its key's position, or -1. The caller holds the lock."""
        cdef Py_ssize_t position
        if self.clock - self.window_start >= min(partitions * WINDOW_PER_PARTITION, LONGEST_WINDOW):
            for position in range(self.listed_count):
                self.hits[position].before = self.hits[position].now
                self.hits[position].now = 0
            self.previous_start, self.window_start = self.window_start, self.clock
        self.clock += 1
        if listed >= 0:
            self.hits[listed].now += 1

    def shares(self):
        # Read from a copy, because no Python code may run under the lock.
        cdef Traffic then = Traffic(self.listed)
        lock(&self.spinlock)
        then.clock, then.previous_start = self.clock, self.previous_start
        memcpy(then.hits, self.hits, self.listed_count * sizeof(Hits))
        unlock(&self.spinlock)

        cdef double records = (then.clock - then.previous_start) or 1
        shares = {}
        for position, name in enumerate(self.listed.names):
            shares[name] = (then.hits[position].now + then.hits[position].before) / records
        return shares
