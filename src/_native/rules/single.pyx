from .batch cimport Batch, answer_all
from .key_rule cimport KeyRule
from .record cimport Record


cdef class SingleRule(KeyRule):
    cdef int choose(self, Record* record) noexcept nogil:
        return 0

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        answer_all(batch, 0)
