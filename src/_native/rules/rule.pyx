"""What all strategies share: reading a record, and spreading those that have no key."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX, uint64_t

from .hashes cimport scramble
from .layout cimport member
from .spans cimport absent, copy, size_of, view
from .spinlock cimport lock, unlock

from operator import index
from secrets import randbits

from partitioners.errors import ConfigError

cdef enum:
    DEFAULT_STICKY_BYTES = 16384
    # About what Kafka needs to frame a record, so that empty ones move on too.
    SMALLEST_RECORD = 8
    MOST_LAYOUTS = 8


cdef int checked_count(object partitions) except -1:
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
        self.turn.number = randbits(48)
        self.layouts = {}

    def _configure(self, Field route, int pinned, sticky_bytes):
        self.route = route
        self.pinned = pinned
        self.is_plain = route is None and not pinned and not self.uses_layout
        if sticky_bytes is not None:
            self.sticky_bytes = sticky_bytes

    def partition(self, key, partitions, *, value=None, headers=None):
        """partition($self, key, partitions, *, value=None, headers=None)
--

Return the partition of one record, on a topic with this many partitions."""
        return self.place(key, value, headers, checked_count(partitions), absent())

    def check_count(self, partitions):
        """Raise ConfigError if the settings cannot serve a topic with this many partitions."""
        cdef int count = self.count_in_use(checked_count(partitions))
        if self.uses_layout:
            self.layout_for(count)
        self._check_count(count)

    def _check_count(self, partitions):
        pass

    cdef int choose(self, Record* record) noexcept nogil:
        """The strategy's own rule."""
        return SPREAD

    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil:
        """Stay on one partition for `sticky_bytes`, then take the next one that has a leader."""
        cdef Pool* pool = record.pool
        cdef Turn* turn = &self.turn if pool == NULL else &pool.turn
        cdef int partition = 0, choices = record.partitions if pool == NULL else pool.size
        lock(&self.spinlock)
        for _ in range(2 * choices):  # the rest of this round, and a whole one
            partition = <int>(turn.number % <uint64_t>choices)
            if pool != NULL:
                partition = member(pool, partition)
            if has_leader(record, partition):
                break
            Rule.move_on(self, turn, choices)
        turn.filled += max(size, SMALLEST_RECORD)
        if turn.filled >= self.sticky_bytes:
            Rule.move_on(self, turn, choices)
        unlock(&self.spinlock)
        return partition

    cdef void move_on(self, Turn* turn, int choices) noexcept nogil:
        turn.number += 1
        turn.filled = 0
        if self.serves_many_topics:
            # Topics that took turns in a fixed round would each get only some of the partitions.
            turn.taken_this_round += 1
            if turn.taken_this_round >= choices:
                turn.number, turn.taken_this_round = scramble(turn.number) >> 1, 0

    cdef int count_in_use(self, int partitions) except -1:
        if self.pinned > partitions:
            raise ConfigError(
                f"partitioner.partitions is {self.pinned}, but the topic has only {partitions}. "
                "Lower the setting, or grow the topic"
            )
        return self.pinned or partitions

    cdef Layout layout_for(self, int partitions):
        cdef Layout layout
        with cython.critical_section(self):
            layout = self.latest_layout
        if layout is not None and layout.partitions == partitions:
            return layout
        layout = self.layouts.get(partitions)
        if layout is None:
            layout = self._lay_out(partitions)
            if len(self.layouts) >= MOST_LAYOUTS:
                self.layouts.clear()
            # Threads that built it at the same time must end up sharing one, as it holds state.
            layout = self.layouts.setdefault(partitions, layout)
        with cython.critical_section(self):
            self.latest_layout = layout
        return layout

    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1:
        cdef Record record
        _key = view(key, &record.key)
        record.routed, record.field, record.has_field = record.key, absent(), False
        record.pool, record.leaderless = NULL, leaderless
        record.partitions = Rule.count_in_use(self, partitions) if self.pinned else partitions
        if self.uses_layout:
            layout = self.layout_for(record.partitions)
            record.layout = <PyObject*>layout
        if self.route is not None:
            _routed = self.route.require(record.key, value, headers, &record.routed)
        cdef int partition = self.choose(&record)
        if partition == NEEDS_FIELD:
            _field = self.field.require(record.key, value, headers, &record.field)
            record.has_field = True
            partition = self.choose(&record)
        if partition == SPREAD:
            return self.spread(&record, record.key.size + size_of(value))
        if partition == REFUSED:
            self._check_count(record.partitions)
            raise self._refusal(copy(record.field))
        return partition
