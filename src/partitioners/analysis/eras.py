"""A managed topic's history: which stored rule covers which of its offsets."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Literal, TypeAlias

from confluent_kafka import Message

from partitioners.analysis.where import record_home
from partitioners.cluster import logs, patience, topics
from partitioners.cluster.side import SideClient
from partitioners.errors import ConfigError
from partitioners.moves.changes import CHANGES, Changes, Cut, placement_topic
from partitioners.strategies.native import Strategy

#: Whether a history was read. A "stale" one is that of an earlier topic of the same name.
Status: TypeAlias = Literal["read", "none", "forbidden", "stale"]

_LONGEST_TOPIC = 249
_LACKS = {
    "none": "no rule is stored for {topic!r}. Store one with `partitioners apply`, or name a strategy",
    "forbidden": "this login may not read {log!r}. Grant it Read on that topic",
    "stale": "{log!r} is about an earlier topic named {topic!r}. Store a rule with `partitioners apply`",
}


class Era:
    """The time from one cut to the next."""

    def __init__(self, topic: str, cut: Cut) -> None:
        self.cut, self._topic = cut, topic

    @cached_property
    def strategy(self) -> Strategy:
        placement = self.cut.placement
        try:
            return placement.build(self._topic)
        except ConfigError as error:
            raise self.cut.unbuildable(error) from error

    def home(self, record: Message, partitions: int | None = None) -> int | None:
        return record_home(self.strategy, record, partitions or self.cut.placement.partitions)

    def homes(self, keys: Sequence[bytes | None], partitions: int | None = None) -> "array[int] | None":
        """Place many keys at once. Return None if the rule needs whole records, or refuses one of them."""
        if self.strategy.reads_only_keys:
            with suppress(ValueError, TypeError):
                return self.strategy.partition_many(keys, partitions or self.cut.placement.partitions)
        return None

    def explains(self, record: Message) -> bool:
        """Whether the rule may have put the record there. Bytes cannot show what one of objects did."""
        strategy = self.strategy
        return strategy.order == "none" or strategy.reads_objects or self.home(record) == record.partition()


class History:
    def __init__(self, topic: str, status: Status, cuts: Sequence[Cut] = ()) -> None:
        self.topic, self.status = topic, status
        self.eras = [Era(topic, cut) for cut in cuts]
        self._bounds: dict[int, list[int]] = {}

    @classmethod
    def read(cls, side: SideClient, topic: str) -> "History":
        """To cover every record below some watermarks, call this after reading them."""
        log = placement_topic(topic)
        records = (
            patience.patiently(lambda: logs.read(side, log, CHANGES)) if len(log) <= _LONGEST_TOPIC else []
        )
        if records is None:
            return cls(topic, "forbidden")
        cuts = [entry for entry in Changes().read(records) if isinstance(entry, Cut)]
        if not cuts:
            return cls(topic, "none")
        topic_id = patience.topic_id(side, topic)
        cuts = [cut for cut in cuts if not topics.ids_differ(cut.topic_id, topic_id)]
        return cls(topic, "read" if cuts else "stale", cuts)

    def require(self) -> None:
        if not self.eras:
            lack = _LACKS[self.status].format(topic=self.topic, log=placement_topic(self.topic))
            raise ValueError(f"partitioner=managed means the stored rule, but {lack}")

    def era_of(self, partition: int, offset: int) -> int:
        """Return a position in `eras`. The first rule is the one that the topic already followed."""
        if (bounds := self._bounds.get(partition)) is None:
            ends = (_end(era.cut, partition) for era in self.eras[1:])
            bounds = self._bounds[partition] = list(accumulate(ends, max))
        return bisect_right(bounds, offset)

    def explains(self, position: int, record: Message) -> bool:
        """Whether a managed producer would have put a record of that era where it is."""
        era = self.eras[position]
        is_between = self.is_between(position, record)
        return era.explains(record) and (not is_between or self.eras[position - 1].explains(record))

    def is_between(self, position: int, record: Message) -> bool:
        """Up to `starts` moving records were held, so one that is there fits the rules on both sides."""
        starts = self.eras[position].cut.starts
        return position > 0 and (record.offset() or 0) < starts.get(record.partition() or 0, 0)

    def predates(self, record: Message) -> bool:
        """Whether a record of the first era was written before the topic was managed."""
        first = self.eras[0].cut
        if first.ends:
            return (record.offset() or 0) < _end(first, record.partition() or 0)
        return record.timestamp()[1] < first.at_ms

    def count_predating(self, run: Sequence[Message]) -> int:
        """As `predates`, for one partition's records in order."""
        first = self.eras[0].cut
        if first.ends:
            return bisect_right(run, False, key=lambda record: not self.predates(record))
        return len([time for _, time in map(Message.timestamp, run) if time < first.at_ms])


def _end(cut: Cut, partition: int) -> int:
    return cut.ends[partition] if partition < len(cut.ends) else 0
