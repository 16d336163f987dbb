"""The Producer's per-record path. It holds no reference to the producer, so dropping one frees it."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from libc.math cimport INFINITY

from ..rules.spans cimport view

from time import monotonic

from confluent_kafka.cimpl import KafkaException, Producer

from ..rules.spans import to_bytes


cdef extern from "send/forks.h":
    unsigned forks "kp_forks"
    void count_forks "kp_count_forks"()

count_forks()

cdef object stock_produce = Producer.produce
cdef object stock_poll = Producer.poll
cdef object UNASSIGNED = -1
# The longest that one poll or flush stays inside librdkafka, in seconds.
cdef double longest_call = 0.1
LONGEST_CALL = longest_call


class NoRouteYet(Exception):
    """Raised in place of a wait, for a caller that must not block."""


@cython.final
cdef class Route:
    """A topic's partitioner with what the cluster last said of the topic."""

    def __init__(
        self, Rule rule not None, int partitions, bytes leaderless not None, Tally tally not None,
        key_refusal,
    ):
        self.rule, self.partitions, self.tally, self.key_refusal = rule, partitions, tally, key_refusal
        self.leaderless_owner = view(leaderless, &self.leaderless)
        self.growths = []
        tally.cover(partitions)

    def follow(self, Route earlier not None):
        """Take an earlier route's place. A record that it is still placing must hear of a growth too."""
        self.growths = earlier.growths

    def outgrow(self):
        self.growths.append(None)

    cdef int place(self, key, value, headers) except -1:
        if self.key_refusal is not None and key is not None:
            raise self.key_refusal()
        return self.rule.place(key, value, headers, self.partitions, self.leaderless)


cdef bint is_unassigned(partition) except -1:
    return partition is UNASSIGNED or partition is None or partition == UNASSIGNED


cdef object sendable(key):
    return key if type(key) is bytes or type(key) is str or key is None else to_bytes(key)


