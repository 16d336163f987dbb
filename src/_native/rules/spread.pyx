"""`hot_key` under `spread`: relieves busy partitions of their heaviest keys, and of as few as will do."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .batch cimport Batch, key_at, place_as_java
from .hashes cimport masked_modulo, murmur2
from .hints cimport unlikely
from .key_rule cimport ORDER, KeyRule, Needs
from .layout cimport Layouts
from .loads cimport Loads, count_record, home_or_room, is_above_mean, lasting_excess, lasting_records
from .names cimport Names
from .record cimport SPREAD, Record, start_record
from .rule cimport checked_count
from .spans cimport Span, absent
from .spinlock cimport Spinlock, lock, unlock


cdef extern from "kernels/detector.h" nogil:
    ctypedef uint32_t Tally "kp_tally"
    const uint32_t HAS_LEFT "KP_MARK"
    const uint32_t ONE "KP_ONE"
    const uint32_t FADE "KP_FADE"

    ctypedef struct Tracked "kp_tracked":
        uint32_t start, size, recent, is_hot
        uint64_t since

    ctypedef struct Sighting "kp_sighting":
        Tally* tally
        bint is_hot

    ctypedef struct Detector "kp_detector":
        Tracked* tracked
        uint32_t tracked_count
        uint8_t* bytes

    Sighting observe "kp_observe"(Detector*, const uint8_t*, size_t, uint32_t hash, uint64_t clock, uint32_t)
    void end_window "kp_end_window"(Detector*, uint64_t window_start, uint32_t threshold)


cdef struct Hits:
    uint32_t now
    uint32_t before


cdef enum:
    # A key is hot from about 1/20 of a partition's even share.
    HOT_FRACTION = 20
    MOST_HITS = 160
    LEAST_HITS = 96
    # A key stops being hot within two windows of cooling.
    LONGEST_WINDOW = 200_000

# How far above the mean a partition may be before even its lightest repeating keys leave it.
cdef double TOLERANCE = 0.04

cdef enum:
    # Keys not seen before leave only while fewer than one key in this many has left,
    KEYS_PER_LEAVER = 25
    # and only a home that is this many records beyond the tolerance.
    NEW_KEY_MARGIN = 2


cdef inline uint32_t window_for(uint32_t partitions) noexcept nogil:
    return min(partitions * HOT_FRACTION * MOST_HITS, <uint32_t>LONGEST_WINDOW)


cdef inline uint32_t threshold_for(uint32_t partitions) noexcept nogil:
    return max(window_for(partitions) // (partitions * HOT_FRACTION), <uint32_t>LEAST_HITS)


def hot_rate(partitions):
    """Return how many records of a key make it hot, and within how many records in all."""
    cdef uint32_t count = min(checked_count(partitions), <int>LONGEST_WINDOW)
    return threshold_for(count), window_for(count)


@cython.final
cdef class SpreadRule(KeyRule):
    cdef Spinlock spinlock
    cdef Detector* detector
    cdef Names listed
    cdef Hits* hits  # of each listed key
    cdef Py_ssize_t listed_count
    cdef uint64_t clock, window_start, previous_start
    cdef int partitions  # the count that the next two were worked out for
    cdef uint32_t window, threshold
    # These fade as the tallies do.
    cdef uint64_t earlier_records, new_keys, leavers

    def __cinit__(self, list listed not None):
        self.listed, self.listed_count, self.layouts = Names(listed), len(listed), Layouts()
        self.hits = <Hits*>PyMem_RawCalloc(self.listed_count + 1, sizeof(Hits))
        self.detector = <Detector*>PyMem_RawCalloc(1, sizeof(Detector))
        if self.hits == NULL or self.detector == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.hits)
        PyMem_RawFree(self.detector)

    cdef Needs needs(self) noexcept:
        return ORDER

    cdef int choose(self, Record* record) noexcept nogil:
        cdef uint32_t hash = 0
        cdef int partition = SPREAD
        if record.routed.data != NULL:
            hash = murmur2(record.routed.data, record.routed.size)
            partition = masked_modulo(hash, record.partitions)
        lock(&self.spinlock)
        partition = self.place(record, hash, partition)
        unlock(&self.spinlock)
        return partition

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef Record record
        cdef int row
        start_record(&record, absent(), batch.partitions, batch.layout, absent())
        place_as_java(batch, batch.partitions)
        lock(&self.spinlock)
        for row in range(batch.keys.count):
            record.routed = key_at(&batch.routed.keys, row)
            batch.answers[row] = self.place(&record, batch.routed.hashes[row], batch.answers[row])
        unlock(&self.spinlock)

    cdef inline int place(self, const Record* record, uint32_t hash, int partition) noexcept nogil:
        """`partition` is the key's home, or SPREAD if there is no key. The caller holds the lock."""
        cdef Sighting key
        if unlikely(record.partitions != self.partitions):
            self.partitions = record.partitions
            self.window, self.threshold = window_for(self.partitions), threshold_for(self.partitions)
        if unlikely(self.clock - self.window_start >= self.window):
            self.start_window()
        self.clock += 1
        if partition != SPREAD:
            key = self.count_key(record.routed, hash)
            if key.is_hot or self.may_leave(record, partition, key.tally):
                partition = home_or_room(<Loads>record.layout, record, partition)
        count_record(<Loads>record.layout, partition)
        return partition

    cdef inline Sighting count_key(self, Span key, uint32_t hash) noexcept nogil:
        cdef int listed = self.listed.find(key, hash) if self.listed_count else -1
        if listed >= 0:
            self.hits[listed].now += 1
            return Sighting(NULL, True)
        return observe(self.detector, key.data, key.size, hash, self.clock, self.threshold)

    cdef inline bint may_leave(self, const Record* record, int home, Tally* key) noexcept nogil:
        """Decide for a key that is not hot. The lighter it is, the busier home has to be."""
        cdef Tally tally = key[0] if key != NULL else 0
        cdef int64_t excess = lasting_excess(<Loads>record.layout, home)
        # A key that has left before goes first, since that splits no further key.
        if tally & HAS_LEFT:
            return excess > 0

        cdef double tolerance = TOLERANCE * lasting_records(<Loads>record.layout)
        if tally >= 2 * ONE:
            if not self.outweighs(tally // ONE - 1, record.partitions, excess, tolerance):
                return False
        else:
            self.new_keys += 1
            # Where no key repeats, none has left, and so all stay as in `java`.
            if excess - NEW_KEY_MARGIN * record.partitions <= tolerance or self.leavers == 0:
                return False
            if self.leavers * KEYS_PER_LEAVER >= self.new_keys:
                return False
        if not is_above_mean(<Loads>record.layout, home):
            return False
        self.leavers += 1
        if key != NULL:
            key[0] |= HAS_LEFT
        return True

    cdef inline bint outweighs(
        self, uint32_t hits, int partitions, int64_t excess, double tolerance
    ) noexcept nogil:
        """Say whether excess > tolerance / (1 + weight ** 2), where a key that is just hot weighs 1."""
        # The weight is part / whole, multiplied out to save a division.
        cdef double part = hits * <double>(partitions * HOT_FRACTION)
        cdef double whole = <int64_t>(self.earlier_records + self.clock - self.window_start)
        return excess * (whole * whole + part * part) > tolerance * whole * whole

    cdef void start_window(self) noexcept nogil:
        for position in range(self.listed_count):
            self.hits[position] = Hits(0, self.hits[position].now)
        end_window(self.detector, self.window_start, self.threshold)
        self.earlier_records = (self.earlier_records + self.clock - self.window_start) // FADE
        self.new_keys, self.leavers = self.new_keys // FADE, self.leavers // FADE
        self.previous_start, self.window_start = self.window_start, self.clock

    def shares(self):
        cdef Tracked key
        # Read from a copy, because no Python code may run under the lock.
        cdef SpreadRule then = SpreadRule(list(self.listed.names))
        lock(&self.spinlock)
        then.clock, then.previous_start = self.clock, self.previous_start
        memcpy(then.hits, self.hits, self.listed_count * sizeof(Hits))
        then.detector[0] = self.detector[0]
        unlock(&self.spinlock)

        cdef double records = (then.clock - then.previous_start) or 1
        shares = {}
        for position, name in enumerate(self.listed.names):
            shares[name] = (then.hits[position].now + then.hits[position].before) / records
        for position in range(then.detector.tracked_count):
            key = then.detector.tracked[position]
            if key.is_hot:
                name = (<char*>then.detector.bytes)[key.start:key.start + key.size]
                shares[name] = key.recent / <double>(then.clock - key.since)
        return shares
