"""Finds the waits that would never end, among partitions that are stopped at their first unhandled record.

A partition is *behind* another if its record cannot be handled before the other's. Fences cannot form a
circle, since each names only what was written before it. The waits that a consumer makes up can, so they
are added to the fences from the surest to the least sure, and one that would close a circle is waived:

1. Fences. They close one only if a log was cut and written over, or no producer of ours wrote them.
2. Fences at a time, which rest on producers' clocks.
3. A new partition's wait for each lower one, from the lowest new partition up.

What is left has no circle, so some partition can always go on. A wait that is waived at step 3 costs no
order. If `q` is behind `p` by fences, all that `q` has left was written after the offset of `p` that is
named. And if the way leads through a new partition `r` that waits for `s`, then `s` is behind `p` but not
behind `r`. A growth's fence names every partition, so `r` has nothing left from before that fence either.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple


class Stopped(NamedTuple):
    """The offsets that a partition's record waits for, and that the group has not reached."""

    fences: Mapping[int, int]
    times: Mapping[int, int]
    is_settling: bool


class Circles:
    def __init__(self, stopped: Mapping[int, Stopped]) -> None:
        #: For each partition, a bit for each one that it is behind.
        self._behind = dict.fromkeys(stopped, 0)
        #: For each partition, the offsets of it that others wait for, each with the one that does.
        self._named: dict[int, list[tuple[int, int]]] = {each: [] for each in stopped}
        #: For each kind of wait and each partition: the partitions that it need not wait for, each with the
        #: offset of its own up to which that holds.
        self.fences = self._add_fences({each: found.fences for each, found in stopped.items()})
        self.times = self._add_fences({each: found.times for each, found in stopped.items()})
        self.checks: dict[int, dict[int, int]] = {}
        for partition in sorted(each for each, found in stopped.items() if found.is_settling):
            lower = [each for each in stopped if each < partition]
            waived = self.checks[partition] = self._leading_back(partition, lower)
            self._link(partition, [each for each in lower if each not in waived])

    def _add_fences(self, waits: Mapping[int, Mapping[int, int]]) -> dict[int, dict[int, int]]:
        """Every member must reach the same verdict, so partitions are taken in their order."""
        waived = {}
        for partition in sorted(waits):
            after = {each: offset for each, offset in waits[partition].items() if each in self._behind}
            waived[partition] = self._leading_back(partition, after)
            kept = [each for each in after if each not in waived[partition]]
            self._link(partition, kept)
            for each in kept:
                self._named[each].append((after[each], partition))
        return waived

    def _leading_back(self, partition: int, awaited: Iterable[int]) -> dict[int, int]:
        named, found = sorted(self._named[partition], reverse=True), {}
        for each in awaited:
            if self._behind[each] >> partition & 1:
                way = self._behind[each] | 1 << each
                found[each] = next(offset for offset, by in named if way >> by & 1)
        return found

    def _link(self, partition: int, awaited: Collection[int]) -> None:
        ahead = 0
        for each in awaited:
            ahead |= self._behind[each] | 1 << each
        for each, behind in self._behind.items() if ahead else ():
            if each == partition or behind >> partition & 1:
                self._behind[each] = behind | ahead


def free_until(awaited: Collection[int], waived: Mapping[int, int]) -> int | None:
    """Return the offset up to which a partition may go on, if all that it still awaits is waived."""
    if awaited and all(each in waived for each in awaited):
        return min(waived[each] for each in awaited)
    return None
