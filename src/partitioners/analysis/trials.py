"""Tries a growth on a topic's recent keys."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.planning import Moved
from partitioners.analysis.splits import find_sampled_writers
from partitioners.analysis.where import CLIENTS
from partitioners.analysis.writers import Rule
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

_MADE_UP_KEYS = 20_000


@dataclass(frozen=True)
class Trial:
    records: int
    moved: Moved | None = None
    #: The partitioners that explain the records, if the strategy does not.
    placed_by_others: list[str] = field(default_factory=list)
    disagreeing: list[str] = field(default_factory=list)
    moves_between_old: bool = False


def try_growth(database: Database, strategy: Strategy, before: int, after: int, most_keys: int) -> Trial:
    """Place the keys of the table `seen` at both counts."""
    counts = KeyCounts(database, "SELECT key, n FROM seen")
    if not strategy.reads_only_keys:
        return Trial(counts.records)
    sample = counts.top(most_keys) or [(b"key-%d" % number, 1) for number in range(_MADE_UP_KEYS)]
    keys, records = pa.array([key for key, _ in sample], pa.binary()), np.array([n for _, n in sample])
    try:
        old, new = (np.asarray(strategy.partition_many(keys, count)) for count in (before, after))
    except ValueError:
        # Made-up keys may lack what the strategy reads, such as a known region.
        if counts.records or strategy.movement(before, after) == "unknown":
            raise
        return Trial(0)
    is_moved = old != new
    writers = find_sampled_writers(database, before, {"yours": strategy})
    todays = [writer for writer in writers if writer.partitions == before] or writers
    is_ours = any(writer.strategy is strategy for writer in todays)
    return Trial(
        counts.records,
        Moved(float(is_moved.mean()), float(records[is_moved].sum() / records.sum())),
        [] if is_ours else list(dict.fromkeys(writer.name for writer in writers)),
        _disagreeing(writers, keys, old, new, before, after),
        bool((is_moved & (new < before)).any()),
    )


def _disagreeing(
    writers: list[Rule], keys: pa.Array, old: Any, new: Any, before: int, after: int
) -> list[str]:
    # A client that agrees today cannot be told from our own writers, so it is named in case it is one.
    agreeing = [
        name
        for name in CLIENTS
        if before > 1 and (np.asarray(create(name).partition_many(keys, before)) == old).all()
    ]
    seen = [w.name for w in writers if w.name in CLIENTS and w.partitions == before]
    names = dict.fromkeys([*seen, *agreeing])
    return [name for name in names if (np.asarray(create(name).partition_many(keys, after)) != new).any()]
