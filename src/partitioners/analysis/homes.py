"""Where a managed topic's stored rule puts its records. The rule may read more of them than their keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from confluent_kafka import Message
from numpy.typing import NDArray

from partitioners.analysis.counts import Database, Numbers
from partitioners.analysis.eras import Era
from partitioners.analysis.where import objects_refusal


class Batch(NamedTuple):
    keys: pa.Array
    records: Numbers
    #: How much of a key each row is, since a sub-key gives one key several homes. None if each is whole.
    parts_of_key: NDArray[np.float64] | None
    #: For each count asked for, each row's partition.
    homes: dict[int, Numbers]


class HomeTable:
    """A record that the rule refuses, such as an old one that lacks its field, counts as staying put."""

    def __init__(self, database: Database, era: Era, counts: Sequence[int]) -> None:
        if era.strategy.reads_objects:
            raise objects_refusal()
        self._database, self.era = database, era
        self._counts = list(dict.fromkeys([era.cut.placement.partitions, *counts]))
        for count in self._counts:
            era.strategy.check_count(count)
        self._columns = [f"over_{count}" for count in self._counts]
        columns = ", ".join(f"{column} BIGINT" for column in self._columns)
        database.connection.execute(f"CREATE TABLE homes (key BLOB, {columns}, n BIGINT)")

    def add(self, records: Sequence[Message]) -> None:
        keyed = [record for record in records if record.key() is not None]
        found = list(map(Message.key, keyed))
        placed = (
            self.era.homes(found, count) or [self._home(record, count) for record in keyed]
            for count in self._counts
        )
        rows = Counter(zip(found, *placed, strict=True))
        if rows:
            keys, *homes = zip(*rows, strict=True)
            columns = {
                "key": pa.array(keys, pa.large_binary()),
                **dict(zip(self._columns, homes, strict=True)),
            }
            self._database.append("homes", {**columns, "n": list(rows.values())})

    def batches(self) -> Iterator[Batch]:
        rows = f"SELECT key, {', '.join(self._columns)}, sum(n)::BIGINT AS n FROM homes GROUP BY ALL"
        for batch in self._database.batches(
            f"SELECT *, 1 / count(*) OVER (PARTITION BY key) AS part_of_key FROM ({rows})"
        ):
            homes = {c: np.asarray(batch[name]) for c, name in zip(self._counts, self._columns, strict=True)}
            yield Batch(batch["key"], np.asarray(batch["n"]), np.asarray(batch["part_of_key"]), homes)

    def _home(self, record: Message, count: int) -> int:
        home = self.era.home(record, count)
        return (record.partition() or 0) % count if home is None else home
