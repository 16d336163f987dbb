"""The one way from a caller's record to librdkafka's queue.

It holds no reference to the producer, so dropping one frees it.
"""

cimport cython
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport INT32_MAX, int64_t, uint64_t

from ..rules.keyless cimport Keyless
from ..rules.spans cimport Span, view
from .ledger cimport Watch
from .link cimport Armed
from .passage cimport Passage
from .tally cimport tally_key

from operator import index

from confluent_kafka.cimpl import KafkaException

from ..rules.spans import to_bytes

cdef extern from "Python.h":
    # With no exception to raise, it clips.
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* exception) except? -1

cdef object UNASSIGNED = -1


class NoRouteYet(Exception):
    """Raised in place of a wait, for a caller that must not block."""


cdef bint is_unassigned(partition) except -1:
    if partition is UNASSIGNED or partition is None:
        return True
    return PyIndex_Check(partition) and partition == UNASSIGNED  # the stock call refuses -1.0


cdef object sendable(key):
    return key if type(key) is bytes or type(key) is str or key is None else to_bytes(key)


cdef bint may_pass(Route route, partition) except -1:
    """For an explicit partition, which no change moves, so that no change need wait for it."""
    cdef Py_ssize_t number = PyNumber_AsSsize_t(partition, NULL)
    if not route.passage.enter(route.edition):
        return not 0 <= number <= INT32_MAX  # which the stock call refuses
    route.passage.leave()
    return not route.passage.is_marked(number)


cdef inline int count_key(Tally tally, key) except -1:
    cdef Span span
    _owner = view(key, &span)
    tally_key(tally, span)
    return 0


