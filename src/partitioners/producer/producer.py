"""The drop-in Producer."""

import functools
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners._native.send import sender
from partitioners._native.send.batches import Batch
from partitioners.cluster.side import SideClient
from partitioners.cluster.tokens import SharedToken, sharing_tokens
from partitioners.errors import ConfigError
from partitioners.producer import tracing, transaction
from partitioners.producer.notices import Notices
from partitioners.producer.ordering import keep_order
from partitioners.producer.routes import Routes
from partitioners.producer.switch import Switch
from partitioners.producer.watcher import Watcher
from partitioners.records import DeliveryCallback
from partitioners.settings.client import is_true, number
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic
from partitioners.strategies.settings import Settings

_DEFAULT_TRANSACTION_TIMEOUT_MS = 60_000
# Inherited calls that would hang in a forked child, and that close() has to wait for.
_USE_THE_HANDLE = ("list_topics", "cluster_id", "send_offsets_to_transaction")
# While records are held for new partitions, a flush looks this often at whether they may go.
_FLUSH_SLICE = 0.02
_USERS_CHECK = 0.002


class Producer(cimpl.Producer):
    """`confluent_kafka.Producer`, placing each record by the strategy in its `partitioner` setting.

    ::

        with Producer({"bootstrap.servers": "localhost:9092", "partitioner": "java"}) as producer:
            producer.produce("orders", key="order-7", value=b"paid")

    Idempotence is on by default, so that a retry cannot reorder a key's records.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(tracing.with_instrumentation(cls, Producer))

    def __init__(self, config: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        if not isinstance(config, Mapping | None):
            raise TypeError("expected configuration dict")
        merged = {**(config or {}), **more}
        merged.update(merged.pop("default.topic.config", None) or {})
        settings = Settings(merged)
        stock = keep_order(settings.others, ordered=any(c.order != "none" for c in settings.choices))
        # A switch to new partitions needs every report, so we leave out the successes ourselves.
        only_errors = is_true("delivery.report.only.error", stock.pop("delivery.report.only.error", False))
        report_filter = functools.partial(_only_errors, stock.get("on_delivery")) if only_errors else None
        stock = sharing_tokens(stock)
        self.__side = _side_client(stock)
        try:
            super().__init__(stock)
        except BaseException:
            self.__side.close()
            raise
        self.__strategies, self.__notices = PerTopic(settings), Notices()
        self.__closing = threading.RLock()
        self.__transaction = transaction.TransactionState(
            is_transactional=bool(stock.get("transactional.id"))
        )
        self.__transaction_timeout_ms = (
            number(stock.get("transaction.timeout.ms")) or _DEFAULT_TRANSACTION_TIMEOUT_MS
        )
        self.__switch = Switch(stock, self.__notices, self.__transaction)
        routes = self.__routes = Routes(self.__switch, self.__notices)
        self.__watcher = Watcher(self, self.__side, self.__strategies, routes, self.__notices, stock)
        self.__sender = sender.Sender(
            self.__watcher,
            routes.by_topic,
            routes.tallies,
            self.__switch,
            tracing.wrapper_of(type(self), Producer),
            report_filter,
        )

    produce = sender.produce
    poll = sender.poll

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
        self.__sender.refuse_unless_open()
        if callback is None:
            callback = on_delivery
        return Batch(self.__sender, self, topic, messages, partition, callback).send()

    def flush(self, timeout: float = -1) -> int:
        """Wait for what is queued to be delivered, as confluent-kafka does, and return how much is left."""
        deadline, switch, room = time.monotonic() + timeout, self.__switch, self.__switch.room
        while True:
            left = math.inf if timeout < 0 else max(deadline - time.monotonic(), 0)
            was_holding, released = len(switch), room.released
            wait = min(left, _FLUSH_SLICE if was_holding else sender.LONGEST_CALL)
            queued = self.__sender.serve(cimpl.Producer.flush, self, wait)
            if not (queued or was_holding or len(switch) or room.released != released):
                return 0
            if left == 0:
                return len(self)
            if self.__sender.sealed and not self.__sender.is_in_use_here():  # `close` takes over
                return queued + len(switch)

    def purge(self, in_queue: bool = True, in_flight: bool = True, blocking: bool = True) -> None:
        self.__sender.refuse_after_fork()
        if in_queue:
            self.__switch.purge()
        self.__sender.use(super().purge, in_queue, in_flight, blocking)

    def __len__(self) -> int:
        return (0 if self.__sender.sealed else super().__len__()) + len(self.__switch)

    def prepare(self, *topics: str, timeout: float | None = None) -> None:
        """Wait now for these topics' partition counts, so that `produce` does not have to.

        Each topic gets `timeout` seconds: by default `partitioner.max.block.ms`, or 10 s if that is 0.
        Raises `MetadataError`, or `ConfigError` if the settings do not fit a topic.
        """
        self.__sender.refuse_unless_open()
        self.__watcher.prepare(topics, timeout)

    def partitioner(self, topic: str) -> Strategy:
        """Return the partitioner that places this topic's records."""
        self.__sender.refuse_after_fork()
        return self.__strategies.get(topic)

    def partition_counts(self, topic: str) -> dict[int, int]:
        """Return how many records this producer has queued for each partition of a topic."""
        tally = self.__routes.tallies.get(topic)
        return {} if tally is None else tally.read()

    def init_transactions(self, timeout: float = -1) -> None:
        self.__sender.use(super().init_transactions, timeout)
        self.__transaction.is_initialized = True

    def begin_transaction(self) -> None:
        self.__sender.use(super().begin_transaction)
        self.__transaction.on_begin()

    def commit_transaction(self, timeout: float = -1) -> None:
        self.__sender.refuse_after_fork()
        deadline, switch = time.monotonic() + timeout, self.__switch
        # Held records have to reach librdkafka first, or the commit would leave them out.
        while len(switch):
            Producer.flush(self, _FLUSH_SLICE)
            if len(switch) and timeout >= 0 and time.monotonic() > deadline:
                raise KafkaException(
                    KafkaError(KafkaError._TIMED_OUT, "records still wait for new partitions", retriable=True)
                )
        self.__transaction.is_open = False
        if (lost := self.__transaction.lost) is not None:
            raise KafkaException(KafkaError(lost.code(), lost.str(), txn_requires_abort=True))
        left = timeout if timeout < 0 else max(deadline - time.monotonic(), 0)
        self.__sender.use(super().commit_transaction, left)
        switch.on_transaction_end(committed=True)

    def abort_transaction(self, timeout: float = -1) -> None:
        self.__sender.refuse_after_fork()
        self.__transaction.is_open = False
        self.__switch.purge()
        self.__sender.use(super().abort_transaction, timeout)
        self.__switch.on_transaction_end(committed=False)
        if len(self.__switch):
            Producer.poll(self, 0)  # the stock call, too, reports what it drops

    @contextmanager
    def transaction(self, timeout: float | None = None) -> Iterator[Self]:
        """Commit what the `with` block produces, or abort it and re-raise the block's exception.

        The first use calls `init_transactions`, if you have not. Starting, committing and aborting
        are each retried for `timeout` seconds, by default `transaction.timeout.ms`.
        """
        if not self.__transaction.is_transactional:
            raise ConfigError("transaction() needs the setting transactional.id")
        if timeout is None or timeout < 0:
            timeout = self.__transaction_timeout_ms / 1000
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
        self.__sender.use(super().set_sasl_credentials, username, password)
        self.__side.set_sasl_credentials(username, password)

    def close(self) -> bool:
        """Deliver what is queued, then release the handle, the threads and the partitioners."""
        self.__sender.refuse_after_fork()
        if self.__sender.is_in_use_here():
            raise RuntimeError(
                "close() would wait for ever inside poll() or flush(). Call it after they return"
            )
        with self.__closing:
            if self.__sender.closed:
                return True
            self.__notices.drain()  # while a log handler can still send
            self.__sender.closing = True
            try:
                self.__deliver_all()
                self.__sender.serve(lambda *_: self.__destroy(), self, 0)
                self.__sender.closed = True
            finally:
                self.__sender.closing, self.__sender.sealed = False, self.__sender.closed
            self.__notices.close()
            self.__strategies.close()
            return True

    def __deliver_all(self) -> None:
        """An open transaction is not flushed: closing abandons it."""
        if not self.__transaction.is_transactional:
            Producer.flush(self)

    def __destroy(self) -> bool:
        # Older releases of confluent-kafka destroy the handle under another thread's call.
        self.__sender.sealed = True
        while self.__sender.users > 1:
            time.sleep(_USERS_CHECK)
        # Their callbacks may have produced, and ours may yet, even to a new topic.
        self.__deliver_all()
        self.__switch.purge()
        self.__watcher.stop()
        return super().close()

    def __exit__(self, *exception: object) -> None:
        self.close()  # the stock __exit__ would skip it

    def __del__(self) -> None:
        # Freeing the handle joins its threads, and in a forked child it would wait for ever.
        if hasattr(self, "_Producer__sender") and self.__sender.forked:
            self.__keep_forever(self)

    __keep_forever = staticmethod(sender.keep_forever)  # module globals may be gone at exit


def _only_errors(default: DeliveryCallback | None, own: DeliveryCallback | None) -> DeliveryCallback | None:
    callback = own or default
    return callback and (lambda error, message: error is not None and callback(error, message))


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
        return sender.of(self).use(functools.partial(getattr(super(Producer, self), name), *args, **kwargs))

    return method


for _name in _USE_THE_HANDLE:
    if hasattr(cimpl.Producer, _name):
        setattr(Producer, _name, _guarded(_name))
