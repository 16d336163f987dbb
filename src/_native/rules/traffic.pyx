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
        self.hits = <Hits*>PyMem_RawCalloc(FIRST_LISTED + self.listed_count, sizeof(Hits))
        if self.hits == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.hits)

    cdef void count(self, const uint32_t* marks, int count, int partitions) noexcept nogil:
        """Count records. A window ends only between two calls."""
        cdef Hits* hits = self.hits
        cdef Py_ssize_t mark
        cdef int row, counted = 0
        lock(&self.spinlock)
        if self.clock - self.window_start >= min(partitions * WINDOW_PER_PARTITION, LONGEST_WINDOW):
            for mark in range(FIRST_LISTED + self.listed_count):
                hits[mark].before, hits[mark].now = hits[mark].now, 0
            self.previous_start, self.window_start = self.window_start, self.clock
        for row in range(count):
            hits[marks[row]].now += 1
            counted += marks[row] != UNCOUNTED
        self.clock += counted
        unlock(&self.spinlock)

    def shares(self):
        # Read from a copy, because no Python code may run under the lock.
        cdef Traffic then = Traffic(self.listed)
        lock(&self.spinlock)
        then.clock, then.previous_start = self.clock, self.previous_start
        memcpy(then.hits, self.hits, (FIRST_LISTED + self.listed_count) * sizeof(Hits))
        unlock(&self.spinlock)

        cdef double records = (then.clock - then.previous_start) or 1
        shares = {}
        for position, name in enumerate(self.listed.names, FIRST_LISTED):
            shares[name] = (then.hits[position].now + then.hits[position].before) / records
        return shares
