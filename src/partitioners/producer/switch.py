"""Runs the holds of a growth on a real producer: the lock, the limits, and the records that fail there."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, KafkaException, Message, cimpl

from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners._native.send.batches import check_record
from partitioners._native.send.sender import Sender
from partitioners.moves.holds import Header, Holds, OnReport
from partitioners.producer.notices import Notices
from partitioners.producer.room import Room
from partitioners.producer.transaction import TransactionState
from partitioners.records import DeliveryCallback


class _Record(NamedTuple):
    topic: str
    value: Any
    key: Any
    partition: int
    callback: DeliveryCallback | None
    timestamp: int | None
    headers: Any
    #: Of one that is held: what it takes of the room, and the context that tracing reads later.
    size: int = 0
    context: contextvars.Context | None = None


class Switch:
    """Never waits, and sends only in its callers' threads."""

    def __init__(self, config: Mapping[str, Any], notices: Notices, transaction: TransactionState) -> None:
        #: The topics with anything left to do. While it is empty, `Sender` makes no call here.
        self.unsettled: set[str] = set()
        self.room, self.notices, self.transaction = Room(config), notices, transaction
        self._holds = Holds[_Record]()
        self.diverts = self._holds.diverts
        self._default_callback = config.get("on_delivery")
        #: Held records that will never be sent, whose callbacks the next poll or flush runs.
        self._failed: list[tuple[_Record, KafkaError]] = []
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return self.room.records + len(self._failed)

    def on_growth(self, topic: str, old_count: int, new_count: int) -> None:
        self._change(self._holds.on_growth, topic, old_count, new_count, time.monotonic())

    def wait_again(self, topic: str, old_count: int) -> None:
        self._change(self._holds.wait_again, topic, old_count, time.monotonic())

    def on_transaction_end(self, *, committed: bool) -> None:
        self._change(lambda: self._holds.marks.on_transaction_end(committed=committed))

    def send(self, sender: Sender, producer: cimpl.Producer, *parts: Any) -> None:
        record, outlet = _Record(*parts), _Outlet(self, sender, producer)
        self._change(self._holds.send, outlet, record.topic, record.partition, record, time.monotonic())

    def advance(self, sender: Sender, producer: cimpl.Producer) -> bool:
        """Queue whatever need wait no longer, and return whether `serve` has callbacks to run."""
        if self._holds.is_waiting:
            self._change(self._holds.advance, _Outlet(self, sender, producer))
        return bool(self._failed)

    def serve(self, sender: Sender, producer: cimpl.Producer) -> int:
        """Advance, and run the callbacks of held records that failed. Return how many those were."""
        served = 0
        while self.advance(sender, producer):
            if failed := self._change(lambda: self._failed and self._failed.pop(0)):
                served += 1
                self._report(*failed)
        return served

    def purge(self) -> None:
        def fail_all() -> None:
            for record in self._holds.take_all():
                self.room.give_back(record.size)
                self.fail(record, KafkaError(KafkaError._PURGE_QUEUE))

        self._change(fail_all)

    def fail(self, record: _Record, error: KafkaError) -> None:
        self._failed.append((record, error))
        self.transaction.lost = self.transaction.lost or error

    def tracking(self, record: _Record, on_report: OnReport) -> DeliveryCallback:
        """Return the record's delivery callback, which tells the holds first."""
        callback = record.callback or self._default_callback

        def delivered(error: KafkaError | None, message: Message) -> None:
            self._change(on_report, error is None)
            if callback:
                callback(error, message)

        return delivered

    def _change(self, call: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            try:
                return call(*arguments)
            finally:
                # Never empty in between, since it is read without the lock.
                topics = self._holds.topics() | {record.topic for record, _ in self._failed[:1]}
                self.unsettled |= topics
                self.unsettled &= topics

    def _report(self, record: _Record, error: KafkaError) -> None:
        if callback := record.callback or self._default_callback:
            timestamp = TIMESTAMP_CREATE_TIME, record.timestamp or 0
            parts = {"key": to_bytes(record.key), "value": to_bytes(record.value)}
            callback(
                error, Message(record.topic, record.partition, error=error, timestamp=timestamp, **parts)
            )


class _Outlet(NamedTuple):
    """Lasts for one call, since nothing of ours may keep the producer alive."""

    switch: Switch
    sender: Sender
    producer: cimpl.Producer

    def backlog(self) -> int:
        return cimpl.Producer.__len__(self.producer)

    def queue(self, record: _Record, header: Header, on_report: OnReport) -> None:
        topic, value, key, partition, _, timestamp, headers, *_ = record
        headers = headers if header is None else [*header_pairs(headers), header]
        delivered = self.switch.tracking(record, on_report)
        self.sender.forward(self.producer, topic, value, key, partition, delivered, timestamp, headers)

    def keep(self, record: _Record) -> _Record:
        self.switch.transaction.refuse_unless_open()
        check_record(record.value, record.key, record.timestamp, record.headers)
        headers = None if record.headers is None else header_pairs(record.headers)
        size = len(to_bytes(record.value) or b"") + len(to_bytes(record.key) or b"")
        size += sum(len(name) + len(value or b"") for name, value in headers or ())
        self.switch.room.take(size)
        timestamp = record.timestamp or int(time.time() * 1000)
        return record._replace(
            timestamp=timestamp, headers=headers, size=size, context=contextvars.copy_context()
        )

    def release(self, record: _Record, header: Header, on_report: OnReport) -> None:
        assert record.context is not None
        try:
            record.context.run(self.queue, record, header, on_report)
        except KafkaException as refusal:
            error = refusal.args[0]
            on_report(False)
            self.switch.fail(record, error)
            text = "a record for new partition %d of %r was refused: %s"
            self.switch.notices.say(logging.ERROR, text, record.partition, record.topic, error)
        self.switch.room.give_back(record.size)

    def on_cleared(self, topic: str, since: float) -> None:
        text = "topic %r: records for its new partitions waited up to %.3f s"
        self.switch.notices.say(logging.INFO, text, topic, time.monotonic() - since)
