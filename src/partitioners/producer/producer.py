"""The drop-in Producer."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, cimpl

from partitioners._native.send import sender
from partitioners._native.send.batches import Batch
from partitioners.errors import ConfigError
from partitioners.producer import tracing, transaction
from partitioners.producer.ordering import is_true, keep_order, number
from partitioners.producer.watcher import Watcher
from partitioners.records import DeliveryCallback
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic
from partitioners.strategies.settings import Settings

_DEFAULT_TRANSACTION_TIMEOUT_MS = 60_000
# Inherited calls that would hang in a forked child.
_NEED_THREADS = ("list_topics", "cluster_id", "send_offsets_to_transaction")
# While records are held for new partitions, a flush looks this often at whether they may go.
_FLUSH_SLICE = 0.02
_POLLERS_WAIT = 1.1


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
        super().__init__(stock)
        self.__strategies = PerTopic(settings)
        self.__watcher = Watcher(self, self.__strategies, stock)
        self.__closing = threading.RLock()
        self.__transactional = bool(stock.get("transactional.id"))
        self.__transactions_ready = False
        self.__transaction_timeout_ms = (
            number(stock.get("transaction.timeout.ms")) or _DEFAULT_TRANSACTION_TIMEOUT_MS
        )
        self.__sender = sender.Sender(self.__watcher, tracing.wrapper_of(type(self), Producer), report_filter)
        self.__switch = self.__watcher.switch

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
        deadline, switch = time.monotonic() + timeout, self.__switch
        while True:
            left = -1 if timeout < 0 else max(deadline - time.monotonic(), 0)
            was_holding, released = len(switch), switch.released
            wait = _FLUSH_SLICE if was_holding and not 0 <= left < _FLUSH_SLICE else left
            queued = self.__sender.serve(cimpl.Producer.flush, self, wait)
            if not (was_holding or len(switch) or switch.released != released):
                return queued
            if left == 0:
                return len(self)

    def purge(self, in_queue: bool = True, in_flight: bool = True, blocking: bool = True) -> None:
        self.__sender.refuse_after_fork()
        if in_queue:
            self.__switch.purge()
        super().purge(in_queue, in_flight, blocking)

    def __len__(self) -> int:
        return super().__len__() + len(self.__switch)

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
        tally = self.__watcher.tallies.get(topic)
        return {} if tally is None else tally.read()

    def init_transactions(self, timeout: float = -1) -> None:
        self.__sender.refuse_after_fork()
        super().init_transactions(timeout)
        self.__transactions_ready = True

    def begin_transaction(self) -> None:
        self.__sender.refuse_after_fork()
        super().begin_transaction()
        self.__switch.on_begin()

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
        switch.on_ending()
        if (lost := switch.transaction_error) is not None:
            raise KafkaException(KafkaError(lost.code(), lost.str(), txn_requires_abort=True))
        super().commit_transaction(timeout if timeout < 0 else max(deadline - time.monotonic(), 0))
        switch.on_end(committed=True)

    def abort_transaction(self, timeout: float = -1) -> None:
        self.__sender.refuse_after_fork()
        self.__switch.on_ending()
        self.__switch.purge()
        super().abort_transaction(timeout)
        self.__switch.on_end(committed=False)
        if len(self.__switch):
            Producer.poll(self, 0)  # the stock call, too, reports what it drops

    @contextmanager
    def transaction(self, timeout: float | None = None) -> Iterator[Self]:
        """Commit what the `with` block produces, or abort it and re-raise the block's exception.

        The first use calls `init_transactions`, if you have not. Starting, committing and aborting
        are each retried for `timeout` seconds, by default `transaction.timeout.ms`.
        """
        if not self.__transactional:
            raise ConfigError("transaction() needs the setting transactional.id")
        if timeout is None or timeout < 0:
            timeout = self.__transaction_timeout_ms / 1000
        if not self.__transactions_ready:
            transaction.retrying(self.init_transactions, timeout)
        self.begin_transaction()
        try:
            yield self
        except BaseException as error:
            transaction.abort(self, timeout, error)
            raise
        transaction.commit(self, timeout)

    def set_sasl_credentials(self, username: str, password: str) -> None:
        self.__sender.refuse_after_fork()
        super().set_sasl_credentials(username, password)
        self.__watcher.lookups.set_sasl_credentials(username, password)

    def close(self) -> bool:
        """Deliver what is queued, then release the handle, the threads and the partitioners."""
        self.__sender.refuse_after_fork()
        if self.__sender.in_callback():
            raise RuntimeError(
                "close() would wait for ever inside poll() or flush(). Call it after they return"
            )
        with self.__closing:
            if self.__sender.closed:
                return True
            self.__sender.closing = True
            try:
                # Callbacks may produce to a new topic, so the watcher has to outlast them. An open
                # transaction is not flushed: closing abandons it.
                while not self.__transactional and Producer.flush(self):
                    pass
                self.__switch.purge()
                self.__watcher.stop()
                self.__sender.serve(lambda *_: self.__destroy(), self, -1)
                self.__sender.closed = True
            finally:
                self.__sender.closing, self.__sender.sealed = False, self.__sender.closed
            self.__strategies.close()
            return True

    def __destroy(self) -> bool:
        # Older releases of confluent-kafka destroy the handle under another thread's poll.
        self.__sender.sealed = True
        deadline = time.monotonic() + _POLLERS_WAIT
        while self.__sender.serving_threads > 1 and time.monotonic() < deadline:
            time.sleep(0.005)
        return super().close()

    def _stop_waiting(self) -> Callable[[str], object]:
        """Make `produce` raise `NoRouteYet` where it would wait, and return the call that does the wait."""
        self.__sender.never_waits = True
        return self.__watcher.wait_for

    def _refuse_after_fork(self) -> None:
        self.__sender.refuse_after_fork()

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


def _refused_after_fork(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(cimpl.Producer, name))
    def method(self: Producer, *args: Any, **kwargs: Any) -> Any:
        self._refuse_after_fork()
        return getattr(super(Producer, self), name)(*args, **kwargs)

    return method


for _name in _NEED_THREADS:
    if hasattr(cimpl.Producer, _name):
        setattr(Producer, _name, _refused_after_fork(_name))
