"""The part of a strategy that is its own: from routed bytes to a partition."""

from .record cimport NEEDS_PYTHON, SPREAD


cdef class KeyRule:
    cdef int choose(self, Record* record) noexcept nogil:
        """Return a partition, or a step of record.pxd. Change no state before returning NEEDS_FIELD."""
        return NEEDS_PYTHON

    cdef int ask(self, Record* record, object value, object headers) except -1:
        """Return a partition, for a rule that has to call Python."""
        raise RuntimeError("this partitioner is not set up. Its __init__ must call that of its base class")

    cdef Needs needs(self) noexcept:
        return NOTHING


cdef class IgnoreKey(KeyRule):
    """Leaves every record to the keyless policy."""

    cdef int choose(self, Record* record) noexcept nogil:
        return SPREAD
