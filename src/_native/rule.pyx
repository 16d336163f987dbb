"""What all strategies share: reading a record, and spreading those that have no key."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX

from .spans cimport absent, size_of, view
from .spinlock cimport lock, unlock

from array import array
from operator import index
from secrets import randbits

from partitioners.errors import ConfigError

cdef enum:
    DEFAULT_STICKY_BYTES = 16384
    # About what Kafka needs to frame a record, so that empty ones move on too.
    SMALLEST_RECORD = 8


cdef inline int checked_count(object partitions) except -1:
    cdef int overflow
    if type(partitions) is not int:
        if isinstance(partitions, bool) or not hasattr(partitions, "__index__"):
            raise TypeError(f"the partition count must be an int, not {type(partitions).__name__}")
        partitions = index(partitions)
    cdef long long count = PyLong_AsLongLongAndOverflow(partitions, &overflow)
    if not 1 <= count <= INT32_MAX:
        raise ValueError(f"the partition count must be from 1 to {INT32_MAX}, not {partitions}")
    return <int>count


cdef class Rule:
    def __cinit__(self):
        self.sticky_bytes = DEFAULT_STICKY_BYTES
        # Not from `random`: workers that seed it alike would all start on one partition.
        self.turn = randbits(48)

    def _configure(self, Field route, int pinned, sticky_bytes):
        self.route = route
        self.pinned = pinned
        self.is_plain = route is None and not pinned
        if sticky_bytes is not None:
            self.sticky_bytes = sticky_bytes

    def partition(self, key, partitions, *, value=None, headers=None):
        """partition($self, key, partitions, *, value=None, headers=None)
--

Return the partition of one record, on a topic with this many partitions."""
        return self.place(key, value, headers, checked_count(partitions), absent())

    def partition_many(self, keys, partitions):
        """partition_many($self, keys, partitions)
--

Return what `partition` gives for each key, as an `array("i")`."""
        cdef int count = checked_count(partitions)
        if isinstance(keys, (str, bytes, bytearray, memoryview)):
            raise TypeError("partition_many takes many keys: put this one in a list, or call partition")
        return array("i", [self.place(key, None, None, count, absent()) for key in keys])

    def check_count(self, partitions):
        """Raise ConfigError if the settings cannot serve a topic with this many partitions."""
        self.count_in_use(checked_count(partitions))

    cdef int choose(self, Record* record) noexcept nogil:
        """The strategy's own rule."""
        return SPREAD

    cdef int spread(self, Record* record, Py_ssize_t size, Span leaderless) noexcept nogil:
        """Stay on one partition for `sticky_bytes`, then take the next one that has a leader."""
        cdef int partition = 0
        lock(&self.spinlock)
        for _ in range(record.partitions):
            partition = <int>(self.turn % <uint64_t>record.partitions)
            if partition >= leaderless.size or not leaderless.data[partition]:
                break
            self.turn += 1
            self.filled = 0
        self.filled += max(size, SMALLEST_RECORD)
        if self.filled >= self.sticky_bytes:
            self.turn += 1
            self.filled = 0
        unlock(&self.spinlock)
        return partition

    cdef int count_in_use(self, int partitions) except -1:
        if self.pinned > partitions:
            raise ConfigError(
                f"partitioner.partitions is {self.pinned}, but the topic has only {partitions}. "
                "Lower the setting, or grow the topic"
            )
        return self.pinned or partitions

    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1:
        """Place one record. `leaderless` has a byte for each partition, or is empty."""
        cdef Record record
        cdef Span whole
        _key = view(key, &whole)
        record.routed = whole
        record.partitions = Rule.count_in_use(self, partitions) if self.pinned else partitions
        if self.route is not None:
            _routed = self.route.require(whole, value, headers, &record.routed)
        cdef int partition = self.choose(&record)
        if partition == SPREAD:
            return self.spread(&record, whole.size + size_of(value), leaderless)
        return partition
