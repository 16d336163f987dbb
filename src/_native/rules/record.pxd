from cpython.object cimport PyObject
from libc.string cimport memset

from .layout cimport Pool
from .spans cimport Span


# What a step of placing a record may return in place of a partition.
cdef enum:
    SPREAD = -2  # nothing ties the record to one partition of `record.pool`
    NEEDS_ROUTE = -3  # the route lies beyond the key, or the key lacks it
    NEEDS_FIELD = -4  # `choose` must be asked again, with `record.field` read
    NEEDS_PYTHON = -5  # the key rule's `ask` has the answer
    REFUSED = -6  # the strategy's `_check_count` or `_refusal` says why
    NEEDS_SUBKEY = -7  # the key is pinned to all of `record.pool`, and the pins' `split` has the answer
    FRAMED = -8  # Schema Registry's encoding of the key hides one of the settings' names


# One record on its way to a partition. Only `start_record` fills one in.
cdef struct Record:
    Span routed  # the key, until a route has been read
    Span field  # the key rule's second field, once `has_field`
    Span leaderless  # a byte for each partition, or empty
    Pool* pool  # NULL for all partitions
    PyObject* layout  # the key rule's Layout for this count, if it keeps any
    bint has_field
    int partitions


cdef inline void start_record(
    Record* record, Span key, int partitions, PyObject* layout, Span leaderless
) noexcept nogil:
    memset(record, 0, sizeof(Record))
    record.routed, record.partitions = key, partitions
    # Left as zeros where they can be, which compilers store several at a time.
    if layout != NULL:
        record.layout = layout
    if leaderless.size:
        record.leaderless = leaderless


cdef inline bint has_leader(const Record* record, int partition) noexcept nogil:
    return partition >= record.leaderless.size or not record.leaderless.data[partition]
