"""Runs a user's own rule behind the same routing and checks as ours."""

from .key_rule cimport PYTHON, KeyRule, Needs
from .record cimport Record
from .spans cimport copy

from operator import index

from .spans import header_pairs, to_bytes


cdef class CustomRule(KeyRule):
    cdef object function
    cdef str name
    cdef bint wants_value, wants_headers

    def __cinit__(self, function, str name, *, bint wants_value, bint wants_headers):
        self.function, self.name = function, name
        self.wants_value, self.wants_headers = wants_value, wants_headers

    cdef Needs needs(self) noexcept:
        return PYTHON

    cdef int ask(self, Record* record, object value, object headers) except -1:
        answer = self.call(copy(record.routed), record.partitions, value, headers)
        if type(answer) is not int:
            if isinstance(answer, bool) or not hasattr(answer, "__index__"):
                kind = type(answer).__name__
                raise TypeError(f"the partitioner {self.name} must return an int, not {kind}")
            answer = index(answer)
        if not 0 <= answer < record.partitions:
            raise ValueError(
                f"the partitioner {self.name} returned {answer}, which is out of range: "
                f"it must return a partition from 0 to {record.partitions - 1}"
            )
        return answer

    cdef object call(self, key, partitions, value, headers):
        if not (self.wants_value or self.wants_headers):
            return self.function(key, partitions)
        parts = {}
        if self.wants_value:
            parts["value"] = to_bytes(value)
        if self.wants_headers:
            parts["headers"] = header_pairs(headers)
        return self.function(key, partitions, **parts)
