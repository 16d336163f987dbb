"""A topic's recent records, and where a placement puts them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from confluent_kafka import Message

from partitioners._native.schedule.messages import headers_of
from partitioners.analysis.planning import Moved
from partitioners.analysis.where import spreads_empty_keys
from partitioners.cluster.tails import SpanReader
from partitioners.moves.asking import between
from partitioners.strategies import Placement

_MOST_RECORDS, _MOST_BYTES, _GLIMPSE = 50_000, 64 << 20, 8


class Seen(NamedTuple):
    partition: int
    offset: int
    at_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]] | None

    @classmethod
    def of(cls, message: Message) -> "Seen":
        where = message.partition() or 0, message.offset() or 0, message.timestamp()[1]
        return cls(*where, message.key(), message.value(), headers_of(message))


class Sample(NamedTuple):
    records: list[Seen]
    #: From this time on, no partition's records are missing, so shares of traffic are true.
    whole_from_ms: int


def newest(reader: SpanReader, spans: Mapping[int, range], each: int = _GLIMPSE) -> list[Seen]:
    return list(map(Seen.of, reader.read({partition: span[-each:] for partition, span in spans.items()})))


def affordable(reader: SpanReader, spans: Mapping[int, range], most_bytes: int) -> int:
    """Return how many records like the newest ones fit in this many bytes."""
    sizes = [len(seen.key or b"") + len(seen.value or b"") for seen in newest(reader, spans)]
    return most_bytes * max(len(sizes), 1) // (sum(sizes) + 1)


def recent(reader: SpanReader, lows: Mapping[int, int], highs: Mapping[int, int]) -> Sample:
    spans = between(lows, highs)
    each = max(min(_MOST_RECORDS, affordable(reader, spans, _MOST_BYTES)) // len(highs), _GLIMPSE)
    records = newest(reader, spans, each)
    oldest = {seen.partition: seen.at_ms for seen in reversed(records)}
    return Sample(records, max((at for p, at in oldest.items() if highs[p] - lows[p] > each), default=-1))


class Homes:
    """Says where a placement puts whole records."""

    def __init__(self, placement: Placement, topic: str) -> None:
        self.strategy, self.count = placement.build(topic), placement.partitions
        self.keeps_order = self.strategy.order != "none"
        #: Whether stored records tell where it puts them. If not, it has no answer for any of them.
        self.is_checkable = not self.strategy.reads_objects
        self._route = self.strategy.fields["route.by"]
        self._shortest = int(spreads_empty_keys(self.strategy))

    def place(self, seen: Seen, count: int | None = None) -> int | None:
        """Return None for a record that may go anywhere. Raises as `produce` would if it cannot be placed."""
        if not self.is_checkable:
            return None
        partition = self.strategy.partition(
            seen.key, count or self.count, value=seen.value, headers=seen.headers
        )
        routed = self._route.read(seen.key, seen.value, seen.headers)
        return partition if routed is not None and len(routed) >= self._shortest else None

    def of(self, seen: Seen, count: int | None = None) -> int | None:
        """As `place`, with -1 for a record that cannot be placed."""
        try:
            return self.place(seen, count)
        except (ValueError, TypeError):
            return -1

    def misplaced(self, records: Sequence[Seen], count: int | None = None) -> list[Seen]:
        return [seen for seen in records if self.of(seen, count) not in (None, seen.partition)]


def moved(sample: Sample, old: Homes, new: Homes) -> tuple[Moved | None, int]:
    """Return the shares that move, and the number of records that they were measured on."""
    if not all(each.keeps_order and each.is_checkable for each in (old, new)):
        return None, 0
    pairs = ((s.key, old.of(s), new.of(s)) for s in sample.records if s.at_ms >= sample.whole_from_ms)
    placed = [pair for pair in pairs if pair[1:] != (None, None)]
    if not placed:
        return None, 0
    moving = [pair for pair in placed if pair[1] != pair[2]]
    return Moved(len(set(moving)) / len(set(placed)), len(moving) / len(placed)), len(placed)
