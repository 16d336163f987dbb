"""A topic's partitioner, with what the cluster last said of the topic."""

cimport cython
from cpython.object cimport PyObject

from ..rules.record cimport SPREAD, Record, start_record
from ..rules.rule cimport decide, place_key
from ..rules.spans cimport view
from .tally cimport tally_key


@cython.final
cdef class Route:
    def __init__(
        self, Rule rule not None, int partitions, int64_t edition, bytes leaderless not None,
        Tally tally not None, Ledger ledger not None, Passage passage not None, key_refusal,
    ):
        self.rule, self.partitions, self.edition, self.key_refusal = rule, partitions, edition, key_refusal
        self.tally, self.ledger, self.passage = tally, ledger, passage
        self.leaderless_owner = view(leaderless, &self.leaderless)
        tally.cover(partitions)

    cpdef int place(self, key, value, headers) except -1:
        if self.key_refusal is not None and key is not None:
            raise self.key_refusal()
        return place_key(self.rule, <PyObject*>key, value, headers, self.partitions, self.leaderless)

    def locate(self, key, value, headers):
        """As `place`, but return None for a record that would be spread, and take no turn."""
        if self.key_refusal is not None and key is not None:
            raise self.key_refusal()
        cdef Span span
        cdef Record record
        cdef int partitions = self.rule.count_in_use(self.partitions)
        _key, layout = view(key, &span), self.rule.layout_for(partitions)
        start_record(&record, span, partitions, <PyObject*>layout, self.leaderless)
        cdef int step = decide(self.rule, span, &record)
        cdef int partition = self.rule.resolve(span, &record, step, value, headers)
        return None if partition == SPREAD else partition

    cdef void count_key(self, Span key) noexcept nogil:
        tally_key(self.tally, key)
