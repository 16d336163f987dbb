"""The part of a strategy that is its own: from routed bytes to a partition."""

from .batch cimport PENDING, answer_all
from .record cimport NEEDS_PYTHON, SPREAD


cdef class KeyRule:
    cdef int choose(self, Record* record) noexcept nogil:
        """Return a partition, or a step of record.pxd. Change no state before returning NEEDS_FIELD."""
        return NEEDS_PYTHON

    cdef void choose_many(self, Batch* batch) noexcept nogil:
        """Give the answers that `choose` would, or leave keys for it to place one by one."""
        answer_all(batch, PENDING)

    cdef void count_many(self, const uint32_t* marks, int count, int partitions) noexcept nogil:
        pass

    cdef int ask(self, Record* record, object value, object headers) except -1:
        """Return a partition, for a rule that has to call Python."""
        raise RuntimeError("this partitioner is not set up. Its __init__ must call that of its base class")

    cdef Needs needs(self) noexcept:
        return NOTHING


cdef class IgnoreKey(KeyRule):
    """Leaves every record to the keyless policy."""

    cdef int choose(self, Record* record) noexcept nogil:
        return SPREAD
