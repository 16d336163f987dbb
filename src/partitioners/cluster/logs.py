"""Reads and writes the small topics in which this library keeps its own records."""

import functools
import itertools
import math
import time
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient, blocking
from partitioners.errors import reason_for

_FIRST_LOOK, _SLOWEST_LOOK = 0.002, 0.05


class Record(NamedTuple):
    offset: int
    at_ms: int
    value: bytes
    topic: str = ""
    partition: int = 0

    @property
    def where(self) -> str:
        return f"offset {self.offset} of {self.topic} [{self.partition}]"

    @classmethod
    def of(cls, message: Message) -> "Record":
        place = message.topic() or "", message.partition() or 0
        return cls(message.offset() or 0, message.timestamp()[1], message.value() or b"", *place)


def read(
    side: SideClient, topic: str, partition: int = 0, start: int = OFFSET_BEGINNING
) -> list[Record] | None:
    """Return the records from `start` to the end: none if the topic is missing, None if it is forbidden."""
    reply = topics.partitions(side, topic)
    if reply.error is None and partition in reply.leaderless:
        raise topics.unavailable(f"the topic {topic!r} cannot be read: it has no leader")
    records: list[Record] = []
    if (code := reply.error) is None:
        with side.reader() as reader:
            code = _read_into(records, reader, TopicPartition(topic, partition, start))
    if code == KafkaError._PARTITION_EOF or reason_for(code) == "missing":
        return records
    if reason_for(code) == "forbidden":
        return None
    raise topics.unavailable(f"the topic {topic!r} cannot be read: {KafkaError(code).str()}")


def append(
    side: SideClient, topic: str, partition: int, key: bytes, value: bytes, patience: float = math.inf
) -> Record:
    """Return the record once it is stored. After a `KafkaException` it may be there, or may yet arrive."""
    writer, reports, deadline = side.writer(), list[Message](), time.monotonic() + patience
    writer.produce(topic, value, key, partition, lambda _, message: reports.append(message))
    for looks in itertools.count(1):
        if reports or time.monotonic() > deadline:
            break
        # Briefly, since another thread's poll may serve the report.
        blocking(functools.partial(writer.poll, min(looks * _FIRST_LOOK, _SLOWEST_LOOK)))
    error = reports[0].error() if reports else KafkaError(KafkaError._TIMED_OUT)
    if error is not None:
        raise KafkaException(
            KafkaError(error.code(), f"the topic {topic!r} cannot be written: {error.str()}")
        )
    return Record.of(reports[0])


def _read_into(records: list[Record], reader: Consumer, start: TopicPartition) -> int:
    """Return the code of the event that ended the reading."""
    heard_at = time.monotonic()
    reader.assign([start])
    try:
        while (left := heard_at + TIMEOUT - time.monotonic()) > 0:
            if (message := reader.poll(left)) is None:
                continue
            if (error := message.error()) is None:
                heard_at = time.monotonic()
                records.append(Record.of(message))
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                return error.code()
        return KafkaError._TIMED_OUT
    finally:
        reader.unassign()
