import heapq
import re
from collections.abc import Sequence
from fractions import Fraction

from partitioners._native.rules.layout import Layout
from partitioners._native.rules.region import RegionRule
from partitioners.errors import ConfigError
from partitioners.records import Movement
from partitioners.settings import assignments, values
from partitioners.settings.assignments import Entry, Ranges
from partitioners.strategies.framing import Naming
from partitioners.strategies.native import ROUTING, Strategy

_SHARE = re.compile(r"([0-9]{1,3}(?:[.,][0-9]{1,20})?|\.[0-9]{1,20})\s*%")


class Region(Strategy):
    """Gives each region partitions of its own, and hashes a key within them.

    Use it to keep heavy regions or tenants apart. `regions` lists partitions (`BJ=0-3; *=4-11`) or
    shares (`BJ=35%; *=65%`). Under shares, growing the topic moves keys only onto the new partitions.
    """

    name = "region"
    takes = (*ROUTING, "regions", "region.from")

    def _set_up(self) -> RegionRule:
        named = assignments.by_name(
            assignments.entries("partitioner.regions", self.settings.get("regions", ""))
        )
        if not named:
            raise ConfigError("region needs partitioner.regions, such as 'BJ=0-3; SH=4-6; *=7-11'")
        names = [name for name in named if name is not None]
        self._names = [*names, None] if None in named else [*names]
        self._entries = [named[name] for name in self._names]
        self._tie_breaks = [(name, False) for name in names] + [(b"*", True)]
        for entry in self._entries:
            if entry.value is None and not entry.is_star:
                raise entry.error("needs partitions (NAME=0-3) or a share (NAME=35%)")
        by_share = any(isinstance(entry.value, str) and "%" in entry.value for entry in self._entries)
        self._shares = _read_shares(self._entries) if by_share else None
        self._ranges = [] if by_share else _read_ranges(self._entries)
        return RegionRule(self._field("region.from", "prefix"), names, has_others=None in named)

    def _namings(self) -> list[Naming]:
        names = {name for name in self._names if name is not None}
        return [*super()._namings(), Naming("partitioner.regions", self.fields["region.from"], names)]

    def _lay_out(self, partitions: int) -> Layout:
        assignments.check_size(self.name, partitions)
        return Layout(partitions, list(self._pools(partitions)))

    def star_partitions(self, partitions: int) -> list[int] | None:
        """Return the partitions of `*` on a topic with this many, or None if there is no such entry."""
        return self._pools(self._fixed_count or partitions)[-1] if None in self._names else None

    def zones(self, partitions: int) -> list[dict[int, float]]:
        pools = {pool[0]: pool for pool in self._pools(self._fixed_count or partitions)}
        return [dict.fromkeys(pool, 1.0) for pool in pools.values()]

    def _pools(self, partitions: int) -> Sequence[list[int]]:
        return self._apportion(self._shares, partitions) if self._shares else self._as_listed(partitions)

    def _as_listed(self, partitions: int) -> Sequence[list[int]]:
        for entry, ranges in zip(self._entries, self._ranges, strict=False):
            entry.check_within(ranges, partitions)
        expanded = {ranges: assignments.expand(ranges) for ranges in set(self._ranges)}
        pools = [expanded[ranges] for ranges in self._ranges]
        if len(pools) < len(self._entries):
            pools.append(sorted(set(range(partitions)).difference(*expanded.values())))
            if not pools[-1]:
                raise self._entries[-1].error(f"is left with none of the topic's {partitions} partitions")
        return pools

    def _apportion(self, shares: list[Fraction], partitions: int) -> Sequence[list[int]]:
        """Sainte-Laguë, after one partition each. A longer run only adds to a shorter one."""
        if partitions < len(shares):
            raise self._entries[partitions].error(
                f"can have no partition: there are {len(shares)} regions, and the topic has only {partitions}"
            )
        pools: list[list[int]] = [[] for _ in shares]
        claims = sorted((False, -share, self._tie_breaks[i], i) for i, share in enumerate(shares))
        for partition in range(partitions):
            *_, tie_break, region = claims[0]
            pools[region].append(partition)
            heapq.heapreplace(
                claims, (True, -shares[region] / (2 * len(pools[region]) + 1), tie_break, region)
            )
        return pools

    def _growth(self, before: int, after: int) -> Movement:
        # Shares and a bare "*" gain partitions only at the end of a pool, which is all that jump needs.
        return "none" if len(self._ranges) == len(self._entries) else "onto_new"

    def _own_texts(self) -> dict[str, str | None]:
        texts = map(_share_text, self._shares) if self._shares else map(assignments.ranges_text, self._ranges)
        source = self.fields["region.from"].name
        return {
            "regions": assignments.named_text(dict(zip(self._names, [*texts, ""], strict=False))),
            "region.from": None if source == "prefix" else source,
        }

    def _refusal(self, region: bytes | None) -> ValueError:
        what = "a record with no region" if region is None else f"the region {values.quote(region)}"
        return ValueError(f"{what} has no partitions. Name it in partitioner.regions, or add a '*' entry")


def _read_ranges(entries: list[Entry]) -> list[Ranges]:
    claims = [(entry, entry.ranges(entry.value)) for entry in entries if entry.value is not None]
    distinct = {ranges: entry for entry, ranges in claims}
    assignments.refuse_overlaps(
        ((entry, ranges) for ranges, entry in distinct.items()),
        "Give regions separate partitions, or exactly the same ones",
    )
    return [ranges for _, ranges in claims]


def _share_text(share: Fraction) -> str:
    whole, decimals = divmod(int(share * 10**20), 10**20)
    return f"{whole}.{decimals:020}".rstrip("0").removesuffix(".") + "%"


def _read_shares(entries: list[Entry]) -> list[Fraction]:
    shares = []
    for entry in entries:
        if entry.value is not None:
            match = _SHARE.fullmatch(entry.value) if isinstance(entry.value, str) else None
            if not match:
                raise entry.error("is not a share such as 35%. Give every region a share, or none")
            shares.append(Fraction(match[1].replace(",", ".")))
    total = sum(shares)
    if len(shares) < len(entries) and total < 100:
        shares.append(100 - Fraction(total))
    elif total != 100 or len(shares) < len(entries):
        listed = values.quote("; ".join(entry.text for entry in entries))
        raise ConfigError(
            f"partitioner.regions: the shares in {listed} add up to {float(total):.10g}%. "
            "They must make 100%, or leave something for a bare '*'"
        )
    return shares
