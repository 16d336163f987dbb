"""Reads a topic's keys up to its current end. It joins no group and commits nothing."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import Any, TypeAlias

import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, Message

from partitioners._native.schedule.key_tally import KeyTally
from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.analysis.counts import Database, KeyCounts, closed_on_error
from partitioners.cluster import offsets, topics
from partitioners.cluster.patience import patiently
from partitioners.cluster.side import SideClient
from partitioners.cluster.tails import KeyReader, read_spans

#: Called with the offsets read so far and the offsets to read.
Progress: TypeAlias = Callable[[int, int], None]
#: Called with each batch of records.
Watcher: TypeAlias = Callable[[Sequence[Message]], None]

_FEW_ROWS = 4_000_000
_TRANSACTION_WAIT = 3.0
_STALL = 30.0
_FORCED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}
_DEFAULTS = {
    "group.id": "partitioners-reader",
    "fetch.wait.max.ms": 50,
    "fetch.queue.backoff.ms": 10,
    # Long enough for a large fetch, and short enough to leave a frozen broker before a stall is declared.
    "socket.timeout.ms": 20_000,
}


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

    def look(partitions: int) -> tuple[int, dict[int, range]]:
        found = offsets.high_watermarks(side, topic, range(partitions))
        highs = [found[partition] for partition in range(partitions)]
        ends = _stable_ends(consumer, topic, highs)
        return sum(highs) - sum(ends), _spans(consumer, topic, ends, last, since)

    seen = _Seen(database)
    with closing(KeyReader({**_DEFAULTS, **config, **_FORCED})) as reader:
        consumer = reader.consumer
        with side.explaining():
            partitions = topics.existing(side, topic, PATIENCE).count
            unread, spans = patiently(lambda: look(partitions))
        if unread and not spans:
            raise ConnectionError(
                f"an open transaction hides all {unread:,} offsets of {topic!r}. Try again later"
            )
        watcher = watch(partitions)
        total = sum(map(len, spans.values()))
        with closing(
            _count_watched(consumer, topic, spans, seen.tally, watcher)
            if watcher
            else reader.count(topic, spans, seen.tally, _STALL)
        ) as steps:
            for done in steps:
                if seen.tally.is_full:
                    seen.store()
                if progress:
                    progress(done, total)
    seen.finish()
    return partitions, unread


class _Seen:
    """Moves a tally's rows to the table `seen`, whose size follows the distinct keys and not the records."""

    def __init__(self, database: Database) -> None:
        self.tally, self._database = KeyTally(), database
        self._rows, self._next_look = 0, _FEW_ROWS
        database.connection.execute("CREATE TABLE seen (key BLOB, part INTEGER, n BIGINT)")

    def store(self) -> None:
        self._append()
        if self._rows < self._next_look:
            return
        if self._database.row("SELECT approx_count_distinct(hash(key, part)) FROM seen")[0] < self._rows / 3:
            self._database.connection.execute(
                "CREATE OR REPLACE TABLE seen AS SELECT key, part, sum(n)::BIGINT AS n FROM seen GROUP BY ALL"
            )
            self._rows = self._database.row("SELECT count(*) FROM seen")[0]
        self._next_look = max(3 * self._rows, _FEW_ROWS)

    def finish(self) -> None:
        self._append()
        if keyless := ", ".join(f"(NULL, {part}, {n})" for part, n in self.tally.keyless_counts().items()):
            self._database.connection.execute(f"INSERT INTO seen VALUES {keyless}")

    def _append(self) -> None:
        rows, offsets, text, parts, counts = self.tally.take()

        def column(kind: pa.DataType, *buffers: bytes) -> pa.Array:
            return pa.Array.from_buffers(kind, rows, [None, *map(pa.py_buffer, buffers)])

        keys = column(pa.large_binary(), offsets, text)
        self._database.append(
            "seen", {"key": keys, "part": column(pa.int32(), parts), "n": column(pa.int64(), counts)}
        )
        self._rows += rows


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


def _count_watched(
    consumer: Consumer, topic: str, spans: dict[int, range], tally: KeyTally, watcher: Watcher
) -> Generator[int, None, None]:
    done = 0
    for records in read_spans(consumer, topic, spans, stall=_STALL):
        watcher(records)
        tally.add_all(records)
        done += len(records)
        yield done
