"""A whole strategy: a route to the bytes that count, a key rule, and a policy for keyless records."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX

from .guide cimport Guide
from .pins cimport PinRule
from .record cimport NEEDS_PYTHON, NEEDS_SUBKEY, SPREAD
from .spans cimport absent, copy, size_of, view, view_other

from operator import index

from partitioners.errors import ConfigError

cdef KeyRule NOT_SET_UP = KeyRule()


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


def steer(Rule rule not None, Guide guide not None):
    """From their next change of partition, the rule's keyless records heed this guide."""
    rule.keyless.follow(guide)


cdef class Rule:
    def __cinit__(self):
        self.key_rule = NOT_SET_UP

    def __init__(
        self, KeyRule key_rule not None, Keyless keyless not None, *, Field route=None, int pinned=0,
        FrameCheck frames=None,
    ):
        # Threads read the parts without the GIL, and so without holding them.
        if self.key_rule is not NOT_SET_UP:
            raise RuntimeError("a partitioner is set up only once. Create another")
        self.frames = frames
        self.keyless, self.route, self.pinned, self.key_rule = keyless, route, pinned, key_rule

    def partition(self, key, partitions, *, value=None, headers=None):
        """partition($self, key, partitions, *, value=None, headers=None)
--

Return the partition of one record, on a topic with this many partitions."""
        return self.place(key, value, headers, checked_count(partitions), absent())

    def check_count(self, partitions):
        """Raise ConfigError if the settings cannot serve a topic with this many partitions."""
        cdef int count = self.count_in_use(checked_count(partitions))
        self.layout_for(count)
        self._check_count(count)

    def _place_routed(self, bytes routed not None, partitions, bint is_also_field):
        cdef int count = self.count_in_use(checked_count(partitions))
        cdef Layout layout = self.layout_for(count)
        cdef Record record
        cdef Span span
        view(routed, &span)
        start_record(&record, span, count, <PyObject*>layout, absent())
        if is_also_field:
            record.field, record.has_field = span, True
        # With no route, the routed bytes are the whole key, and so have any field that lies within it.
        cdef int step = decide(self, span, &record) if self.route is None else self.key_rule.choose(&record)
        if step == NEEDS_PYTHON:
            return self.key_rule.ask(&record, None, None)
        return step if step >= 0 else None

    def _check_count(self, partitions):
        pass

    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1:
        return place_key(self, <PyObject*>key, value, headers, partitions, leaderless)

    cdef int place_other(self, key, value, headers, int partitions, Span leaderless) except -1:
        """Place a key whose bytes have to be made first."""
        cdef Span span
        _key = view_other(key, &span)
        return place_span(self, span, value, headers, partitions, leaderless)

    cdef int finish(self, Span key, Record* record, int step, object value, object headers) except -1:
        """Give `decide` what it stopped for, until the record has a partition."""
        step = self.resolve(key, record, step, value, headers)
        return self.keyless.spread(record, key.size + size_of(value)) if step == SPREAD else step

    cdef int resolve(self, Span key, Record* record, int step, object value, object headers) except -9:
        """As `finish`, but return SPREAD in place of taking a turn."""
        if step == FRAMED:
            self.frames.check(key, FRAME_SIZE)
        if step == NEEDS_ROUTE:
            _routed = self.route.require(key, value, headers, &record.routed)
            step = decide_routed(self, key, record)
        if step == NEEDS_FIELD:
            _field = self.key_rule.field.require(key, value, headers, &record.field)
            record.has_field = True
            step = decide_routed(self, key, record)
        if step >= 0 or step == SPREAD:
            return step
        if step == NEEDS_PYTHON:
            return self.key_rule.ask(record, value, headers)
        if step == NEEDS_SUBKEY:
            return (<PinRule>self.key_rule).split(key, record, value, headers)
        self._check_count(record.partitions)
        raise self._refusal(copy(record.field))

    cdef int count_in_use(self, int partitions) except -1:
        if self.pinned > partitions:
            raise ConfigError(
                f"partitioner.partitions is {self.pinned}, but the topic has only {partitions}. "
                "Lower the setting, or grow the topic"
            )
        return self.pinned or partitions

    cdef Layout layout_for(self, int partitions):
        return None if self.key_rule.layouts is None else self.key_rule.layouts.get(partitions, self)
