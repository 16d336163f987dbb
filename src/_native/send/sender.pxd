cimport cython

from .events cimport Events
from .ledger cimport Ledger
from .outlet cimport Outlet
from .route cimport Route
from .tally cimport Tally
from .users cimport Users


@cython.final
cdef class Sender:
    cdef readonly Users users
    cdef readonly Outlet outlet
    cdef Events events
    cdef object watcher
    cdef dict routes
    cdef dict tallies
    cdef object switch
    cdef object places  # says whether we place a topic, or None if we place all
    cdef bint never_waits

    cdef bint leaves_alone(self, topic) except -1
    cdef Route route(self, topic)
    cdef int send(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1
    cdef int divert(
        self, producer, Route route, int placed, explicit, topic, value, key, callback, timestamp, headers
    ) except -1
    cdef int forward(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1
    cdef int send_explicit(
        self, producer, partition, topic, value, key, callback, timestamp, headers
    ) except -1
    cdef int send_on(
        self, producer, Route route, int partition, topic, value, key, callback, timestamp, headers
    ) except -1
    cdef int send_placed(
        self, producer, Route route, int partition, topic, value, key, callback, timestamp, headers
    ) except -1


# In place of a partition: the record is placed as it is sent, and a refusal gives its turn back.
cdef enum:
    UNPLACED = -1


cdef bint is_unassigned(partition) except -1
cdef object sendable(key)
