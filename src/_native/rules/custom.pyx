"""Runs a user's own rule behind the same routing and checks as ours."""

from .rule cimport Rule
from .spans cimport Span, copy, view

from operator import index


cdef class CustomRule(Rule):
    def __cinit__(self):
        self.calls_python = True

    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1:
        cdef Span routed
        _key = view(key, &routed)
        if self.route is not None:
            _routed = self.route.require(routed, value, headers, &routed)
        partitions = self.count_in_use(partitions)
        answer = self._ask(copy(routed), partitions, value, headers)
        if isinstance(answer, bool) or not hasattr(answer, "__index__"):
            raise TypeError(f"the partitioner {self.name} must return an int, not {type(answer).__name__}")
        partition = index(answer)
        if not 0 <= partition < partitions:
            raise ValueError(
                f"the partitioner {self.name} returned {partition}, which is out of range: "
                f"it must return a partition from 0 to {partitions - 1}"
            )
        return partition
