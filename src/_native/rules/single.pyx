from .key_rule cimport KeyRule
from .record cimport Record


cdef class SingleRule(KeyRule):
    cdef int choose(self, Record* record) noexcept nogil:
        return 0
