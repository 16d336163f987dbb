"""Which keys are hot, and their share of the recent records."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.string cimport memcpy

from .rule cimport checked_count
from .spinlock cimport lock, unlock

# A key is hot from about 1/20 of a partition's even share: far enough above the promised floor of
# 1/50 that chance cannot lift a key over it, and low enough that the cold keys alone are balanced.
cdef uint32_t HOT_FRACTION = 20
cdef uint32_t MOST_HITS = 160
cdef uint32_t LEAST_HITS = 96
# A cooled key is home within two windows.
cdef uint32_t LONGEST_WINDOW = 200_000


cdef inline uint32_t window_for(uint32_t partitions) noexcept nogil:
    return min(partitions * HOT_FRACTION * MOST_HITS, LONGEST_WINDOW)


cdef inline uint32_t threshold_for(uint32_t partitions) noexcept nogil:
    return max(window_for(partitions) // (partitions * HOT_FRACTION), LEAST_HITS)


def hot_rate(partitions):
    """Return how many records of a key make it hot, and within how many records in all."""
    cdef uint32_t count = min(<uint32_t>checked_count(partitions), LONGEST_WINDOW)
    return threshold_for(count), window_for(count)


@cython.final
cdef class Traffic:
    def __cinit__(self, Names listed not None, bint detect):
        self.listed, self.listed_count = listed, len(listed.names)
        self.hits = <Hits*>PyMem_RawCalloc(self.listed_count + 1, sizeof(Hits))
        if detect:
            self.detector = <Detector*>PyMem_RawCalloc(1, sizeof(Detector))
        if self.hits == NULL or (detect and self.detector == NULL):
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.hits)
        PyMem_RawFree(self.detector)

    cdef bint count(self, Span key, uint32_t hash, int listed, int partitions) noexcept nogil:
        """Count a record, keyed or not, and return whether its key is hot. The caller holds the lock."""
        cdef Py_ssize_t position
        if self.clock - self.window_start >= window_for(partitions):
            for position in range(self.listed_count):
                self.hits[position].before = self.hits[position].now
                self.hits[position].now = 0
            if self.detector != NULL:
                end_window(self.detector, self.window_start, threshold_for(partitions))
            self.previous_start, self.window_start = self.window_start, self.clock
        self.clock += 1
        if listed >= 0:
            self.hits[listed].now += 1
            return True
        if self.detector == NULL or key.data == NULL:
            return False
        return observe(self.detector, key.data, key.size, hash, self.clock, threshold_for(partitions))

    def shares(self):
        cdef Tracked key
        # Read from a copy, because no Python code may run under the lock.
        cdef Traffic then = Traffic(self.listed, self.detector != NULL)
        lock(&self.spinlock)
        then.clock, then.previous_start = self.clock, self.previous_start
        memcpy(then.hits, self.hits, self.listed_count * sizeof(Hits))
        if self.detector != NULL:
            then.detector[0] = self.detector[0]
        unlock(&self.spinlock)

        cdef double records = (then.clock - then.previous_start) or 1
        shares = {}
        for position, name in enumerate(self.listed.names):
            shares[name] = (then.hits[position].now + then.hits[position].before) / records
        for position in range(then.detector.tracked_count if then.detector != NULL else 0):
            key = then.detector.tracked[position]
            if key.is_hot:
                name = (<char*>then.detector.bytes)[key.start:key.start + key.size]
                shares[name] = key.recent / <double>(then.clock - key.since)
        return shares