@cython.final
cdef class Sender:
    def __init__(self, watcher, dict routes not None, dict tallies not None, switch, wrapper, report_filter):
        self.watcher, self.routes, self.tallies = watcher, routes, tallies
        self.switch, self.unsettled = switch, switch.unsettled
        self.wrapper, self.report_filter = wrapper, report_filter
        self.forks_at_start = forks
        self.using = []

    @property
    def forked(self):
        return self.forks_at_start != forks

    cpdef int refuse_after_fork(self) except -1:
        if self.forks_at_start != forks:
            raise RuntimeError(
                "this Producer was created before fork(), and its threads exist only in the parent. "
                "Create a Producer in each child process, after the fork"
            )
        return 0

    cpdef int refuse_unless_open(self) except -1:
        self.refuse_after_fork()
        if self.closed or (self.closing and not self.is_in_use_here()):
            raise RuntimeError("Producer has been closed")
        return 0

    cdef int refuse_if_sealed(self) except -1:
        if self.sealed and not self.is_in_use_here():
            raise RuntimeError("Producer has been closed")
        return 0

    @property
    def users(self):
        return len(self.using)

    cpdef bint is_in_use_here(self) except -1:
        """Whether this thread is inside a call on the handle, and so in one of its callbacks."""
        return PyThread_get_thread_ident() in self.using

    cdef object enter(self):
        """Count this thread among the handle's users, for which `close` waits. The caller removes it."""
        self.refuse_after_fork()
        cdef object thread = PyThread_get_thread_ident()
        # Counted first, so that either `close` sees the thread or the thread sees the seal.
        self.using.append(thread)
        if self.sealed and self.using.count(thread) == 1:
            self.using.remove(thread)
            raise RuntimeError("Producer has been closed")
        return thread

    def use(self, call, *arguments):
        """Make a call that needs the handle."""
        thread = self.enter()
        try:
            return call(*arguments)
        finally:
            self.using.remove(thread)

    cpdef object serve(self, call, producer, timeout):
        """Call `poll` or `flush`, whose callbacks may go on producing while the producer closes."""
        thread = self.enter()
        try:
            if self.unsettled and self.switch.advance(self, producer):
                timeout = 0
            result = call(producer, timeout)
            if self.unsettled:
                served = self.switch.serve(self, producer)
                return result + served if call is stock_poll else result
            return result
        finally:
            self.using.remove(thread)

    cdef object poll_in_slices(self, producer, double timeout):
        """So that `close` need not wait for a long poll in another thread."""
        cdef double left = INFINITY if timeout < 0 else timeout, deadline = monotonic() + left
        thread = self.enter()
        try:
            while True:
                served = self.serve(stock_poll, producer, min(left, longest_call))
                left = deadline - <double>monotonic()
                if served or left <= 0 or self.sealed:
                    return served
        finally:
            self.using.remove(thread)

    def stop_waiting(self):
        self.never_waits = True
        return self.watcher.wait_for

    cdef Route route(self, topic):
        route = self.routes.get(topic)
        if route is None and self.never_waits:
            raise NoRouteYet
        return <Route>route if route is not None else self.watcher.wait_for(topic)

    cdef int send(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1:
        if self.report_filter is not None:
            callback = self.report_filter(callback)
        if self.unsettled and self.switch.diverts(topic, partition):
            self.switch.send(self, producer, topic, value, key, partition, callback, timestamp, headers)
            return 0
        return self.forward(producer, topic, value, key, partition, callback, timestamp, headers)

    cdef int check_growth(self, Route route, topic) except -1:
        """The topic may have grown since a record was placed, and then later ones must wait for it."""
        if route.growths:
            self.switch.wait_again(topic, route.partitions)
        return 0

    cpdef int forward(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1:
        self.refuse_if_sealed()  # placing the record may have taken any time
        if self.wrapper is not None:
            # Wrappers, such as tracing libraries' subclasses, read these by keyword.
            vars(self.wrapper)["produce"].__get__(producer, type(producer))(
                topic, value, key=key, partition=partition, on_delivery=callback, timestamp=timestamp or 0,
                headers=headers,
            )
        elif headers is not None or timestamp is not None:
            stock_produce(producer, topic, value, key, partition, callback, None, timestamp or 0, headers)
        elif callback is not None:
            stock_produce(producer, topic, value, key, partition, callback)
        else:
            stock_produce(producer, topic, value, key, partition)
        return 0

    cdef Tally tally(self, topic):
        tally = self.tallies.get(topic)
        return <Tally>tally if tally is not None else self.tallies.setdefault(topic, Tally())

    cdef int send_explicit(
        self, producer, partition, topic, value, key, callback, timestamp, headers
    ) except -1:
        self.send(producer, topic, value, key, partition, callback, timestamp, headers)
        return self.tally(topic).add(partition, 1)

    cdef int send_placed(
        self, producer, Route route, partition, topic, value, key, callback, timestamp, headers
    ) except -1:
        """Send a record that `route` placed, and place it again if librdkafka knows the route is stale."""
        try:
            self.send(producer, topic, value, key, partition, callback, timestamp, headers)
        except KafkaException as error:
            if not self.watcher.withdraw(topic, route, error.args[0]):
                raise
            route = self.route(topic)
            partition = route.place(key, value, headers)
            self.send(producer, topic, value, key, partition, callback, timestamp, headers)
        self.check_growth(route, topic)
        return route.tally.add(partition, 1)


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
    cdef Route route
    sender.refuse_unless_open()
    key = sendable(key)
    if callback is None:
        callback = on_delivery
    if is_unassigned(partition):
        route = sender.route(topic)
        partition = route.place(key, value, headers)
        sender.send_placed(self, route, partition, topic, value, key, callback, timestamp, headers)
    else:
        sender.send_explicit(self, partition, topic, value, key, callback, timestamp, headers)


@cython.binding(True)
def poll(self, timeout=-1):
    """Run the callbacks of delivered records and other events, as confluent-kafka does."""
    cdef Sender sender = self._Producer__sender
    cdef double seconds = timeout
    if 0 <= seconds <= longest_call:
        return sender.serve(stock_poll, self, timeout)
    return sender.poll_in_slices(self, seconds)


def of(producer):
    return producer._Producer__sender


def keep_forever(anything):
    """Stop an object from being freed, even at exit."""
    Py_INCREF(anything)
