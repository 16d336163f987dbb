cimport cython
from libc.stdint cimport int64_t

from .ledger cimport Ledger, Watch


cdef enum:
    FLIGHT_ROWS = 4096
    FLIGHT_BYTES = 2 << 20
    MOST_FLIGHTS = 16
    # librdkafka's _IN_PROGRESS, as the code of a row of which nothing was heard.
    NO_OUTCOME = -178


@cython.final
cdef class Flight:
    cdef Watch watch
    cdef set receipts_due  # the rows that are followed by a Receipt, and not by the watch
    cdef int64_t rows, size


@cython.final
cdef class Window:
    cdef list flights
    cdef readonly list failures

    cdef Flight boarding(self, Ledger ledger)


@cython.final
cdef class Receipt:
    cdef Flight flight  # None once it is void
    cdef Window window
    cdef object row, users, default_callback

    cdef int void(self) except -1


cdef inline bint has_seats(Flight flight) noexcept nogil:
    return flight.rows < FLIGHT_ROWS and flight.size < FLIGHT_BYTES
