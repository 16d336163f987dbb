from libc.stdint cimport int32_t, uint32_t

from .batch cimport BATCH_KEYS, Batch, place_as_java
from .hashes cimport jump, masked_modulo, murmur2
from .key_rule cimport KeyRule
from .record cimport REFUSED, SPREAD, Record


cdef inline int settled(int base, int home, int jumped) noexcept nogil:
    return jumped if jumped >= base else home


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
        return settled(self.base, masked_modulo(hash, self.base), jump(hash, record.partitions))

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        cdef int32_t[BATCH_KEYS] counts, jumped
        cdef int row, base = self.base, count = batch.keys.count
        cdef int32_t* answers = batch.answers
        if batch.partitions < base:
            KeyRule.choose_many(self, batch)
            return
        place_as_java(batch, base)
        if batch.partitions > base:
            for row in range(count):
                counts[row] = batch.partitions
            batch.kernels.jump(&batch.routed.hashes[0], &counts[0], count, &jumped[0])
            for row in range(count):
                answers[row] = settled(base, answers[row], jumped[row])
