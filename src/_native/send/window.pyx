"""Bounds the rows of one call that are on their way, and learns which of them fail.

Rows travel in flights. A flight takes its room until its last row is settled, so no row's size is kept.
"""

cimport cython

from .users import Phase


@cython.final
cdef class Flight:
    def __cinit__(self, Ledger ledger not None):
        self.watch, self.receipts_due = Watch(ledger, successes=False), set()


@cython.final
cdef class Window:
    def __cinit__(self):
        # `failures` has (row, error code) for each, in about the order that they happened.
        self.flights, self.failures = [], []

    def update(self):
        """Collect the failures, and return how many rows are still on their way."""
        cdef Flight flight
        cdef Py_ssize_t total = 0, pending
        for flight in self.flights.copy():
            # In this order, since a row stops being pending only once its outcome can be taken.
            pending = flight.watch.pending + len(flight.receipts_due)
            self.failures += [(row, code) for row, code, _ in flight.watch.take()]
            if not pending:
                self.flights.remove(flight)
            total += pending
        return total

    def give_up(self):
        """Follow the rows no further. Those that are on their way count as failures with no outcome."""
        cdef Flight flight
        for flight in self.flights:
            flight.watch.give_up(NO_OUTCOME)
            self.failures += [(row, code) for row, code, _ in flight.watch.take()]
            self.failures += [(row, NO_OUTCOME) for row in flight.receipts_due.copy()]
        self.flights = []

    cdef Flight boarding(self, Ledger ledger):
        """Return the flight for the next rows, or None if they have to wait."""
        if not (self.flights and has_seats(self.flights[-1])):
            if len(self.flights) == MOST_FLIGHTS:
                return None
            self.flights.append(Flight(ledger))
        return self.flights[-1]


@cython.final
@cython.no_gc_clear
cdef class Receipt:
    """The delivery callback of a row that the switch may hold, and that so cannot be watched."""

    def __cinit__(self, Window window not None, Flight flight not None, row, users, default_callback):
        self.window, self.flight, self.row = window, flight, row
        self.users, self.default_callback = users, default_callback
        flight.receipts_due.add(row)

    def __call__(self, error, message):
        if error is not None and self.flight is not None:
            self.window.failures.append((self.row, error.code()))
        self.void()
        if self.default_callback is not None:
            self.default_callback(error, message)

    def __del__(self):
        # Under `delivery.report.only.error`, being dropped with no call is all that shows a success.
        if self.flight is not None and self.users.current != Phase.CLOSED:
            self.void()

    cdef int void(self) except -1:
        if self.flight is not None:
            self.flight.receipts_due.discard(self.row)
            self.flight = None
        return 0
