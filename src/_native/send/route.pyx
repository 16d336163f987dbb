"""A topic's partitioner, with what the cluster last said of the topic."""

cimport cython
from cpython.object cimport PyObject

from ..rules.rule cimport place_key
from ..rules.spans cimport view
from .tally cimport tally_key


@cython.final
cdef class Route:
    def __init__(
        self, Rule rule not None, int partitions, bytes leaderless not None, Tally tally not None,
        Ledger ledger, key_refusal,
    ):
        self.rule, self.partitions, self.key_refusal = rule, partitions, key_refusal
        self.tally, self.ledger, self.growths = tally, ledger, []
        self.leaderless_owner = view(leaderless, &self.leaderless)
        tally.cover(partitions)

    def follow(self, Route earlier not None):
        """Take an earlier route's place. A record that it is still placing must hear of a growth too."""
        self.growths = earlier.growths

    def outgrow(self):
        self.growths.append(None)

    cdef int place(self, key, value, headers) except -1:
        if self.key_refusal is not None and key is not None:
            raise self.key_refusal()
        return place_key(self.rule, <PyObject*>key, value, headers, self.partitions, self.leaderless)

    cdef void count_key(self, Span key) noexcept nogil:
        tally_key(self.tally, key)
