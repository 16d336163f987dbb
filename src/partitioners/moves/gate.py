"""What one partition waits for: the fences ahead of it and, while it is new, the older partitions."""

import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Literal, TypeAlias

from partitioners.moves.survey import Survey

#: Gives the offset before which the group has nothing left to handle in a partition.
Progress: TypeAlias = Callable[[int], int]
#: A record's header, a cut in the topic's log of changes, a time at which keys seem to have moved, a header
#: whose offsets are not known, or being a new partition.
Cause: TypeAlias = Literal["fence", "cut", "time", "unread", "new"]
_MOST_CHECKS = 16


class Wait:
    """Offsets that the group has to reach. Many partitions share one mapping, so it is never changed."""

    def __init__(self, after: Mapping[int, int], partitions: Collection[int], own: int) -> None:
        """The records of its `own` partition are in order anyway."""
        self._partitions, self._own = partitions, own
        self._aim_at(after)

    def _aim_at(self, after: Mapping[int, int]) -> None:
        self.after, self._rest = after, iter(self._partitions)
        self._next = next(self._rest, None)

    def is_over(self, progress: Progress) -> bool:
        """It is asked at every turn of the loop, so it goes on from where it stopped."""
        while self._next is not None and (
            self._next == self._own or progress(self._next) >= self.after[self._next]
        ):
            self._next = next(self._rest, None)
        return self._next is None

    def unmet(self, progress: Progress) -> dict[int, int]:
        if self.is_over(progress):
            return {}
        return {each: self.after[each] for each in self._others() if progress(each) < self.after[each]}

    def lower_to(self, ends: Mapping[int, int]) -> dict[int, int]:
        """Ask for nothing beyond these ends, and return the offsets that did."""
        beyond = {n: self.after[n] for n in self._others() if self.after[n] > ends.get(n, math.inf)}
        if beyond:
            self._aim_at({**self.after, **{n: ends[n] for n in beyond}})
        return beyond

    def _others(self) -> list[int]:
        return [each for each in self._partitions if each != self._own]


class Stop(Wait):
    """A fence at its place: the records from `offset` on wait for it."""

    def __init__(
        self, partition: int, offset: int, after: Mapping[int, int], cause: Cause, name: Hashable = None
    ) -> None:
        super().__init__(after, after, partition)
        self.offset, self.cause = offset, cause
        #: What tells it from other fences, wherever it stands.
        self.name = name

    def is_over(self, progress: Progress) -> bool:
        return self.cause != "unread" and super().is_over(progress)


class _Check(Wait):
    """Once the lower partitions have reached what a survey found, so may this one."""

    def __init__(self, partition: int, survey: Survey) -> None:
        super().__init__(survey.ends, range(partition), partition)
        self.own_end, self.started_at = survey.own_ends[partition], survey.started_at


class Gate:
    def __init__(self, partition: int, settles_at: int = 0) -> None:
        self.partition = partition
        #: When the checks on a new partition may end, in Unix seconds; 0 if they have.
        self.settles_at = settles_at
        #: Records before this offset have been cleared by a check.
        self.cleared = 0
        #: A record before this offset may be handled without asking `admits`.
        self.limit: float = 0 if settles_at else math.inf
        #: The offset of the record that was last refused, until it is admitted.
        self.head: int | None = None
        #: When next to consider reading that record again.
        self.read_again_at = 0.0
        #: In the order of their offsets.
        self.stops: list[Stop] = []
        self.checks: deque[_Check] = deque()

    def add(self, stop: Stop) -> None:
        position = len(self.stops)
        while position and self.stops[position - 1].offset > stop.offset:
            position -= 1
        self.stops.insert(position, stop)
        self._set_limit()

    def remove(self, stop: Stop) -> None:
        self.stops.remove(stop)
        self._set_limit()

    def on_switch(self, offset: int, now: float, settling_time: float) -> None:
        """The record at `offset` is a producer's first since it saw the topic grow."""
        if offset >= self.cleared:
            self.settles_at = max(self.settles_at, math.ceil(now + settling_time))
            self._set_limit()

    def settle(self) -> None:
        self.settles_at = 0
        self.checks.clear()
        self._set_limit()

    def admits(self, offset: int, progress: Progress) -> bool:
        """Whether the next record, which is at `offset`, may be handled."""
        while self.stops and self.stops[0].offset <= offset and self.stops[0].is_over(progress):
            self.remove(self.stops[0])
        self.end_checks(progress)
        self.head = None if offset < self.limit else offset
        return self.head is None

    def on_survey(self, survey: Survey) -> None:
        if not self.settles_at or self.partition not in survey.own_ends:
            return
        last = self.checks[-1] if self.checks else None
        has_more = survey.own_ends[self.partition] > (last.own_end if last else self.cleared)
        if has_more or (last.started_at if last else 0) <= self.settles_at < survey.started_at:
            if len(self.checks) == _MOST_CHECKS:
                self.checks.pop()
            self.checks.append(_Check(self.partition, survey))

    def end_checks(self, progress: Progress) -> None:
        while self.checks and self.checks[0].is_over(progress):
            check = self.checks[0]
            self.clear_to(check.own_end)
            if check.started_at > self.settles_at:
                self.settle()

    def clear_to(self, offset: int) -> None:
        """Nothing that the first check still waits for was written before this partition's `offset`."""
        own_end = self.checks[0].own_end
        self.cleared = max(self.cleared, min(offset, own_end))
        if offset >= own_end:
            self.checks.popleft()
        self._set_limit()

    @property
    def reached(self) -> list[Stop]:
        """The stops that the refused record is at or behind."""
        return [] if self.head is None else [stop for stop in self.stops if stop.offset <= self.head]

    @property
    def cause(self) -> Cause | None:
        """Why it waits, if it does."""
        if causes := [stop.cause for stop in self.reached]:
            return "unread" if "unread" in causes else causes[0]
        return "new" if self.checks else None

    def waiting_for(self, progress: Progress) -> dict[int, int]:
        """Return the offset that each other partition has yet to reach."""
        found = self.checks[0].unmet(progress) if self.checks else {}
        for stop in self.reached:
            found |= {n: end for n, end in stop.unmet(progress).items() if end > found.get(n, 0)}
        return found

    def _set_limit(self) -> None:
        first_stop = self.stops[0].offset if self.stops else math.inf
        self.limit = min(first_stop, self.cleared if self.settles_at else math.inf)
