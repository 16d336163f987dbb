from libc.stdint cimport uint32_t

from .hashes cimport jump, masked_modulo, murmur2
from .key_rule cimport KeyRule
from .record cimport REFUSED, SPREAD, Record


cdef class StableRule(KeyRule):
    cdef int base

    def __cinit__(self, int base):
        self.base = base

    cdef int choose(self, Record* record) noexcept nogil:
        if record.partitions < self.base:
            return REFUSED
        if record.routed.data == NULL:
            return SPREAD
        cdef uint32_t hash = murmur2(record.routed.data, record.routed.size)
        cdef int jumped = jump(hash, record.partitions)
        return jumped if jumped >= self.base else masked_modulo(hash, self.base)
