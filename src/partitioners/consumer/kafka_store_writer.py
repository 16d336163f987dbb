"""Writes `KafkaStore`'s transactions, one at a time, on a thread of its own."""

import contextlib
import enum
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from partitioners._native.send.sender import NoRouteYet
from partitioners.cluster import retry
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.kafka_store_output import Output, Record
from partitioners.consumer.kafka_store_routes import Routes
from partitioners.producer import Producer, transaction
from partitioners.producer.transaction import TransactionState

_SLICE = 0.25
_SAY_EVERY = 10.0
_GRACE = 2.0
_PURGED = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)


class Outcome(enum.Enum):
    COMMITTED = enum.auto()
    #: None of it will ever be visible, so it may be sent again.
    ABORTED = enum.auto()
    #: Only the group's offsets can tell.
    UNKNOWN = enum.auto()


class Abandoned(Exception):
    """The transaction's partitions were given up, or the writer was closed."""


@dataclass(eq=False)
class Transaction:
    outputs: list[Output]
    offsets: list[TopicPartition]
    #: The consumer's group metadata, from when the offsets were read.
    membership: Any
    #: Whether the partitions are still held. The writer's thread calls it.
    is_wanted: Callable[[], bool]
    ended: threading.Event = field(default_factory=threading.Event)
    outcome: Outcome = Outcome.ABORTED
    error: Exception | None = None
    #: The output that `error` is about, if that is known.
    culprit: Output | None = None
    #: Whether it lasted long enough for the broker to abort it.
    is_overdue: bool = False


class Writer:
    def __init__(self, settings: Mapping[str, Any], report: Callable[[Exception], None]) -> None:
        self.routes = Routes(settings)
        self.timeout = TransactionState(settings).timeout
        self._report = report
        self._failures: list[tuple[KafkaError, Message]] = []
        failures = self._failures
        ours = {"on_delivery": lambda *failure: failures.append(failure), "delivery.report.only.error": True}
        self._settings = {**settings, **ours}
        self._open()
        self._asked: SimpleQueue[Transaction | None] = SimpleQueue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="partitioners-transactions", daemon=True)
        self._thread.start()

    def start(self, asked: Transaction) -> None:
        self._asked.put(asked)

    def close(self, *, wait: bool) -> None:
        """What is under way is aborted, unless its commit has begun."""
        self._is_closed = True
        self._asked.put(None)
        self._thread.join(self.timeout if wait else 0)

    def _open(self) -> None:
        self._producer = Producer(self._settings)
        self._is_ready = self._is_broken = False
        self.routes.use(self._producer)

    def _work(self) -> None:
        while not self._is_closed:
            with contextlib.suppress(Exception):  # the next transaction tries again, and tells
                # Early, since it ends what an earlier producer left open, for which an assignment would wait.
                self._initialize()
                self._producer.poll(0)
            with contextlib.suppress(Empty):
                if (asked := self._asked.get(timeout=1)) is not None:
                    self._write(asked)
                    asked.ended.set()
        self._producer.close(_SLICE)

    def _write(self, asked: Transaction) -> None:
        began_at = None
        try:
            self._initialize()
            self._failures.clear()
            self._producer.begin_transaction()
            began_at = time.monotonic()
            self._send(asked)
            self._send_offsets(asked)
            # From here on the partitions' next owner waits for our outcome. Until now it may have started,
            # and the group cannot refuse us if that owner is ourselves, in the same generation.
            self._check(asked)
            asked.outcome = Outcome.UNKNOWN
            self._insist(self._producer.commit_transaction, "commit a transaction")
            asked.outcome = Outcome.COMMITTED
        except Exception as error:
            asked.is_overdue = began_at is not None and time.monotonic() - began_at >= self.timeout
            asked.error = self._cause(asked, error)
            if self._is_ready and not self._is_broken:
                self._abort(asked)
            self._is_broken |= isinstance(error, KafkaException) and error.args[0].fatal()

    def _initialize(self) -> None:
        if self._is_broken:
            broken = self._producer
            self._open()
            broken.close(_SLICE)
        if not self._is_ready:
            self._insist(self._producer.init_transactions, "start its transactions")
            self._is_ready = True

    def _send(self, asked: Transaction) -> None:
        for output in asked.outputs:
            asked.culprit = output
            for record in output.records:
                while not self._queue(record):
                    self._check(asked)
        asked.culprit = None
        # Before the offsets, which would start the broker's clock while a managed topic holds the records.
        while self._producer.flush(_SLICE / 5):
            self._check(asked)
        self._check(asked)
        self.routes.learn({record.topic for output in asked.outputs for record in output.records})

    def _send_offsets(self, asked: Transaction) -> None:
        """If a broker dies just then, librdkafka's call may never return, whatever its timeout.

        So it gets a thread that can be left behind. The next producer's start aborts that transaction.
        """
        producer, answer = self._producer, Future[None]()

        def call() -> None:
            try:
                producer.send_offsets_to_transaction(asked.offsets, asked.membership, self.timeout)
                answer.set_result(None)
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=call, name="partitioners-offsets", daemon=True).start()
        try:
            answer.result(self.timeout + _GRACE)
        except TimeoutError:
            self._is_broken = True
            problem = "its offsets got no answer, so its producer is replaced"
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, problem)) from None

    def _queue(self, record: Record) -> bool:
        topic, value, key, partition, timestamp, headers = record
        try:
            self._producer.produce(topic, value, key, partition, None, None, timestamp, headers)
        except NoRouteYet:
            self.routes.learn([topic])
        except BufferError:
            self._producer.flush(0.01)
        else:
            return True
        return False

    def _cause(self, asked: Transaction, error: Exception) -> Exception:
        """Once a record has failed, later calls only say that the transaction has."""
        with contextlib.suppress(KafkaException):
            self._producer.poll(0)
        for failure, message in self._failures:
            if failure.code() not in _PURGED:
                sent = message.topic(), message.value() or None, message.key() or None
                sources = (
                    output
                    for output in asked.outputs
                    if any((r.topic, r.value or None, r.key or None) == sent for r in output.records)
                )
                asked.culprit = next(sources, None)
                problem = f"topic {message.topic()!r} did not take a record: {failure.str()}"
                return KafkaException(KafkaError(failure.code(), problem))
        return error

    def _abort(self, asked: Transaction) -> None:
        """A producer that cannot abort is replaced, and its successor's start ends the transaction."""
        try:
            transaction.retrying(self._producer.abort_transaction, self.timeout)
        except Exception as error:
            if isinstance(error, KafkaException) and error.args[0].code() == KafkaError._FENCED:
                asked.error = error
            self._is_broken = True

    def _insist(self, call: Callable[[float], None], what: str) -> None:
        """These calls go on where the last one left off, and one that has begun cannot be taken back."""
        say_at = time.monotonic() + _SAY_EVERY
        while not self._is_closed:
            try:
                return call(4 * _SLICE)
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise
                if time.monotonic() > say_at:
                    say_at += _SAY_EVERY
                    self._report(StoreUnavailable(f"KafkaStore still waits to {what}: {error.args[0].str()}"))
            time.sleep(retry.FIRST_PAUSE)
        raise Abandoned

    def _check(self, asked: Transaction) -> None:
        if self._failures:  # the records behind it would wait out their timeout
            raise KafkaException(self._failures[0][0])
        if self._is_closed or not asked.is_wanted():
            raise Abandoned
