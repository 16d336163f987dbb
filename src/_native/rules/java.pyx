from .hashes cimport masked_modulo, murmur2
from .rule cimport SPREAD, Record, Rule


cdef class JavaRule(Rule):
    def __cinit__(self):
        self.is_java = True

    cdef int choose(self, Record* record) noexcept nogil:
        if record.routed.data == NULL:
            return SPREAD
        return masked_modulo(murmur2(record.routed.data, record.routed.size), record.partitions)
