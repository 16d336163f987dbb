"""Bounds the records that wait for new partitions, by the limits of librdkafka's own queue."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from partitioners.settings.client import number_in


class Room:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.records = 0
        #: How many records have left, sent or failed.
        self.released = 0
        self._bytes = 0
        self._most_records = number_in(config, "queue.buffering.max.messages", 100_000) or 2**31
        self.most_bytes = number_in(config, "queue.buffering.max.kbytes", 1 << 20) << 10
        self._largest = number_in(config, "message.max.bytes", 1_000_000)

    def likely_fits(self, queued: int, records: int, size: int) -> bool:
        """Whether librdkafka's queue takes these records, if the `queued` ones in it are like them."""
        total = queued + records
        return total <= self._most_records and total * size <= self.most_bytes * records

    def take(self, size: int) -> None:
        """Raises what the stock `produce` would."""
        if size > self._largest:
            problem = "Unable to produce message: Broker: Message size too large"
            raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, problem))
        if self.records >= self._most_records or self._bytes + size > self.most_bytes:
            raise BufferError("Local: Queue full, of records that wait for new partitions. Call poll()")
        self.records += 1
        self._bytes += size

    def give_back(self, size: int) -> None:
        self.records -= 1
        self._bytes -= size
        self.released += 1
