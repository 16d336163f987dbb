from cpython.object cimport PyObject

from .fields cimport Field
from .layout cimport Layout, Pool, Turn
from .spans cimport Span
from .spinlock cimport Spinlock


# What `choose` may return in place of a partition.
cdef enum:
    SPREAD = -2  # nothing ties the record to one partition of `record.pool`
    NEEDS_FIELD = -3  # ask again with `record.field` read
    REFUSED = -4  # the strategy's `_refusal` says why


cdef struct Record:
    Span key
    Span routed
    Span field  # the strategy's second field, once `has_field`
    bint has_field
    int partitions
    PyObject* layout  # the strategy's Layout for that count, if it uses one
    Pool* pool  # NULL for all partitions
    Span leaderless  # a byte for each partition, or empty


cdef class Rule:
    cdef Field route
    cdef Field field
    cdef int pinned
    cdef bint uses_layout
    cdef bint calls_python
    cdef bint learns  # whether `choose` changes the rule's state
    cdef bint is_java  # whether a kernel can stand in for `choose`
    cdef bint serves_many_topics
    cdef bint is_plain  # whether `choose` needs only `routed` and `partitions`
    cdef Layout latest_layout
    cdef dict layouts
    cdef Py_ssize_t sticky_bytes
    cdef Spinlock spinlock
    cdef Turn turn

    cdef int choose(self, Record* record) noexcept nogil
    cdef int spread(self, Record* record, Py_ssize_t size) noexcept nogil
    cdef void move_on(self, Turn* turn, int choices) noexcept nogil
    cdef int count_in_use(self, int partitions) except -1
    cdef Layout layout_for(self, int partitions)
    cdef int place(self, object key, object value, object headers, int partitions, Span leaderless) except -1


cdef inline bint has_leader(const Record* record, int partition) noexcept nogil:
    return partition >= record.leaderless.size or not record.leaderless.data[partition]


cdef int checked_count(object partitions) except -1
