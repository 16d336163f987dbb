"""The drop-in Producer."""

import functools
import math
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, cast, overload

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners._native.send import sender
from partitioners._native.send.backports import destroy_handle
from partitioners._native.send.batches import Batch
from partitioners._native.send.events import Events
from partitioners._native.send.link import Link
from partitioners._native.send.outlet import Outlet
from partitioners._native.send.users import Phase, Users
from partitioners.cluster.side import SideClient
from partitioners.cluster.tokens import SharedToken, sharing_tokens
from partitioners.errors import ConfigError
from partitioners.producer import leftovers, steering, tracing, transaction
from partitioners.producer.closing import Closing
from partitioners.producer.columns import ColumnSend
from partitioners.producer.draining import Drain
from partitioners.producer.keeper import Keeper
from partitioners.producer.notices import Notices
from partitioners.producer.object_reading import Readings
from partitioners.producer.ordering import keep_order
from partitioners.producer.room import Room
from partitioners.producer.routes import Routes
from partitioners.producer.stats import Stats
from partitioners.producer.switch import Switch
from partitioners.producer.table import Table
from partitioners.producer.watcher import Watcher
from partitioners.records import DeliveryCallback, Integers, Keys, KeyType, Times
from partitioners.settings.client import is_true, servers
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic
from partitioners.strategies.settings import Settings

# Inherited calls that would hang in a forked child, and that close() has to wait for.
_USE_THE_HANDLE = ("list_topics", "cluster_id", "send_offsets_to_transaction")
_COMMIT_SLICE = 0.02
_ABORT_AT_CLOSE = 5.0
# After bootstrapping, librdkafka waits half of this (100 by default) to connect for a first partition count.
_DEFAULTS = {"reconnect.backoff.ms": 20}
_ONLY_ERRORS = "delivery.report.only.error"


