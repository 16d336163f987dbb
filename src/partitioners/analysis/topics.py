"""Reads a topic's keys up to its current end. It joins no group and commits nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from datetime import datetime
from typing import Any, TypeAlias

import pyarrow as pa
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from partitioners.analysis.cluster import TIMEOUT, Connection
from partitioners.analysis.counts import Database, KeyCounts, closed_on_error

#: Called with the offsets read so far and the offsets to read.
Progress: TypeAlias = Callable[[int, int], None]

_HELD_KEYS, _HELD_BYTES = 200_000, 32 << 20
_STALL = 3 * TIMEOUT
_FORCED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}
_DEFAULTS = {"group.id": "partitioners-reader", "fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10}


def count_topic(
    topic: str,
    settings: Mapping[str, Any],
    *,
    last: int | None = None,
    since: datetime | None = None,
    progress: Progress | None = None,
) -> tuple[KeyCounts, int]:
    """Return the counts of a topic's keys, and its number of partitions."""
    with closed_on_error(Database()) as database:
        partitions = read_into(database, topic, settings, last, since, progress)
        return KeyCounts(database, "SELECT key, n FROM seen"), partitions


def read_into(
    database: Database,
    topic: str,
    settings: Mapping[str, Any],
    last: int | None,
    since: datetime | None,
    progress: Progress | None,
) -> int:
    """Fill the table `seen` with key, part and n, and return the number of partitions."""
    connection = Connection(settings)
    database.connection.execute("CREATE TABLE seen (key BLOB, part INTEGER, n BIGINT)")
    held: Counter[tuple[bytes | None, int | None]] = Counter()
    held_bytes = 0

    def store() -> None:
        keys = pa.array((key for key, _ in held), pa.large_binary())
        parts = pa.array((part for _, part in held), pa.int32())
        database.append("seen", {"key": keys, "part": parts, "n": pa.array(held.values(), pa.int64())})
        held.clear()

    with closing(Consumer({**_DEFAULTS, **connection.config, **_FORCED})) as consumer:
        partitions = connection.partitions(consumer, topic)
        with connection.explaining(consumer):
            spans = _spans(consumer, topic, partitions, last, since)
        for messages in _read(consumer, topic, spans, progress):
            places = [(message.key(), message.partition()) for message in messages]
            held.update(places)
            held_bytes += sum(len(key) for key, _ in places if key)
            if len(held) > _HELD_KEYS or held_bytes > _HELD_BYTES:
                store()
                held_bytes = 0
    store()
    return partitions


def _spans(
    consumer: Consumer, topic: str, partitions: int, last: int | None, since: datetime | None
) -> dict[int, range]:
    """Return the offsets to read, for each partition that has any."""

    def offsets_at(timestamp: int) -> list[int]:
        asked = [TopicPartition(topic, partition, timestamp) for partition in range(partitions)]
        found = consumer.offsets_for_times(asked, TIMEOUT)
        for each in found:
            if each.error is not None:
                raise KafkaException(each.error)
        return [each.offset for each in found]

    ends, starts = offsets_at(-1), offsets_at(-2)
    if since is not None:
        found = offsets_at(max(int(since.timestamp() * 1000), 0))
        starts = [end if start < 0 else start for start, end in zip(found, ends, strict=True)]
    if last is not None:
        starts = [max(start, end - last) for start, end in zip(starts, ends, strict=True)]
    return {partition: span for partition, span in enumerate(map(range, starts, ends)) if span}


def _read(
    consumer: Consumer, topic: str, spans: dict[int, range], progress: Progress | None
) -> Iterator[list[Message]]:
    consumer.assign([TopicPartition(topic, partition, span.start) for partition, span in spans.items()])
    ends = {partition: span.stop for partition, span in spans.items()}
    total, done, heard = sum(map(len, spans.values())), 0, time.monotonic()
    batch = 1
    while ends:
        records, size = [], 1
        for message in consumer.consume(batch, 0.1):
            partition, offset, error = message.partition() or 0, message.offset() or 0, message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # we need no group
                    continue
                raise KafkaException(error)
            heard, size = time.monotonic(), max(size, len(message))
            end = ends.get(partition, 0)
            if error is None and offset < end:
                records.append(message)
            # The last offsets may be transaction markers or compacted away, so the end event counts too.
            if end and (error is not None or offset >= end - 1):
                del ends[partition]
                consumer.pause([TopicPartition(topic, partition)])
        batch = max(min(2 * batch, 5000, _HELD_BYTES // size), 1)
        yield records
        done += len(records)
        if progress:
            progress(done, total)
        if time.monotonic() - heard > _STALL:
            raise ConnectionError(
                f"partitions {sorted(ends)[:10]} of {topic!r} gave nothing for {_STALL:.0f} s"
            )
