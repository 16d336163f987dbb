from cpython.object cimport PyObject

from .fields cimport Field
from .frames cimport FRAME_SIZE, FrameCheck, may_be_framed
from .hints cimport likely, unlikely
from .key_rule cimport KeyRule
from .keyless cimport Keyless
from .layout cimport Layout
from .record cimport FRAMED, NEEDS_FIELD, NEEDS_ROUTE, Record, start_record
from .spans cimport Span, view_in_place


cdef class Rule:
    cdef Field route  # None for the whole key
    cdef KeyRule key_rule
    cdef Keyless keyless
    cdef FrameCheck frames  # None unless names are compared with a part of the key
    cdef int pinned  # 0 for all of the topic's partitions

    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1
    cdef int place_other(self, key, value, headers, int partitions, Span leaderless) except -1
    cdef int finish(self, Span key, Record* record, int step, object value, object headers) except -1
    cdef int resolve(self, Span key, Record* record, int step, object value, object headers) except -9
    cdef int count_in_use(self, int partitions) except -1
    cdef Layout layout_for(self, int partitions)


cdef int checked_count(object partitions) except -1


cdef inline int decide(Rule rule, Span key, Record* record) noexcept nogil:
    """The way from a key to its partition, as far as it goes without Python and without taking a turn.

    Return a partition, or the step of record.pxd that it stopped at.
    """
    if unlikely(rule.frames is not None) and may_be_framed(key) and rule.frames.hides_name(key, FRAME_SIZE):
        return FRAMED
    if unlikely(rule.route is not None) and not rule.route.find_in_key(key, &record.routed):
        return NEEDS_ROUTE
    return decide_routed(rule, key, record)


cdef inline int decide_routed(Rule rule, Span key, Record* record) noexcept nogil:
    cdef int partition = rule.key_rule.choose(record)
    if unlikely(partition == NEEDS_FIELD) and rule.key_rule.field.find_in_key(key, &record.field):
        record.has_field = True
        partition = rule.key_rule.choose(record)
    return partition


cdef inline int place_over(
    Rule rule, Span key, object value, object headers, int partitions, PyObject* layout, Span leaderless
) except -1:
    cdef Record record
    if unlikely(rule.frames is not None) and headers is not None:
        rule.frames.check_by_header(key, headers)
    start_record(&record, key, partitions, layout, leaderless)
    cdef int partition = decide(rule, key, &record)
    return partition if likely(partition >= 0) else rule.finish(key, &record, partition, value, headers)


cdef inline int place_span(Rule rule, Span key, value, headers, int partitions, Span leaderless) except -1:
    if unlikely(rule.pinned):
        partitions = rule.count_in_use(partitions)
    if likely(rule.key_rule.layouts is None):
        return place_over(rule, key, value, headers, partitions, NULL, leaderless)
    # Held here, since another thread may drop it from the cache.
    layout = rule.key_rule.layouts.get(partitions, rule)
    return place_over(rule, key, value, headers, partitions, <PyObject*>layout, leaderless)


cdef inline int place_key(
    Rule rule, PyObject* key, value, headers, int partitions, Span leaderless
) except -1:
    """The body of `Rule.place`, for callers that cannot afford a call. They hold the key."""
    cdef Span span
    if likely(view_in_place(key, &span)):
        return place_span(rule, span, value, headers, partitions, leaderless)
    return rule.place_other(<object>key, value, headers, partitions, leaderless)