class Producer(cimpl.Producer):
    """`confluent_kafka.Producer`, placing each record by the strategy in its `partitioner` setting.

    ::

        with Producer({"bootstrap.servers": "localhost:9092", "partitioner": "java"}) as producer:
            producer.produce("orders", key="order-7", value=b"paid")

    Idempotence is on by default, so that a retry cannot reorder a key's records.
    """

    # Every record looks the sender up, and a slot is found sooner than an entry of the dictionary.
    __slots__ = ("__dict__", "__lease", "__sender", "__weakref__")

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(tracing.with_instrumentation(cls, Producer))

    def __init_subclass__(cls, **options: Any) -> None:
        """The stock class has no `__del__`, so a subclass's own would never think to call ours."""
        super().__init_subclass__(**options)
        if (own := vars(cls).get("__del__")) is not None:

            def finalize(self: Producer, ours: Callable[[Producer], None] = Producer.__del__) -> None:
                try:
                    own(self)
                finally:
                    ours(self)

            cls.__del__ = finalize  # type: ignore[method-assign]

    def __init__(self, config: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        if not isinstance(config, Mapping | None):
            raise TypeError("expected configuration dict")
        merged = {**(config or {}), **more}
        merged.update(merged.pop("default.topic.config", None) or {})
        settings = self._read_settings(merged)
        steering.check(settings)
        stock = keep_order(settings.others, ordered=any(c.order != "none" for c in settings.choices))
        only_errors = bool(is_true(_ONLY_ERRORS, stock.get(_ONLY_ERRORS)))
        stock = _DEFAULTS | sharing_tokens(stock) | {_ONLY_ERRORS: only_errors}
        default_callback = stock.get("on_delivery")
        link = Link(keeps_failures=only_errors and default_callback is not None)
        self.__side = _side_client(stock)
        try:
            self.__lease = link.construct(super().__init__, stock)
        except BaseException:
            self.__side.close()
            raise
        wrapper = tracing.wrapper_of(type(self), Producer)
        outlet = Outlet(
            link, wrapper, has_default_callback=default_callback is not None, only_errors=only_errors
        )
        self.__assemble(settings, outlet, stock)
        tracing.mend_proxy()

    def _read_settings(self, config: dict[str, Any]) -> Settings:
        return Settings(config)

    def __assemble(self, settings: Settings, outlet: Outlet, config: Mapping[str, Any]) -> None:
        strategies, link, notices, users = PerTopic(settings), outlet.link, Notices(), Users()
        self.__servers = servers(config)
        self.__strategies, self.__users = strategies, users
        self.__transaction = transaction.TransactionState(config)
        events = self.__events = Events(users, link, config.get("on_delivery"))
        switch = self.__switch = Switch(Room(config, events, self.__transaction), notices, self.__transaction)
        routes = self.__routes = Routes(link, switch, notices)
        watcher = self.__watcher = Watcher(self, self.__side, strategies, routes, switch, notices, config)
        places = None if settings.places_all else settings.places
        self.__sender = sender.Sender(
            users, outlet, events, watcher, routes.by_topic, routes.tallies, switch, places
        )
        drain = self.__drain = Drain(self.__sender, events, switch, link, notices)
        self.__stats = Stats(routes, link, switch)
        keeper = Keeper(self, self.__sender, watcher, switch, link, notices)
        is_transactional = self.__transaction.is_transactional
        self.__closing = Closing(
            users, events, link, drain, switch, watcher, keeper, notices, strategies, is_transactional
        )
        leftovers.register(self, self.__closing)

    def _read_objects(self, key_serializer: object) -> Readings:
        """For a serializing producer, before its first record."""
        self.__strategies.sees_objects = True
        return Readings(self.__strategies, self.__routes.by_topic, key_serializer)

    produce = sender.produce
    poll = sender.poll
    if not TYPE_CHECKING:  # a subclass may have a `config` of its own, of any type
        config = tracing.ProxysQuestion(lambda self: self.__servers)

    def produce_batch(
        self,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int | None = -1,
        callback: DeliveryCallback | None = None,
        on_delivery: DeliveryCallback | None = None,
    ) -> int:
        """Queue messages in order, and return how many were queued. The others get an `_error` entry.

        A message's own `partition` wins, then this call's, then the strategy. Headers and timestamps
        are sent. If any message is malformed or cannot be placed, this raises and sends none.
        """
        self.__users.refuse_unless_open()
        if callback is None:
            callback = on_delivery
        return Batch(self.__sender, self, topic, messages, partition, callback).send()

    def produce_columns(
        self,
        topic: str,
        *,
        key: Keys | Integers | None = None,
        value: Keys | None = None,
        headers: Mapping[str, Keys] | None = None,
        timestamp: Times | None = None,
        key_type: KeyType | None = None,
    ) -> int:
        """Send a record for each row of these columns, and return how many once all are acknowledged.

        ::

            producer.produce_columns("orders", key=table["id"], value=table["json"])

        A null is no key, or a tombstone. For a column of integer keys, `key_type` says how to serialize them.
        Raises `DeliveryError`, which says which rows were not delivered.
        """
        self.__users.refuse_unless_open()
        table = Table(key, value, headers, timestamp, key_type)
        return ColumnSend(self, self.__sender, self.__drain, topic, table).run()

    def flush(self, timeout: float = -1) -> int:
        """Wait for what is queued to be delivered, as confluent-kafka does, and return how much is left."""
        return self.__drain.flush(self, timeout)

    def purge(self, in_queue: bool = True, in_flight: bool = True, blocking: bool = True) -> None:
        self.__users.refuse_after_fork()
        if in_queue:
            self.__switch.purge()
        self.__users.use(super().purge, in_queue, in_flight, blocking)

    def __len__(self) -> int:
        return self.__drain.length(self)

    def prepare(self, *topics: str, timeout: float | None = None) -> None:
        """Wait now for these topics' partition counts, so that `produce` does not have to.

        Each topic gets `timeout` seconds: by default `partitioner.max.block.ms`, or 10 s if that is 0.
        Raises `MetadataError`, or `ConfigError` if the settings do not fit a topic.
        """
        self.__users.refuse_unless_open()
        self.__watcher.prepare(topics, timeout)

    def partitioner(self, topic: str) -> Strategy:
        """Return the partitioner that places this topic's records, waiting for a managed one's."""
        self.__users.refuse_after_fork()
        if self.__strategies.is_managed(topic):
            return cast(Strategy, self.__watcher.wait_for(topic).rule)
        return self.__strategies.get(topic)

    def partition_counts(self, topic: str) -> dict[int, int]:
        """Return how many records this producer has queued for each partition of a topic."""
        tally = self.__routes.tallies.get(topic)
        return {} if tally is None else tally.read()

    def stats(self) -> dict[str, Any]:
        """Return each topic's placement, counts, held records and heaviest keys. It needs no poll."""
        self.__users.refuse_after_fork()
        return self.__stats.read()

    def init_transactions(self, timeout: float = -1) -> None:
        self.__users.use(super().init_transactions, timeout)
        self.__transaction.is_initialized = True

    def begin_transaction(self) -> None:
        self.__users.use(super().begin_transaction)
        self.__switch.on_transaction_begin()

    def commit_transaction(self, timeout: float = -1) -> None:
        self.__users.refuse_after_fork()
        deadline, switch = time.monotonic() + timeout, self.__switch
        # Held records have to reach librdkafka first, or the commit would leave them out.
        while switch.room.records:
            self.__users.use(switch.on_commit, self.__sender, self)
            self.__drain.flush(self, _COMMIT_SLICE)
            if switch.room.records and timeout >= 0 and time.monotonic() > deadline:
                raise KafkaException(
                    KafkaError(KafkaError._TIMED_OUT, "records are still held: see stats()", retriable=True)
                )
        self.__transaction.is_open = False
        if (lost := self.__transaction.lost) is not None:
            raise KafkaException(KafkaError(lost.code(), lost.str(), txn_requires_abort=True))
        left = timeout if timeout < 0 else max(deadline - time.monotonic(), 0)
        with self.__reporting():
            self.__users.use(super().commit_transaction, left)
            switch.on_transaction_end(committed=True)

    def abort_transaction(self, timeout: float = -1) -> None:
        self.__users.refuse_after_fork()
        self.__transaction.is_open = False
        with self.__reporting(), self.__stats.aborting():
            self.__switch.purge()
            self.__users.use(super().abort_transaction, timeout)
            self.__switch.on_transaction_end(committed=False)

    @contextmanager
    def __reporting(self) -> Iterator[None]:
        """The stock calls that end a transaction run the callbacks of what they drop, and so do we."""
        try:
            yield
        finally:
            if self.__users.current < Phase.SEALED:
                self.__users.use(self.__events.report_failures)

    @contextmanager
    def transaction(self, timeout: float | None = None) -> Iterator[Self]:
        """Commit what the `with` block produces, or abort it and re-raise the block's exception.

        The first use calls `init_transactions`, if you have not. Starting, committing and aborting
        are each retried for `timeout` seconds, by default `transaction.timeout.ms`.
        """
        if not self.__transaction.is_transactional:
            raise ConfigError("transaction() needs the setting transactional.id")
        if timeout is None or timeout < 0:
            timeout = self.__transaction.timeout
        if not self.__transaction.is_initialized:
            transaction.retrying(self.init_transactions, timeout)
        self.begin_transaction()
        try:
            yield self
        except BaseException as error:
            transaction.abort(self, timeout, error)
            raise
        transaction.commit(self, timeout)

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self.__users.use(super().set_sasl_credentials, username, password)
        self.__side.set_sasl_credentials(username, password)
        self.__watcher.leases.set_sasl_credentials(username, password)

    @overload
    def close(self, timeout: None = None) -> bool: ...

    @overload
    def close(self, timeout: float) -> int: ...

    def close(self, timeout: float | None = None) -> int:
        """Deliver what is queued, then release the handle, the threads and the partitioners.

        With a `timeout`, what is undelivered after that many seconds fails through the callbacks, and the
        result is how many records that was. With none the result is True, as from the stock class.
        """
        limit = math.inf if timeout is None or float(timeout) < 0 else float(timeout)
        left = self.__closing.close(self, getattr(super(), "close", self.__destroy), limit)
        return True if timeout is None else left

    def __destroy(self) -> None:
        """Stands in for the stock `close`, which confluent-kafka 2.12 lacks."""
        if self.__transaction.is_open:  # or readers would wait until it times out
            with suppress(KafkaException):
                super().abort_transaction(_ABORT_AT_CLOSE)
        try:
            super().flush()
        finally:
            destroy_handle(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if exception[0] is KeyboardInterrupt:  # whoever pressed it will not sit out an outage
            self.__closing.hurry(leftovers.PATIENCE)
        self.close()  # the stock __exit__ would skip it

    def __del__(self) -> None:
        if hasattr(self, "_Producer__closing") and self.__users.is_forked:
            self.__keep_forever(self)  # freeing the handle would wait for ever for the parent's threads
        elif hasattr(self, "_Producer__closing"):
            self.__on_drop(self, self.__closing)

    # Module globals may be gone at exit.
    __keep_forever = staticmethod(sender.keep_forever)
    __on_drop = staticmethod(leftovers.on_drop)


def never_wait(producer: Producer) -> Callable[[str], object]:
    """Make `produce` raise `NoRouteYet` where it would wait, and return the call that does the wait."""
    return sender.of(producer).stop_waiting()


def _side_client(config: Mapping[str, Any]) -> SideClient:
    """One of our threads holds it, so it may not reach the user's objects, which may hold the producer."""
    token = config.get("oauth_cb")
    side = SideClient(
        {**config, "oauth_cb": weakref.proxy(token)} if isinstance(token, SharedToken) else config
    )
    side.open_early()
    return side


def _guarded(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(cimpl.Producer, name))
    def method(self: Producer, *args: Any, **kwargs: Any) -> Any:
        return sender.of(self).users.use(
            functools.partial(getattr(super(Producer, self), name), *args, **kwargs)
        )

    return method


for _name in _USE_THE_HANDLE:
    if hasattr(cimpl.Producer, _name):
        setattr(Producer, _name, _guarded(_name))
