cimport cython

from ..rules.spans cimport Span
from .ledger cimport Ledger
from .link cimport Link


@cython.final
cdef class Outlet:
    cdef readonly Link link
    cdef object wrapper
    cdef bint goes_direct  # whether a record with no callback of its own needs no report of success
    cdef bint has_default_callback
    cdef object report_in_turn  # if the plug-in keeps failures for the default callback

    cdef int queue(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1
    cdef int queue_stock(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1
    cdef bint queue_plain(self, Ledger ledger, value, key, partition, timestamp, headers) except -1


cdef bint read_data(data, Span* span) noexcept