@cython.final
cdef class Sender:
    def __init__(
        self, Users users not None, Outlet outlet not None, Events events not None, watcher,
        dict routes not None, dict tallies not None, switch, places,
    ):
        self.users, self.outlet, self.events = users, outlet, events
        self.watcher, self.routes, self.tallies = watcher, routes, tallies
        self.switch, self.places = switch, places
        if outlet.goes_direct and outlet.has_default_callback:
            outlet.report_in_turn = events.report_in_turn

    def stop_waiting(self):
        self.never_waits = True
        return self.watcher.wait_for

    def forward_watched(
        self, producer, Watch watch not None, int64_t token, topic, value, key, partition, callback,
        timestamp, headers,
    ):
        """Queue a record for the switch. Return whether it is watched: a wrapper may have dropped it."""
        self.outlet.link.watch_next(watch, token)
        try:
            self.forward(producer, watch.ledger, topic, value, key, partition, callback, timestamp, headers)
        finally:
            is_watched = self.outlet.link.stop_watching_next()
        return is_watched

    def forward_unwatched(
        self, producer, Ledger ledger not None, topic, value, key, partition, callback, timestamp, headers
    ):
        self.send(producer, ledger, topic, value, key, partition, callback, timestamp, headers)

    cdef bint leaves_alone(self, topic) except -1:
        """Whether librdkafka's own partitioner is to place the topic's records."""
        return self.places is not None and topic not in self.routes and not self.places(topic)

    cdef Route route(self, topic):
        route = self.routes.get(topic)
        if route is None and self.never_waits:
            raise NoRouteYet
        return <Route>route if route is not None else self.watcher.wait_for(topic)

    cdef int send(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1:
        if self.outlet.wrapper is None:
            return self.forward(producer, ledger, topic, value, key, partition, callback, timestamp, headers)
        cdef Armed armed = self.outlet.link.set_watch_aside()
        try:
            return self.forward(producer, ledger, topic, value, key, partition, callback, timestamp, headers)
        finally:
            self.outlet.link.put_watch_back(armed)

    cdef int divert(
        self, producer, Route route, int placed, explicit, topic, value, key, callback, timestamp, headers
    ) except -1:
        """Hand a record to the switch. `placed` is where `route` has put it, or UNPLACED."""
        places = {} if placed == UNPLACED else {route.edition: placed}
        cdef Armed armed = self.outlet.link.set_watch_aside()
        try:
            self.switch.send(
                self, producer, topic, value, key, explicit, callback, timestamp, headers, places
            )
        finally:
            self.outlet.link.put_watch_back(armed)
        return count_key(route.tally, key)

    cdef int forward(
        self, producer, Ledger ledger, topic, value, key, partition, callback, timestamp, headers
    ) except -1:
        self.users.begin_send()
        try:
            return self.outlet.queue(
                producer, ledger, topic, value, key, partition, callback, timestamp, headers
            )
        finally:
            self.users.end_send()

    cdef int send_explicit(
        self, producer, partition, topic, value, key, callback, timestamp, headers
    ) except -1:
        cdef Ledger ledger
        self.users.begin_send()
        try:
            ledger = self.outlet.link.ledger(topic)
        finally:
            self.users.end_send()
        cdef Route route = None if ledger is None else self.routes.get(topic)
        if route is not None and PyIndex_Check(partition) and not may_pass(route, partition):
            return self.divert(
                producer, route, UNPLACED, index(partition), topic, value, key, callback, timestamp, headers
            )
        self.send(producer, ledger, topic, value, key, partition, callback, timestamp, headers)
        cdef Tally tally = self.tallies.get(topic)
        if tally is None:
            tally = self.tallies.setdefault(topic, Tally())
        count_key(tally, key)
        return 0 if partition is UNASSIGNED else tally.add_explicit(partition)

    cdef int send_on(
        self, producer, Route route, int partition, topic, value, key, callback, timestamp, headers
    ) except -1:
        cdef Keyless keyless = route.rule.keyless
        cdef uint64_t turns = keyless.turns_taken
        cdef Passage passage = route.passage
        cdef bint took_turn = False, is_sent = False
        if passage.enter(route.edition):
            try:
                if partition == UNPLACED:
                    partition = route.place(key, value, headers)
                took_turn = keyless.turns_taken != turns
                if not passage.is_marked(partition):
                    self.send(
                        producer, route.ledger, topic, value, key, partition, callback, timestamp, headers
                    )
                    is_sent = True
            finally:
                passage.leave()
                if took_turn and not is_sent and keyless.give_back(turns):
                    partition = UNPLACED
        if not is_sent:
            return self.divert(
                producer, route, partition, None, topic, value, key, callback, timestamp, headers
            )
        count_key(route.tally, key)
        return route.tally.add(partition, 1)

    cdef int send_placed(
        self, producer, Route route, int partition, topic, value, key, callback, timestamp, headers
    ) except -1:
        """Send a record by `route`, and place it again if librdkafka knows that the route is stale."""
        try:
            return self.send_on(producer, route, partition, topic, value, key, callback, timestamp, headers)
        except KafkaException as error:
            if not self.watcher.withdraw(topic, route, error.args[0]):
                raise
        route = self.route(topic)
        return self.send_on(producer, route, UNPLACED, topic, value, key, callback, timestamp, headers)


@cython.binding(True)
def produce(
    self, topic, value=None, key=None, partition=-1, callback=None, on_delivery=None, timestamp=None,
    headers=None,
):
    """Queue a record as confluent-kafka does, on the partition that the strategy gives it.

    An explicit `partition` wins. The first record for a topic waits for its partition count, for at
    most `partitioner.max.block.ms`, and raises `MetadataError` without it.
    """
    cdef Sender sender = self._Producer__sender
    sender.users.refuse_unless_open()
    key = sendable(key)
    if callback is None:
        callback = on_delivery
    if not is_unassigned(partition):
        sender.send_explicit(self, partition, topic, value, key, callback, timestamp, headers)
    elif sender.leaves_alone(topic):
        sender.send_explicit(self, UNASSIGNED, topic, value, key, callback, timestamp, headers)
    else:
        route = sender.route(topic)
        sender.send_placed(self, route, UNPLACED, topic, value, key, callback, timestamp, headers)


@cython.binding(True)
def poll(self, timeout=-1):
    """Run the callbacks of delivered records and other events, as confluent-kafka does."""
    return (<Sender?>self._Producer__sender).events.poll(self, timeout)


def of(producer):
    return producer._Producer__sender


def keep_forever(anything):
    """Stop an object from being freed, even at exit."""
    Py_INCREF(anything)
