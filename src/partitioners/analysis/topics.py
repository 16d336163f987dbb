"""Reads a topic's keys up to its current end. It joins no group and commits nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import Any, TypeAlias

import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, Message

from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.analysis.counts import Database, KeyCounts, closed_on_error
from partitioners.cluster import offsets, topics
from partitioners.cluster.side import SideClient
from partitioners.cluster.tails import read_spans

#: Called with the offsets read so far and the offsets to read.
Progress: TypeAlias = Callable[[int, int], None]
#: Called with each batch of records.
Watcher: TypeAlias = Callable[[Sequence[Message]], None]

_HELD_KEYS, _HELD_BYTES = 200_000, 32 << 20
_TRANSACTION_WAIT = 3.0
_STALL = 30.0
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
    config = client_config(settings)
    with closed_on_error(Database()) as database, SideClient(config) as side:
        partitions, _ = read_into(database, side, topic, config, last, since, progress)
        return KeyCounts(database, "SELECT key, n FROM seen"), partitions


def read_into(
    database: Database,
    side: SideClient,
    topic: str,
    config: Mapping[str, Any],
    last: int | None,
    since: datetime | None,
    progress: Progress | None,
    watch: Callable[[int], Watcher | None] = lambda partitions: None,
) -> tuple[int, int]:
    """Fill the table `seen` with key, part and n. `watch` gets the count, once the range is fixed.

    Return the number of partitions, and of the offsets that an open transaction kept from being read.
    """
    database.connection.execute("CREATE TABLE seen (key BLOB, part INTEGER, n BIGINT)")
    held: Counter[tuple[bytes | None, int | None]] = Counter()
    held_bytes = 0

    def store() -> None:
        keys = pa.array((key for key, _ in held), pa.large_binary())
        parts = pa.array((part for _, part in held), pa.int32())
        database.append("seen", {"key": keys, "part": parts, "n": pa.array(held.values(), pa.int64())})
        held.clear()

    with closing(Consumer({**_DEFAULTS, **config, **_FORCED})) as consumer:
        with side.explaining():
            partitions = topics.existing(side, topic, PATIENCE).count
            found = offsets.high_watermarks(side, topic, range(partitions))
            highs = [found[partition] for partition in range(partitions)]
            ends = _stable_ends(consumer, topic, highs)
            spans = _spans(consumer, topic, ends, last, since)
        unread = sum(highs) - sum(ends)
        if unread and not spans:
            raise ConnectionError(
                f"an open transaction hides all {unread:,} offsets of {topic!r}. Try again later"
            )
        watcher = watch(partitions)
        for messages in _read(consumer, topic, spans, progress):
            if watcher:
                watcher(messages)
            places = [(message.key(), message.partition()) for message in messages]
            held.update(places)
            held_bytes += sum(len(key) for key, _ in places if key)
            if len(held) > _HELD_KEYS or held_bytes > _HELD_BYTES:
                store()
                held_bytes = 0
    store()
    return partitions, unread


def _offsets_at(consumer: Consumer, topic: str, partitions: int, timestamp: int) -> list[int]:
    found = offsets.by_number(consumer, topic, range(partitions), timestamp)
    return [found[partition] for partition in range(partitions)]


def _stable_ends(consumer: Consumer, topic: str, highs: list[int]) -> list[int]:
    """Give the transactions that are open now a moment to end."""
    deadline = time.monotonic() + _TRANSACTION_WAIT
    while True:
        ends = list(map(min, highs, _offsets_at(consumer, topic, len(highs), OFFSET_END)))
        if ends == highs or time.monotonic() > deadline:
            return ends
        time.sleep(0.1)


def _spans(
    consumer: Consumer, topic: str, ends: list[int], last: int | None, since: datetime | None
) -> dict[int, range]:
    """Return the offsets to read, for each partition that has any."""
    starts = _offsets_at(consumer, topic, len(ends), OFFSET_BEGINNING)
    if since is not None:
        found = _offsets_at(consumer, topic, len(ends), max(int(since.timestamp() * 1000), 0))
        starts = [end if start < 0 else start for start, end in zip(found, ends, strict=True)]
    if last is not None:
        starts = [max(start, end - last) for start, end in zip(starts, ends, strict=True)]
    return {partition: span for partition, span in enumerate(map(range, starts, ends)) if span}


def _read(
    consumer: Consumer, topic: str, spans: dict[int, range], progress: Progress | None
) -> Iterator[list[Message]]:
    total, done = sum(map(len, spans.values())), 0
    for records in read_spans(consumer, topic, spans, stall=_STALL):
        yield records
        done += len(records)
        if progress:
            progress(done, total)
