"""Works out settings from the heaviest keys. Each is then measured on all of them."""

from typing import Any

import numpy as np

from partitioners.analysis.counts import KeyCounts
from partitioners.analysis.text import as_name
from partitioners.errors import ConfigError
from partitioners.strategies import create

#: How many of the heaviest keys are placed one by one. The rest are taken to fall evenly.
HEAD = 2000
_MOST_ISOLATED = 32
_MOST_REGIONS = 24
#: A change has to beat the simpler choice by this factor.
WORTHWHILE = 0.97


def isolation(head: list[tuple[bytes, int]], records: int, partitions: int) -> dict[str, Any] | None:
    """Return the `hot_key` settings that isolate the best number of the heaviest keys, if any do help."""
    keys, counts = [key for key, _ in head], np.array([count for _, count in head])
    tail = records - counts.sum()
    homes = create("java").partition_many(keys, partitions)
    best, least = None, np.bincount(homes, counts, partitions).max() + tail / partitions
    reserved: dict[bytes, int] = {}
    for key, home in zip(keys[: min(_MOST_ISOLATED, partitions - 1)], homes, strict=False):
        # A key that keeps its own partition does not have to move.
        reserved[key] = next(p for p in (home, *range(partitions)) if p not in reserved.values())
        entries = "; ".join(f"{as_name(each)}={partition}" for each, partition in reserved.items())
        settings = {
            "partitioner": "hot_key",
            "partitioner.hot.mode": "isolate",
            "partitioner.hot.keys": entries,
        }
        try:
            loads = np.bincount(create(settings).partition_many(keys, partitions), counts, partitions)
        except ConfigError:  # the topic has this key both as text and in Schema Registry's encoding
            break
        loads[np.setdiff1d(range(partitions), list(reserved.values()))] += tail / (partitions - len(reserved))
        if loads.max() < least * WORTHWHILE:
            best, least = settings, loads.max()
    return best


def region_shares(regions: KeyCounts, partitions: int) -> dict[str, Any]:
    """Return `region` settings that name each region with at least half a partition's worth of traffic."""
    named = [
        (n, c)
        for n, c in regions.top(_MOST_REGIONS)[: partitions - 1]
        if c * partitions * 2 >= regions.records
    ]
    # `*` always gets a partition, so it takes the last region in if it would have too little to fill one.
    if named and (regions.records - sum(count for _, count in named)) * partitions * 2 < regions.records:
        named.pop()
    permilles = {as_name(name): count * 1000 // regions.records for name, count in named}
    entries = [f"{name}={permille / 10:g}%" for name, permille in permilles.items()]
    left = 1000 - sum(permilles.values())
    return {"partitioner": "region", "partitioner.regions": "; ".join([*entries, f"*={left / 10:g}%"])}
