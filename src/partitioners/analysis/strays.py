"""Checks each record of a managed topic against the rule that was in force when it was written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress, filterfalse, groupby
from typing import Any

import pyarrow as pa
from confluent_kafka import Message

from partitioners.analysis.counts import Database
from partitioners.analysis.eras import History
from partitioners.analysis.where import spreads_empty_keys
from partitioners.records import Order

_BEFORE = -1
_SHORTEST_RUN = 16
_MOST_REMEMBERED = 1_000_000
_LAST_SECOND = 253_402_300_799


@dataclass(frozen=True)
class PlacementUse:
    """A stored rule, and the keyed records read that were written in its time."""

    #: Its cut's offset and time. None for the records from before the first, which its rule is tried on.
    cut: int | None
    since: str | None
    by: str
    partitions: int
    settings: dict[str, Any]
    order: Order
    records: int
    #: How many of them are not where it puts them.
    misplaced: int


class StrayTable:
    """The keyed records whose place no rule vouches for."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.connection.execute("CREATE TABLE strays (key BLOB, part INTEGER, predates BOOLEAN)")

    def add(self, rows: Sequence[tuple[bytes, int | None, bool]]) -> None:
        """Each row has a key, its partition, and whether it was written while the topic was not managed."""
        if rows:
            keys, parts, predate = zip(*rows, strict=True)
            columns = {"key": pa.array(keys, pa.large_binary()), "part": parts, "predates": predate}
            self._database.append("strays", columns)


class Strays:
    """Fills a `StrayTable` by the stored rules, and counts what each of them covers."""

    def __init__(self, database: Database, history: History) -> None:
        self._table, self._history = StrayTable(database), history
        self._records, self._misplaced = Counter[int](), Counter[int]()
        self._current_load = Counter[int | None]()
        self._first_seen: dict[tuple[int, bytes], int | None] = {}

    def add(self, records: Sequence[Message]) -> None:
        runs = (list(run) for _, run in groupby(records, Message.partition))
        self._add_each([record for run in runs for record in self._count_the_plain(run)])

    def _count_the_plain(self, run: list[Message]) -> list[Message]:
        """Count one partition's records together, if one rule put them all there. Return the others."""
        history, partition = self._history, run[0].partition() or 0
        if len(run) < _SHORTEST_RUN:
            return run
        position = history.era_of(partition, run[0].offset() or 0)
        if position != history.era_of(partition, run[-1].offset() or 0) or history.is_between(
            position, run[0]
        ):
            return run
        keyed, keys = run, list(map(Message.key, run))
        if not all(keys):
            keyed, keys = list(compress(run, keys)), list(filter(None, keys))
        era, current = history.eras[position], history.eras[-1]
        homes = era.homes(keys)
        if homes is None or homes.count(partition) < len(keys):
            return run
        if era is current:
            self._current_load[partition] += len(keys)
        elif (homes := current.homes(keys)) is not None:
            self._current_load.update(homes)
        else:
            self._current_load.update(map(current.home, keyed))
        before = history.count_predating(keyed) if position == 0 else 0
        self._records += Counter({_BEFORE: before, position: len(keys) - before})
        return [] if keyed is run else list(filterfalse(Message.key, run))

    def _add_each(self, records: Sequence[Message]) -> None:
        history, current = self._history, self._history.eras[-1]
        strays = []
        for record in records:
            if (key := record.key()) is None:
                continue
            position = history.era_of(record.partition() or 0, record.offset() or 0)
            tally = _BEFORE if position == 0 and history.predates(record) else position
            self._records[tally] += 1
            self._current_load[current.home(record)] += 1
            is_loose = not key and spreads_empty_keys(history.eras[position].strategy)
            if is_loose or not history.explains(position, record) or self._has_left(position, key, record):
                self._misplaced[tally] += not is_loose
                strays.append((key, record.partition(), tally == _BEFORE))
        self._table.add(strays)

    def placements(self) -> list[PlacementUse]:
        """Return those that cover any of the records, and the one in force, oldest first."""
        return [self._use(position) for position in sorted({*self._records, len(self._history.eras) - 1})]

    def current_load(self) -> list[int] | None:
        """Return how the rule in force would spread the keyed records, if it gives them fixed places."""
        current = self._history.eras[-1]
        if current.strategy.order == "none" or current.strategy.reads_objects:
            return None
        return [self._current_load[partition] for partition in range(current.cut.placement.partitions)]

    def _has_left(self, position: int, key: bytes, record: Message) -> bool:
        """Of a rule that reads objects, bytes show only this much: that one key stays on one partition."""
        strategy, first_seen = self._history.eras[position].strategy, self._first_seen
        if not strategy.reads_objects or strategy.order != "key":
            return False
        if len(first_seen) < _MOST_REMEMBERED:
            first_seen.setdefault((position, key), record.partition())
        return first_seen.get((position, key), record.partition()) != record.partition()

    def _use(self, position: int) -> PlacementUse:
        era = self._history.eras[max(position, 0)]
        order, cut = era.strategy.order, era.cut
        since = datetime.fromtimestamp(min(cut.at_ms // 1000, _LAST_SECOND), UTC).isoformat()
        return PlacementUse(
            cut=None if position == _BEFORE else cut.offset,
            since=None if position == _BEFORE else since,
            by="" if position == _BEFORE else cut.by,
            partitions=cut.placement.partitions,
            settings=dict(cut.placement.settings),
            order=order,
            records=self._records[position],
            misplaced=self._misplaced[position],
        )
