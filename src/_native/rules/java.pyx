from .hashes cimport masked_modulo, murmur2
from .record cimport SPREAD, Record


cdef class JavaRule(KeyRule):
    """In a column, the kernels of kernels.h stand in for it."""

    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            return SPREAD
        return masked_modulo(murmur2(record.routed.data, record.routed.size), record.partitions)
