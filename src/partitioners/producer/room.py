"""Accounts for the records that wait: within the limits of librdkafka's own queue, and until they leave."""

import math
from collections.abc import Mapping
from typing import Any

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, KafkaException

from partitioners._native.rules.spans import to_bytes
from partitioners._native.send.backports import new_message
from partitioners._native.send.events import Events
from partitioners.producer.track import Record, Track
from partitioners.producer.transaction import TransactionState
from partitioners.settings.client import number_in

_TIMEOUT = ("message.timeout.ms", "delivery.timeout.ms")


class Room:
    def __init__(self, config: Mapping[str, Any], events: Events, transaction: TransactionState) -> None:
        self.records = 0
        #: How many records have left, sent or failed.
        self.released = 0
        #: For each partition, the records and bytes that failed while they waited.
        self.failed: dict[tuple[str, int], tuple[int, int]] = {}
        self._events, self._transaction = events, transaction
        self._bytes = 0
        self._most_records = number_in(config, "queue.buffering.max.messages", 100_000) or 2**31
        self.most_bytes = number_in(config, "queue.buffering.max.kbytes", 1 << 20) << 10
        self._largest = number_in(config, "message.max.bytes", 1_000_000)
        timeout_ms = int(transaction.timeout * 1000) if transaction.is_transactional else 300_000
        for name in filter(_TIMEOUT.__contains__, config):  # of a setting and its alias the later one counts
            timeout_ms = number_in(config, name, timeout_ms)
        #: How long librdkafka would keep a record that it cannot send, in seconds.
        self.timeout = timeout_ms / 1000 or math.inf

    def likely_fits(self, queued: int, records: int, size: int) -> bool:
        """Whether librdkafka's queue takes these records, if the `queued` ones in it are like them."""
        total = queued + records
        return total <= self._most_records and total * size <= self.most_bytes * records

    def take(self, size: int) -> None:
        """Raises what the stock `produce` would."""
        self._transaction.refuse_unless_open()
        if size > self._largest:
            problem = "Unable to produce message: Broker: Message size too large"
            raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, problem))
        if self.records >= self._most_records or self._bytes + size > self.most_bytes:
            raise BufferError("Local: Queue full, of records that are held: stats() says why. Call poll()")
        self.records += 1
        self._bytes += size

    def give_back(self, size: int) -> None:
        self.records -= 1
        self._bytes -= size
        self.released += 1

    def fail(self, track: Track, record: Record, error: KafkaError, partition: int | None = None) -> None:
        """Leave a record's callback to the next poll or flush. It counts where it was last bound for."""
        if partition is None:
            places = [*record.places.values(), record.explicit]
            partition = next((place for place in reversed(places) if place is not None and place >= 0), -1)
        timestamp = TIMESTAMP_CREATE_TIME, record.timestamp or 0
        parts = {"key": to_bytes(record.key), "value": to_bytes(record.value)}
        message = new_message(track.topic, partition, error=error, timestamp=timestamp, **parts)
        self._events.failed.append((record.callback, message))
        records, size = self.failed.get((track.topic, partition), (0, 0))
        size += sum(len(part or b"") for part in parts.values())
        self.failed[track.topic, partition] = records + 1, size
        if partition >= 0:
            track.tally.add_explicit(partition)
        self._transaction.lost = self._transaction.lost or error
        self.give_back(record.size)
