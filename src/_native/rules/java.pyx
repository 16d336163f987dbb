from .batch cimport Batch, place_as_java
from .hashes cimport masked_modulo, murmur2
from .key_rule cimport KeyRule
from .record cimport SPREAD, Record


cdef class JavaRule(KeyRule):
    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            return SPREAD
        return masked_modulo(murmur2(record.routed.data, record.routed.size), record.partitions)

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        place_as_java(batch, batch.partitions)
