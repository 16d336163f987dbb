from .rule cimport Record, Rule


cdef class SingleRule(Rule):
    cdef int choose(self, Record* record) noexcept nogil:
        return 0
