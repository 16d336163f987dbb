"""Tells from a topic's own records that it has grown, where no header and no tool says so.

Partitions that were added begin later than the others. That alone proves nothing, since retention, skewed
keys and explicit partitions look the same. So it only says where to look for keys that moved.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from partitioners.strategies import Partitioner, create

_HASHES = (
    "java",
    "consistent_random",
    "fnv1a_random",
    "sarama_reference",
    "kafkajs_legacy",
    "java_hashcode",
    "murmur3",
)
#: No topic grows, and has a producer learn of it, in less.
_SHORTEST_GAP_MS = 10
_MOST_SUSPECTS = _MOST_TIMES = 8
_MOST_COUNTS, _MOST_BASES, _MOST_HASHED = 16, 32, 300
_IMPROBABLE, _IMPOSSIBLE = 1e-2, 1e-7
#: The rest may be another client's, or have moved just before the first record reached a new partition.
_MOST = 0.8


class Suspect(NamedTuple):
    """Between two times, records went only to the first partitions."""

    #: How many partitions there may have been: some of the old ones can have had no record.
    counts: range
    since_ms: int
    #: When the first record reached another, if one has.
    until_ms: int | None


class Seen(NamedTuple):
    at_ms: int
    partition: int
    key: bytes


class Growth(NamedTuple):
    before: int
    #: If keys moved between old partitions too: the times that part a key's old records from its new ones.
    times_ms: Sequence[int]


def suspects(firsts: Sequence[int | None]) -> list[Suspect]:
    """`firsts` has the timestamp of each partition's first record."""
    found: list[Suspect] = []
    until, earliest = None, len(firsts) - 1
    for partition, first in reversed(list(enumerate(firsts))):
        if first is not None and (until is None or first <= until):
            if partition < earliest and (until is None or until - first >= _SHORTEST_GAP_MS):
                found.append(Suspect(range(partition + 1, earliest + 1), first, until))
            until, earliest = first, partition
    found.sort(key=lambda suspect: suspect.since_ms - (suspect.until_ms or math.inf))
    return sorted(found[:_MOST_SUSPECTS], key=lambda suspect: suspect.since_ms)


def is_improbable(draws: int, before: int, count: int) -> bool:
    """Whether so many records or keys would hardly all have missed the later partitions."""
    return (before / count) ** draws < _IMPROBABLE


def growth(suspect: Suspect, counts: Sequence[int], sample: Iterable[Seen]) -> Growth | None:
    """`sample` is from around `until_ms`. The topic may have had any of `counts` next, and has the last."""
    seen, until = sorted(sample), suspect.until_ms or math.inf
    early = list(dict.fromkeys((each.key, each.partition) for each in seen if each.at_ms < until))
    if any(_were_placed_over(count, early) for count in counts[:-1]):
        return None  # the later partitions began late by chance, and what moves is a later growth's doing
    before, rule = _placed_by(early[:_MOST_HASHED], suspect.counts, counts[-1])
    if rule is None and not _have_keys_moved(early, [each for each in seen if each.at_ms >= until], before):
        return None
    moves = _moves(seen, before)
    hashed = _hashed_moves(seen, rule, before, counts) if rule else []
    # Only a growth that mixes the old partitions ever moves a key down.
    if len({move.key for move in moves + hashed if move.is_down}) < 2:
        return Growth(before, ())
    first = min(move.at_ms for move in moves + hashed)
    return Growth(before, sorted({first, *_parting_times(moves)})[:_MOST_TIMES])


class _Move(NamedTuple):
    """A key reached an old partition at `at_ms`, and was last seen on another at `left_ms`."""

    at_ms: int
    left_ms: int
    key: bytes
    is_down: bool


@cache
def _rule(name: str, base: int | None = None) -> Partitioner:
    return create({"partitioner": name} | ({} if base is None else {"partitioner.base": str(base)}))


def _rules(count: int) -> list[Partitioner]:
    """`stable` differs from `java` only once it has grown."""
    return [*map(_rule, _HASHES), *(_rule("stable", base) for base in range(1, min(count, _MOST_BASES + 1)))]


def _place(rule: Partitioner, key: bytes, count: int) -> int | None:
    try:
        return rule.partition(key, count)
    except ValueError:  # java_hashcode takes only text
        return None


def _were_placed_over(count: int, early: Collection[tuple[bytes, int]]) -> bool:
    """Whether one rule over this count explains every key's partition, and chance hardly could."""
    rules = _rules(count)
    return len(rules) * (1 / count) ** len(early) < _IMPROBABLE and any(
        all(_place(rule, key, count) == partition for key, partition in early) for rule in rules
    )


def _placed_by(
    early: Collection[tuple[bytes, int]], candidates: range, count: int
) -> tuple[int, Partitioner | None]:
    """Return the count and the rule that best explain these keys' partitions, unless today's count does."""

    def best(counts: Iterable[int]) -> tuple[int, int, Partitioner | None]:
        fits = [
            (sum(_place(rule, key, each) == partition for key, partition in early), each, rule)
            for each in counts
            for rule in _rules(each)
        ]
        return max(fits, key=lambda fit: fit[0], default=(0, 1, None))

    fitting, before, rule = best(n for n in candidates[:_MOST_COUNTS] if is_improbable(len(early), n, count))
    by_chance = math.comb(len(early), fitting) / before**fitting
    if fitting >= _MOST * len(early) and by_chance < _IMPOSSIBLE and fitting > best([count])[0] + 1:
        return before, rule
    return candidates[0], None


def _have_keys_moved(early: Collection[tuple[bytes, int]], late: Iterable[Seen], before: int) -> bool:
    """Whether keys had one partition each, and then some of them reached the later partitions."""
    homes, later = dict(early), defaultdict[bytes, set[int]](set)
    for each in late:
        if each.key in homes:
            later[each.key].add(each.partition)
    if len(homes) < _MOST * len(early) or all(max(found) < before for found in later.values()):
        return False
    # Filling one partition after another with the same keys is no growth.
    return len(set(homes.values())) > 1 or any(found == {homes[key]} for key, found in later.items())


def _moves(seen: Iterable[Seen], before: int) -> list[_Move]:
    last, found = dict[bytes, Seen](), []
    for each in seen:
        was, last[each.key] = last.get(each.key, each), each
        is_between_old = was.partition != each.partition and max(was.partition, each.partition) < before
        if is_between_old and was.at_ms < each.at_ms:
            found.append(_Move(each.at_ms, was.at_ms, each.key, each.partition < was.partition))
    return found


def _hashed_moves(seen: Iterable[Seen], rule: Partitioner, before: int, counts: Iterable[int]) -> list[_Move]:
    """The hash knows where a key was, even if the sample has none of its earlier records."""
    return [
        _Move(at_ms, at_ms - 1, key, partition < was)
        for at_ms, partition, key in seen
        if partition < before
        and (was := _place(rule, key, before)) is not None
        and was != partition
        and any(_place(rule, key, count) == partition for count in counts)
    ]


def _parting_times(moves: Iterable[_Move]) -> list[int]:
    """Return the fewest times such that each move has one. Each producer may have switched at its own."""
    times: list[int] = []
    for move in sorted(moves):
        if not times or times[-1] <= move.left_ms:
            times.append(move.at_ms)
    return times
