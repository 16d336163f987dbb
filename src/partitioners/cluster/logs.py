"""Reads the small topics in which this library keeps its own records."""

import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.errors import reason_for


def read_whole(side: SideClient, topic: str) -> list[bytes] | None:
    """Return the values in partition 0: none if the topic is missing, and None if it may not be read."""
    reply = topics.partitions(side, topic)
    if reply.error is None and 0 in reply.leaderless:
        raise _unreadable(topic, "it has no leader")
    values: list[bytes] = []
    if (code := reply.error) is None:
        with side.reader() as reader:
            code = _read_into(values, reader, topic)
    if code == KafkaError._PARTITION_EOF or reason_for(code) == "missing":
        return values
    if reason_for(code) == "forbidden":
        return None
    raise _unreadable(topic, KafkaError(code).str())


def _read_into(values: list[bytes], reader: Consumer, topic: str) -> int:
    """Return the code of the event that ended the reading."""
    heard_at = time.monotonic()
    reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    try:
        while (left := heard_at + TIMEOUT - time.monotonic()) > 0:
            if (message := reader.poll(left)) is None:
                continue
            if (error := message.error()) is not None:
                return error.code()
            heard_at = time.monotonic()
            values.append(message.value() or b"")
        return KafkaError._TIMED_OUT
    finally:
        reader.unassign()


def _unreadable(topic: str, cause: str) -> KafkaException:
    problem = f"the topic {topic!r} cannot be read: {cause}"
    return KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, problem, retriable=True))
