from cpython.object cimport PyObject

from .layout cimport Pool
from .spans cimport Span, absent


# What a step of placing a record may return in place of a partition.
cdef enum:
    SPREAD = -2  # nothing ties the record to one partition of `record.pool`
    NEEDS_ROUTE = -3  # the route lies beyond the key, or the key lacks it
    NEEDS_FIELD = -4  # `choose` must be asked again, with `record.field` read
    NEEDS_PYTHON = -5  # the key rule's `ask` has the answer
    REFUSED = -6  # the strategy's `_check_count` or `_refusal` says why


# One record on its way to a partition. Only `new_record` makes one.
cdef struct Record:
    Span key
    Span routed
    Span field  # the key rule's second field, once `has_field`
    Span leaderless  # a byte for each partition, or empty
    Pool* pool  # NULL for all partitions
    bint has_field
    PyObject* layout  # the key rule's Layout for this count, if it keeps any
    int partitions


cdef inline Record new_record(Span key, int partitions, PyObject* layout, Span leaderless) noexcept nogil:
    cdef Record record
    record.key, record.routed, record.field = key, key, absent()
    record.has_field, record.pool = False, NULL
    record.partitions, record.layout, record.leaderless = partitions, layout, leaderless
    return record


cdef inline bint has_leader(const Record* record, int partition) noexcept nogil:
    return partition >= record.leaderless.size or not record.leaderless.data[partition]
