from libc.stdint cimport uint32_t

from .batch cimport Batch
from .fields cimport Field
from .layout cimport Layouts
from .record cimport Record


# What a rule needs in order to place many records, from least to most.
cdef enum Needs:
    NOTHING  # threads may share the records, and equal keys one answer
    COUNTS  # the same, but `count_many` must hear of each record
    ORDER  # `choose` changes the rule's state
    PYTHON  # `choose` leaves its work to `ask`


cdef class KeyRule:
    cdef Field field  # what NEEDS_FIELD asks for, or None
    cdef Layouts layouts  # None unless `choose` reads `record.layout`

    cdef int choose(self, Record* record) noexcept nogil
    cdef void choose_many(self, Batch* batch) noexcept nogil
    cdef void count_many(self, const uint32_t* marks, int count, int partitions) noexcept nogil
    cdef int ask(self, Record* record, object value, object headers) except -1
    cdef Needs needs(self) noexcept


cdef class IgnoreKey(KeyRule):
    pass
