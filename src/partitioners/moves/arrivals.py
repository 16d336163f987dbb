"""Tells which of a topic's partitions are new to a group, and so start held back and from their beginning."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from partitioners.moves.history import Grown, combined

_MOST_AHEAD = 86_400


@dataclass(frozen=True)
class Arrivals:
    #: The topic's partitions now.
    count: int
    #: For each partition with a commit, the count at which the group first read the topic. Another
    #: client's commit, or a reset, gives 0.
    first_counts: Mapping[int, int]
    #: Whether a partition that has no commit is read from its beginning in any case.
    reads_everything: bool
    settling_time: float
    grown: Grown | None = None
    #: Whether it grew could not be learned, so any partition may have to wait.
    is_history_unknown: bool = False
    #: The partitions that a managed topic's cuts added. Their fences order them, so they need no checks.
    added: Collection[int] = ()
    #: A growth that the records show, and that the group has yet to pass. It decides no partition's start.
    inferred: Grown | None = None

    def needs_history(self, partition: int) -> bool:
        """Offsets that we did not write may lie before a growth."""
        return self.count > 1 and not self.first_counts.get(partition)

    @property
    def start_depends_on_history(self) -> bool:
        """Whether `grown` decides where partitions start, and not only whether they wait."""
        return self._is_moving_over and len(self.first_counts) < self.count and not self.reads_everything

    @cached_property
    def first_count(self) -> int:
        if not self._is_moving_over:
            return min(filter(None, self.first_counts.values()), default=self.count)
        counts = [self.count, self.grown.first_count if self.grown else self.count]
        if self.reads_everything:  # any partition with no commit may be new, and only its wait is at stake
            counts += [number for number in range(1, self.count) if number not in self.first_counts]
        return min(counts)

    def settles_at(self, partition: int, now: float) -> int:
        """Return when the checks on a partition may end, unless its commit says so: 0 if it needs none."""
        if partition in self.added:
            return 0
        if self.is_new(partition) or (
            self.is_history_unknown and partition and self.needs_history(partition)
        ):
            return math.ceil(now + self.settling_time)
        grown = combined(self.grown if self.needs_history(partition) else None, self.inferred)
        if grown and partition >= grown.first_count:
            return math.ceil(min(grown.at, now) + self.settling_time)
        return 0

    def resumed(self, settles_at: int, now: float) -> int:
        """Return a commit's time, unless no clock or setting explains it. Checks would then never end."""
        is_credible = settles_at <= now + self.settling_time + _MOST_AHEAD
        return settles_at if is_credible else math.ceil(now + self.settling_time)

    def is_new(self, partition: int) -> bool:
        return partition not in self.first_counts and partition >= self.first_count

    @property
    def _is_moving_over(self) -> bool:
        return bool(self.first_counts) and not any(self.first_counts.values())
