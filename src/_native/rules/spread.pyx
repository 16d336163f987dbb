"""`hot_key` under `spread`: finds hot keys, and sends them where the load is least."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .hashes cimport masked_modulo, murmur2
from .key_rule cimport ORDER, KeyRule, Needs
from .layout cimport Layouts
from .loads cimport Loads
from .names cimport Names
from .record cimport SPREAD, Record
from .rule cimport checked_count
from .spans cimport Span
from .spinlock cimport Spinlock, lock, unlock


cdef extern from "kernels/detector.h" nogil:
    ctypedef struct Tracked "kp_tracked":
        uint32_t start, size, recent, is_hot
        uint64_t since

    ctypedef struct Detector "kp_detector":
        Tracked* tracked
        uint32_t tracked_count
        uint8_t* bytes

    bint observe "kp_observe"(Detector*, const uint8_t* key, size_t, uint32_t hash, uint64_t clock, uint32_t)
    void end_window "kp_end_window"(Detector*, uint64_t window_start, uint32_t threshold)


cdef struct Hits:
    uint32_t now
    uint32_t before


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
cdef class Finder:
    cdef Spinlock spinlock
    cdef Names listed
    cdef Hits* hits
    cdef Py_ssize_t listed_count
    cdef Detector* detector
    cdef uint64_t clock, window_start, previous_start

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
        cdef Finder then = Finder(self.listed, self.detector != NULL)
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


cdef class SpreadRule(KeyRule):
    cdef Names listed
    cdef Finder finder

    def __cinit__(self, list listed):
        self.listed, self.layouts = Names(listed), Layouts()
        self.finder = Finder(self.listed, True)

    cdef Needs needs(self) noexcept:
        return ORDER

    def shares(self):
        return self.finder.shares()

    cdef int choose(self, Record* record) noexcept nogil:
        cdef uint32_t hash = 0
        cdef int listed = -1, partition = SPREAD, emptiest
        if record.routed.data != NULL:
            hash = murmur2(record.routed.data, record.routed.size)
            listed = self.listed.find(record.routed, hash)
            partition = masked_modulo(hash, record.partitions)
        lock(&self.finder.spinlock)
        cdef bint is_hot = self.finder.count(record.routed, hash, listed, record.partitions)
        if partition != SPREAD:
            emptiest = (<Loads>record.layout).least(record) if is_hot else -1
            partition = emptiest if emptiest >= 0 else partition
            (<Loads>record.layout).add(partition)
        unlock(&self.finder.spinlock)
        return partition
