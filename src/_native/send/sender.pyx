"""The Producer's per-record path. It holds no reference to the producer, so dropping one frees it."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF

from ..rules.spans cimport view

from confluent_kafka.cimpl import KafkaException, Producer

from partitioners.errors import ConfigError

from ..rules.spans import to_bytes


cdef extern from "send/forks.h":
    unsigned forks "kp_forks"
    void count_forks "kp_count_forks"()

count_forks()

cdef object stock_produce = Producer.produce
cdef object stock_poll = Producer.poll
cdef object UNASSIGNED = -1


class NoRouteYet(Exception):
    """Raised in place of a wait, for a caller that must not block."""


@cython.final
cdef class Route:
    """A topic's partitioner with what the cluster last said of the topic."""

    def __init__(
        self, Rule rule not None, int partitions, bytes leaderless not None, Tally tally not None,
        keys_refused,
    ):
        self.rule, self.partitions, self.tally, self.keys_refused = rule, partitions, tally, keys_refused
        self.leaderless_owner = view(leaderless, &self.leaderless)
        tally.cover(partitions)

    cdef int place(self, key, value, headers) except -1:
        if self.keys_refused is not None and key is not None:
            raise ConfigError(self.keys_refused)
        return self.rule.place(key, value, headers, self.partitions, self.leaderless)


cdef bint is_unassigned(partition) except -1:
    return partition is UNASSIGNED or partition is None or partition == UNASSIGNED


cdef object sendable(key):
    return key if type(key) is bytes or type(key) is str or key is None else to_bytes(key)


@cython.final
cdef class Sender:
    def __init__(self, watcher, wrapper, report_filter):
        self.watcher = watcher
        self.routes, self.tallies = watcher.routes, watcher.tallies
        self.wrapper, self.report_filter, self.switch = wrapper, report_filter, watcher.switch
        self.stages, self.failed, self.unmarked = self.switch.stages, self.switch.failed, self.switch.unmarked
        self.forks_at_start = forks
        self.serving = []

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
        if self.closed or (self.closing and not self.in_callback()):
            raise RuntimeError("Producer has been closed")
        return 0

    @property
    def serving_threads(self):
        return len(self.serving)

    cpdef bint in_callback(self) except -1:
        return PyThread_get_thread_ident() in self.serving

    cpdef object serve(self, call, producer, timeout):
        """Call `poll` or `flush`, whose callbacks may go on producing while the producer closes."""
        self.refuse_after_fork()
        if self.sealed and not self.in_callback():
            raise RuntimeError("Producer has been closed")
        cdef object thread = PyThread_get_thread_ident()
        self.serving.append(thread)
        try:
            if self.stages:
                self.switch.advance(self, producer)
            result = call(producer, 0 if self.failed else timeout)
            if self.stages or self.failed:
                served = self.switch.serve(self, producer)
                return result + served if call is stock_poll else result
            return result
        finally:
            self.serving.remove(thread)

    cdef Route route(self, topic):
        route = self.routes.get(topic)
        if route is None and self.never_waits:
            raise NoRouteYet
        return <Route>route if route is not None else self.watcher.wait_for(topic)

    cdef int send(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1:
        if self.report_filter is not None:
            callback = self.report_filter(callback)
        if self.stages or (self.unmarked and partition in self.unmarked.get(topic, ())):
            self.switch.send(self, producer, topic, value, key, partition, callback, timestamp, headers)
            return 0
        return self.forward(producer, topic, value, key, partition, callback, timestamp, headers)

    cdef int check_growth(self, Route route, topic) except -1:
        """The topic may have grown since a record was placed, and then later ones must wait for it."""
        if route.is_outgrown:
            self.switch.wait_again(topic, route.partitions)
        return 0

    cpdef int forward(self, producer, topic, value, key, partition, callback, timestamp, headers) except -1:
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
            self.check_growth(route, topic)
            return route.tally.add(partition, 1)
        except KafkaException as error:
            if not self.watcher.withdraw(topic, route, error.args[0]):
                raise
        partition = self.route(topic).place(key, value, headers)
        return self.send_explicit(producer, partition, topic, value, key, callback, timestamp, headers)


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
    return (<Sender?>self._Producer__sender).serve(stock_poll, self, timeout)


def keep_forever(anything):
    """Stop an object from being freed, even at exit."""
    Py_INCREF(anything)
