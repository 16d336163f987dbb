"""Runs the holds of a growth on a real producer: the lock, the limits, and the records that fail there."""

import contextvars
import itertools
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, KafkaException, Message, cimpl

from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners._native.send.batches import check_record
from partitioners._native.send.events import Events
from partitioners._native.send.ledger import Ledger, Watch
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


class _Grown:
    """One topic that has grown. Its ledger tells of each outcome at once, so no wait needs a poll."""

    def __init__(self, topic: str, ledger: Ledger) -> None:
        self.topic, self.ledger, self.holds = topic, ledger, Holds[_Record]()
        self.watch = Watch(ledger, successes=True)
        self.reports: dict[int, OnReport] = {}
        self.tokens = itertools.count()


class Switch:
    """Never waits, and runs no callback."""

    def __init__(
        self, config: Mapping[str, Any], events: Events, notices: Notices, transaction: TransactionState
    ) -> None:
        #: The topics whose growth is not over. `Sender` makes no call here for any other.
        self.unsettled: set[str] = set()
        #: Those of them with a wait that `advance` has yet to end.
        self.waiting: set[str] = set()
        #: Called when a wait begins.
        self.on_wait: Callable[[], None] = lambda: None
        self.room, self.notices, self.transaction = Room(config), notices, transaction
        #: For each partition, the records and bytes that failed while they were held.
        self.failed: dict[tuple[str, int], tuple[int, int]] = {}
        self._events = events
        self._topics: dict[str, _Grown] = {}
        self._lock = threading.RLock()

    def diverts(self, topic: str, partition: int) -> bool:
        return self._topics[topic].holds.diverts(partition)

    def held(self, topic: str) -> int:
        with self._lock:
            return len(self._topics[topic].holds) if topic in self._topics else 0

    def on_growth(self, topic: str, ledger: Ledger, old_count: int, new_count: int) -> None:
        with self._lock:
            if topic not in self._topics:
                self._topics[topic] = _Grown(topic, ledger)
            self._change(topic, lambda holds: holds.on_growth(old_count, new_count, time.monotonic()))

    def wait_again(self, topic: str, old_count: int) -> None:
        """A record may get here just ahead of `on_growth`, which then waits for it anyway."""
        with self._lock:
            if topic in self._topics:
                self._change(topic, lambda holds: holds.wait_again(old_count, time.monotonic()))

    def on_transaction_end(self, *, committed: bool) -> None:
        for topic in list(self._topics):
            self._change(topic, lambda holds: holds.marks.on_transaction_end(committed=committed))

    def send(self, sender: Sender, producer: cimpl.Producer, *parts: Any) -> None:
        record = _Record(*parts)
        outlet = _Outlet(self, self._topics[record.topic], sender, producer)
        self._change(
            record.topic, lambda holds: holds.send(outlet, record.partition, record, time.monotonic())
        )

    def advance(self, sender: Sender, producer: cimpl.Producer) -> None:
        """Queue whatever need wait no longer."""
        for topic in self.waiting.copy():
            self._change(topic, _Outlet(self, self._topics[topic], sender, producer).advance)

    def purge(self) -> None:
        with self._lock:
            for grown in list(self._topics.values()):
                for record in grown.holds.take_all():
                    self.fail(record, KafkaError(KafkaError._PURGE_QUEUE))

    def fail(self, record: _Record, error: KafkaError) -> None:
        """Leave a held record's callback to the next poll or flush."""
        timestamp = TIMESTAMP_CREATE_TIME, record.timestamp or 0
        parts = {"key": to_bytes(record.key), "value": to_bytes(record.value)}
        message = Message(record.topic, record.partition, error=error, timestamp=timestamp, **parts)
        self._events.failed.append((record.callback, message))
        records, size = self.failed.get((record.topic, record.partition), (0, 0))
        size += sum(len(part or b"") for part in parts.values())
        self.failed[record.topic, record.partition] = records + 1, size
        self.transaction.lost = self.transaction.lost or error
        self.room.give_back(record.size)

    def _change(self, topic: str, change: Callable[[Holds[_Record]], None]) -> None:
        with self._lock:
            grown, was_waiting = self._topics[topic], topic in self.waiting
            try:
                change(grown.holds)
            finally:
                (self.unsettled.discard if grown.holds.is_settled else self.unsettled.add)(topic)
                (self.waiting.add if grown.holds.is_waiting else self.waiting.discard)(topic)
                if grown.holds.is_waiting and not was_waiting:
                    self.on_wait()
                elif grown.reports and not grown.holds.is_waiting:  # no outcome matters any more
                    grown.watch, grown.reports = Watch(grown.ledger, successes=True), {}


class _Outlet(NamedTuple):
    """Lasts for one call, since nothing of ours may keep the producer alive."""

    switch: Switch
    grown: _Grown
    sender: Sender
    producer: cimpl.Producer

    def advance(self, holds: Holds[_Record]) -> None:
        holds.advance(self)

    def backlog(self) -> int:
        # In this order, a record that is acknowledged meanwhile can only make us wait longer.
        backlog = self.grown.ledger.backlog()
        for token, error in self.grown.watch.take():
            if on_report := self.grown.reports.pop(token, None):
                on_report(not error)
        return backlog

    def queue(self, record: _Record, header: Header, on_report: OnReport) -> None:
        topic, value, key, partition, callback, timestamp, headers, *_ = record
        headers = headers if header is None else [*header_pairs(headers), header]
        grown, token = self.grown, next(self.grown.tokens)
        grown.reports[token] = on_report
        is_watched = False
        try:
            is_watched = self.sender.forward_watched(
                self.producer, grown.watch, token, topic, value, key, partition, callback, timestamp, headers
            )
        finally:
            if not is_watched:
                grown.reports.pop(token, None)
                on_report(False)

    def keep(self, record: _Record) -> _Record:
        self.switch.transaction.refuse_unless_open()
        self.sender.users.refuse_unless_open()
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
            self.switch.fail(record, refusal.args[0])
            text = "a record for new partition %d of %r was refused: %s"
            self.switch.notices.say(logging.ERROR, text, record.partition, record.topic, refusal.args[0])
        else:
            self.switch.room.give_back(record.size)

    def on_cleared(self, since: float) -> None:
        text = "topic %r: records for its new partitions waited up to %.3f s"
        self.switch.notices.say(logging.INFO, text, self.grown.topic, time.monotonic() - since)
