"""Works out settings from the heaviest keys. Each is then measured on all of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from partitioners.analysis.balance_packing import (
    CLOSE_ENOUGH,
    INDIVISIBLE,
    LONGEST_KEY,
    Packing,
    Piece,
    excess_by_chance,
    least_to_pin,
)
from partitioners.analysis.balancing import MOST_PINS
from partitioners.analysis.counts import KeyCounts
from partitioners.analysis.text import as_name
from partitioners.errors import ConfigError
from partitioners.settings import pins
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

Settings: TypeAlias = dict[str, Any]
#: Keys with their records, from the heaviest down.
Head: TypeAlias = list[tuple[bytes, int]]

#: How many of the heaviest keys are placed one by one. The rest are taken to fall evenly.
HEAD = 2000
#: Few enough to paste and to read. There may be a pin for each partition, if that is more.
_MOST_LISTED = 32
_MOST_REGIONS = 24
#: A change has to beat the simpler choice by this factor.
_WORTHWHILE = 0.97
# In even shares. Pins can seat a lighter group, and they keep it in order.
_SPLIT_ABOVE = 0.5
# Hashing fills a group's partitions unevenly, so they are planned this full at most.
_FULLEST = 1.1


def improvements(loads: Mapping[str, Sequence[int]]) -> list[str]:
    """Return the first name, and each later one that beats all before it by more than a trifle or chance."""
    kept: list[str] = []
    for name, load in loads.items():
        luck = excess_by_chance(len(load), math.sqrt(sum(load) / len(load)))
        peak = max(loads[kept[-1]]) if kept else math.inf
        if max(load) < min(peak * _WORTHWHILE, peak - luck):
            kept.append(name)
    return kept


class HotKeys:
    """Chooses `hot_key` settings for the heaviest routed keys, which are called groups here."""

    def __init__(self, counts: KeyCounts, groups: Head, java: Settings, partitions: int) -> None:
        """`java` has the routing that every suggestion keeps."""
        self._java, self._partitions, self._share = java, partitions, counts.records / partitions
        self._groups, self._counts = [name for name, _ in groups], np.array([n for _, n in groups])
        self._tail = counts.records - self._counts.sum()
        self._homes = np.asarray(create("java").partition_many(self._groups, partitions))
        #: Each group's records that are under the heaviest record keys, which no split can part.
        self._members: dict[bytes | None, Head] = defaultdict(list)
        route = create(java).fields["route.by"]
        self._is_grouped = route.in_key and route.name != "key"
        for key, count in counts.top(HEAD) if self._is_grouped else ():
            self._members[route.read(key)].append((key, count))

    def suggest(self) -> dict[str, Settings]:
        """Return those that seem to help, from the simplest on."""
        whole, ranged = self._reserving(may_split=False), self._reserving(may_split=True)
        divisible = filter(self._is_divisible, range(len(self._groups))[:_MOST_LISTED])
        found = {
            "isolate": self._best("isolate", whole),
            "subkey": self._best("subkey", dict.fromkeys(divisible, ())),
            "isolate+subkey": self._best("isolate", ranged) if ranged != whole else None,
        }
        if found["isolate+subkey"] == found["isolate"]:
            del found["isolate+subkey"]
        return {name: settings for name, settings in found.items() if settings}

    def _is_divisible(self, group: int) -> bool:
        count, members = self._counts[group], self._members[self._groups[group]]
        is_heavy = self._is_grouped and count > _SPLIT_ABOVE * self._share
        return bool(is_heavy and not (members and members[0][1] >= INDIVISIBLE * count))

    def _reserving(self, *, may_split: bool) -> dict[int, tuple[int, ...]]:
        """Give the heaviest groups partitions of their own, for as long as one is left for the others."""
        free, pools = dict.fromkeys(range(self._partitions)), {}
        for group, home in enumerate(self._homes[:_MOST_LISTED].tolist()):
            is_split = may_split and self._is_divisible(group)
            width = math.ceil(self._counts[group] / self._share / _FULLEST) if is_split else 1
            width = min(width, len(free) - 1)
            if not width:
                break
            # A key that keeps its own partition does not have to move.
            pools[group] = (home,) if width == 1 and home in free else tuple(islice(free, width))
            for partition in pools[group]:
                del free[partition]
        return pools

    def _best(self, mode: str, pools: Mapping[int, tuple[int, ...]]) -> Settings | None:
        """List the best number of these groups. An empty pool is all partitions."""
        best, least = None, self._peak(create(self._java), ())
        listed: dict[int, tuple[int, ...]] = {}
        for group, pool in pools.items():
            listed[group] = pool
            settings = self._java | {
                "partitioner": "hot_key",
                "partitioner.hot.mode": mode,
                "partitioner.hot.keys": _entries({self._groups[each]: own for each, own in listed.items()}),
            }
            if any(len(own) != 1 for own in listed.values()):
                settings["partitioner.hot.subkey"] = "key"
            try:
                peak = self._peak(create(settings), listed)
            except ConfigError:  # the topic has this key both as text and in Schema Registry's encoding
                break
            if peak < least * _WORTHWHILE:
                best, least = settings, peak
        return best

    def _peak(self, strategy: Strategy, listed: Iterable[int]) -> float:
        """Estimate the busiest partition's load. Groups that are not listed stay home if they may."""
        partitions, [zone] = self._partitions, strategy.zones(self._partitions)
        stays = np.isin(self._homes, list(zone))
        stays[list(listed)] = False
        load = np.bincount(self._homes, self._counts * stays, partitions)
        load[list(zone)] += self._tail / len(zone)
        for group in np.flatnonzero(~stays):
            name, rest = self._groups[group], self._counts[group]
            pool = strategy.home_of(name, partitions).partitions
            if len(pool) > 1 and (members := self._members[name]):
                keys, counts = zip(*members, strict=True)
                load += np.bincount(strategy.partition_many(keys, partitions), counts, partitions)
                rest -= sum(counts)
            load[list(pool)] += rest / len(pool)
        return float(load.max())


def with_pins(settings: Settings, load: Sequence[int], groups: Head) -> Settings | None:
    """Add the pins that even out a load, which was measured under these settings. None if none would."""
    strategy, partitions = create(settings), len(load)
    least, pieces, fixed = least_to_pin(sum(load) / partitions), [], Counter(dict(enumerate(load)))
    for name, count in groups:
        if count >= least and len(name) <= LONGEST_KEY:
            home, *others = strategy.home_of(name, partitions).partitions
            if not others:
                pieces.append(Piece(count, name, home))
                fixed[home] -= count
    moves: dict[bytes, int] = {}
    for zone in strategy.zones(partitions):
        residents = [piece for piece in pieces if piece.partition in zone]
        packing = Packing(zone, fixed, residents, most_moves=max(_MOST_LISTED, min(len(zone), MOST_PINS)))
        moves |= packing.moves_near(packing.lowest_level * (1 + CLOSE_ENOUGH))
    pinned = {name: (moves[name],) for name, _ in groups if name in moves}
    return settings | {pins.SETTING: _entries(pinned)} if pinned else None


def _entries(pools: Mapping[bytes, tuple[int, ...]]) -> str:
    return "; ".join(
        f"{as_name(name)}={pins.partitions_text(pool)}" if pool else as_name(name)
        for name, pool in pools.items()
    )


def region_shares(regions: KeyCounts, partitions: int) -> Settings:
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
