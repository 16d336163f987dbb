"""The partitioner hooks of aiokafka and kafka-python."""

from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident

from .keyless cimport KeylessOverTopics
from .rule cimport Rule, place_key
from .spans cimport Span, absent, view

from .spans import UNSEEN_HEADERS, UNSEEN_VALUE

cdef object unseen_value = UNSEEN_VALUE
cdef object unseen_headers = UNSEEN_HEADERS


cdef int place(Rule rule, key, value, headers, int partitions, available) except -1:
    """`available` has the partitions with a leader, or is None where that makes no difference."""
    cdef Span leaderless = absent()
    cdef bytearray mask
    if partitions < 1:
        raise ValueError("the client knows no partition of this topic")
    if available and len(available) < partitions:
        mask = bytearray(b"\1") * partitions
        for partition in available:
            mask[partition] = 0
        _mask = view(mask, &leaderless)
    return place_key(rule, <PyObject*>key, value, headers, partitions, leaderless)


cdef class KeyHook:
    """`partitioner(key, all_partitions, available)`. It returns an id, as the lists may not be sorted."""

    cdef readonly Rule partitioner

    def __init__(self, Rule partitioner not None):
        self.partitioner = partitioner
        partitioner.keyless = KeylessOverTopics(partitioner.keyless.sticky_bytes)

    def __call__(self, key, all_partitions, available):
        return place(self.partitioner, key, unseen_value, unseen_headers, len(all_partitions), available)


cdef class RecordHook:
    """The interface of kafka-python 3. A subclass gives `partitioner(topic)`."""

    cdef dict topics
    cdef dict repeats

    def __cinit__(self):
        self.topics, self.repeats = {}, {}

    def on_new_batch(self, topic, cluster, prev_partition):
        # The client is about to ask again for the same record, which must not take a second turn.
        self.repeats[PyThread_get_thread_ident(), topic] = prev_partition

    def partition(self, topic, key, serialized_key, value, serialized_value, cluster):
        if self.repeats:
            repeat = self.repeats.pop((PyThread_get_thread_ident(), topic), None)
            if repeat is not None:
                return repeat
        return self.place_record(topic, serialized_key, serialized_value, unseen_headers, cluster)

    cpdef int place_record(self, topic, key, value, headers, cluster) except -1:
        """`cluster` is the metadata of kafka-python or of aiokafka."""
        known = self.topics.get(topic)
        if known is None:
            partitioner = self.partitioner(topic)
            known = self.topics[topic] = (partitioner, partitioner.order == "none")
        rule, may_move = <tuple>known
        try:
            # The public call copies this into a set, which costs five times what we do. Nor can a count be
            # kept: the client tells its listeners of a new one only after it has woken its senders.
            partitions = cluster._partitions[topic]
        except (AttributeError, KeyError, TypeError):
            partitions = cluster.partitions_for_topic(topic) or ()
        available = cluster.available_partitions_for_topic(topic) if may_move or not key else None
        return place(<Rule?>rule, key, value, headers, len(partitions), available)
