from .fields cimport Field
from .layout cimport Layouts
from .record cimport Record


# What a rule needs in order to place many records.
cdef enum Needs:
    NOTHING  # threads may share the records
    ORDER  # `choose` changes the rule's state
    PYTHON  # `choose` leaves its work to `ask`


cdef class KeyRule:
    cdef Field field  # what NEEDS_FIELD asks for, or None
    cdef Layouts layouts  # None unless `choose` reads `record.layout`

    cdef int choose(self, Record* record) noexcept nogil
    cdef int ask(self, Record* record, object value, object headers) except -1
    cdef Needs needs(self) noexcept
