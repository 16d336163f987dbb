"""Keeps a key's order while its topic grows: records for new partitions wait for those sent before.

Nothing is tracked until a topic grows. From then on each record that we queue is, so once librdkafka
holds no more than those, every earlier one has been acknowledged or has failed.
"""

import contextvars
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, KafkaException, Message, cimpl

from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners._native.send.batches import check_record
from partitioners.producer.ordering import number
from partitioners.producer.topic import log
from partitioners.records import DeliveryCallback

if TYPE_CHECKING:
    from partitioners._native.send.sender import Sender

#: On a producer's first record to each new partition. Its value is "1:" and the count before the growth.
SWITCH_HEADER = "partitioners.switch"


class _Record(NamedTuple):
    topic: str
    value: Any
    key: Any
    partition: int
    callback: DeliveryCallback | None
    timestamp: int | None
    headers: Any


@dataclass
class _Stage:
    """One growth of one topic. Stages end in order, since a key can move again in the next."""

    topic: str
    old_count: int
    held: deque[tuple[_Record, int, contextvars.Context]] = field(default_factory=deque)
    started: float = field(default_factory=time.monotonic)
    is_cleared: bool = False


class Switch:
    """Runs only in its callers' threads, and never waits. `Sender` reads the public collections."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.stages: list[_Stage] = []
        #: For each topic, the new partitions that have not had the header, with the count before them.
        self.unmarked: dict[str, dict[int, int]] = {}
        #: Held records that will never be sent, whose callbacks the next poll or flush runs.
        self.failed: list[tuple[_Record, KafkaError]] = []
        self.released = 0
        #: What has made the open transaction lose a held record.
        self.transaction_error: KafkaError | None = None
        self._default_callback = config.get("on_delivery")
        self._most_records = _limit(config, "queue.buffering.max.messages", 100_000) or 2**31
        self._most_bytes = _limit(config, "queue.buffering.max.kbytes", 1 << 20) << 10
        self._largest = _limit(config, "message.max.bytes", 1_000_000)
        self._is_transactional = bool(config.get("transactional.id"))
        self._is_in_transaction = False
        self._marked_in_transaction: list[tuple[str, int, int]] = []
        self._lock = threading.RLock()
        self._held = self._held_bytes = 0
        self._queued_since: set[object] = set()

    def __len__(self) -> int:
        return self._held + len(self.failed)

    def on_growth(self, topic: str, old_count: int, new_count: int) -> None:
        with self._lock:
            self.unmarked.setdefault(topic, {}).update(dict.fromkeys(range(old_count, new_count), old_count))
            self.wait_again(topic, old_count)

    def wait_again(self, topic: str, old_count: int) -> None:
        """Make later records for the new partitions wait for all that is queued by now."""
        with self._lock:
            last = self.stages[-1] if self.stages else None
            if last is None or last.is_cleared or (last.topic, last.old_count) != (topic, old_count):
                self.stages.append(_Stage(topic, old_count))
            if len(self.stages) == 1:
                self._queued_since = set()

    def send(self, sender: "Sender", producer: cimpl.Producer, *parts: Any) -> None:
        record = _Record(*parts)
        with self._lock:
            self.advance(sender, producer)
            stage = next(
                (
                    s
                    for s in reversed(self.stages)
                    if s.topic == record.topic and record.partition >= s.old_count
                ),
                None,
            )
            if stage is None:
                old_count = self.unmarked.get(record.topic, {}).get(record.partition)
                self._queue(sender, producer, record)
                if old_count is not None:
                    self.wait_again(record.topic, old_count)
                return None
            if self._is_transactional and not self._is_in_transaction:
                raise KafkaException(KafkaError(KafkaError._STATE, "Unable to produce: no open transaction"))
            check_record(record.value, record.key, record.timestamp, record.headers)
            headers = None if record.headers is None else header_pairs(record.headers)
            size = len(to_bytes(record.value) or b"") + len(to_bytes(record.key) or b"")
            size += sum(len(name) + len(value or b"") for name, value in headers or ())
            if size > self._largest:
                return self._queue(sender, producer, record)  # for librdkafka's own refusal
            if self._held >= self._most_records or self._held_bytes + size > self._most_bytes:
                raise BufferError("Local: Queue full, of records that wait for new partitions. Call poll()")
            record = record._replace(timestamp=record.timestamp or int(time.time() * 1000), headers=headers)
            stage.held.append((record, size, contextvars.copy_context()))  # which tracing reads later
            self._held += 1
            self._held_bytes += size

    def advance(self, sender: "Sender", producer: cimpl.Producer) -> None:
        """Queue whatever need wait no longer."""
        with self._lock:
            while self.stages:
                stage = self.stages[0]
                # In this order, a report that another thread serves meanwhile can only make us wait longer.
                if not stage.is_cleared and cimpl.Producer.__len__(producer) > len(self._queued_since):
                    return
                if not stage.is_cleared and self._send_headers(sender, producer, stage):
                    return
                stage.is_cleared = True
                while stage.held:
                    record, _, context = stage.held[0]
                    try:
                        context.run(self._queue, sender, producer, record)
                    except BufferError:
                        return
                    except KafkaException as error:
                        self._fail(record, error.args[0])
                    self._pop(stage)
                waited = time.monotonic() - stage.started
                log.info("topic %r: records for its new partitions waited up to %.3f s", stage.topic, waited)
                self._queued_since = set()
                del self.stages[0]

    def serve(self, sender: "Sender", producer: cimpl.Producer) -> int:
        """Advance, and run the callbacks of held records that failed. Return how many those were."""
        self.advance(sender, producer)
        served = 0
        while True:
            with self._lock:
                if not self.failed:
                    return served
                record, error = self.failed.pop(0)
            served += 1
            if callback := record.callback or self._default_callback:
                timestamp = TIMESTAMP_CREATE_TIME, record.timestamp or 0
                parts = {"key": to_bytes(record.key), "value": to_bytes(record.value)}
                callback(
                    error, Message(record.topic, record.partition, error=error, timestamp=timestamp, **parts)
                )

    def purge(self) -> None:
        with self._lock:
            for stage in self.stages:
                while stage.held:
                    self._fail(self._pop(stage), KafkaError(KafkaError._PURGE_QUEUE))

    def on_begin(self) -> None:
        with self._lock:
            self._is_in_transaction, self.transaction_error = True, None

    def on_ending(self) -> None:
        """Hold nothing more, not even for a callback, since it would outlive its transaction."""
        with self._lock:
            self._is_in_transaction = False

    def on_end(self, *, committed: bool) -> None:
        with self._lock:
            # No consumer will see a header that was aborted.
            for mark in () if committed else self._marked_in_transaction:
                self._unmark(*mark)
            self._marked_in_transaction.clear()

    def _send_headers(self, sender: "Sender", producer: cimpl.Producer, stage: _Stage) -> bool:
        """Queue the first record for each partition that needs the header, and return whether there was one.

        The others wait once more, so that if it fails, the next one can carry the header in its place.
        """
        unmarked = self.unmarked.get(stage.topic, {})
        # Backwards, so that each partition ends up with its first.
        firsts = {held[0].partition: held for held in reversed(stage.held) if held[0].partition in unmarked}
        for held in firsts.values():
            try:
                held[2].run(self._queue, sender, producer, held[0])
            except BufferError:
                break
            except KafkaException as error:
                self._fail(held[0], error.args[0])
            self._pop(stage, next(at for at, each in enumerate(stage.held) if each is held))
        if firsts:
            self._queued_since = set()
        return bool(firsts)

    def _queue(self, sender: "Sender", producer: cimpl.Producer, record: _Record) -> None:
        topic, partition, headers = record.topic, record.partition, record.headers
        old_count = self.unmarked.get(topic, {}).get(partition)
        if old_count is not None:
            headers = [*header_pairs(headers), (SWITCH_HEADER, b"1:%d" % old_count)]
        tracked, callback = self._queued_since, record.callback or self._default_callback

        def delivered(error: KafkaError | None, message: Message) -> None:
            tracked.discard(delivered)
            if error is not None and old_count is not None:
                self._unmark(topic, partition, old_count)
            if callback:
                callback(error, message)

        tracked.add(delivered)
        try:
            sender.forward(
                producer, topic, record.value, record.key, partition, delivered, record.timestamp, headers
            )
        except BaseException:
            tracked.discard(delivered)
            raise
        if old_count is not None:
            del self.unmarked[topic][partition]
            if not self.unmarked[topic]:
                del self.unmarked[topic]
            if self._is_transactional:
                self._marked_in_transaction.append((topic, partition, old_count))

    def _unmark(self, topic: str, partition: int, old_count: int) -> None:
        with self._lock:
            self.unmarked.setdefault(topic, {})[partition] = old_count

    def _pop(self, stage: _Stage, position: int = 0) -> _Record:
        record, size, _ = stage.held[position]
        del stage.held[position]
        self._held -= 1
        self._held_bytes -= size
        self.released += 1
        return record

    def _fail(self, record: _Record, error: KafkaError) -> None:
        if error.code() != KafkaError._PURGE_QUEUE:
            log.error(
                "a record for new partition %d of %r was refused: %s", record.partition, record.topic, error
            )
        self.failed.append((record, error))
        self.transaction_error = self.transaction_error or error


def _limit(config: Mapping[str, Any], name: str, default: int) -> int:
    given = number(config.get(name))
    return default if given is None else given
