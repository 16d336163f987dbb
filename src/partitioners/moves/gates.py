"""The gates of one topic's partitions in one member of a group, and what it knows of the group's progress.

To drive it: `open` a gate for each partition. As a record is read, pass its headers to `on_fence` and
`on_switch`. Handle it once `admits` says so. While `needs_survey`, run `survey.survey(plan(now))`, one at a
time, and give the result to `on_survey`.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple

from partitioners.moves.circles import Circles, Stopped, free_until
from partitioners.moves.fences import joined
from partitioners.moves.gate import Cause, Gate, Progress, Stop
from partitioners.moves.survey import Head, Plan, Survey

# How many seconds a partition must stand still before each of these.
_SLOW = 0.3
#: Fences alone close a circle so rarely that looking for one can wait.
_SUSPECT = 3.0
GIVE_WAY = 60.0
READ_AGAIN = 90.0
#: A broker can be late to hear of a partition.
_SURELY_ABSENT = 1.0
_MOST_REMEMBERED = 1024


class Standing(NamedTuple):
    """A fence that no record carries."""

    cause: Cause
    #: The cut's offset, or the time in milliseconds.
    at: int
    #: Where it stands in each partition that it stops.
    starts: Mapping[int, int]
    after: Mapping[int, int]


class Waiver(NamedTuple):
    """A part of a fence that was given up, which has to be reported."""

    why: Literal["beyond the end", "absent", "circle", "stall"]
    partition: int
    offset: int
    cause: Cause
    after: Mapping[int, int]


class Gates:
    def __init__(self, count: int, own_progress: Progress) -> None:
        """`own_progress` is asked only about partitions that have a gate here."""
        self.count = count
        self.own: dict[int, Gate] = {}
        #: Whether a partition has depended on another, so that their commits belong together.
        self.has_waited = False
        #: Offsets that the member itself waits for other members to reach, as at the end of a run.
        self.goals: Mapping[int, int] = {}
        self._own_progress = own_progress
        self._handled: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._heads: Mapping[int, Head] = {}
        self._standing: dict[tuple[Cause, int], Standing] = {}
        #: The names of fences that the group is known to have passed.
        self._passed: set[Hashable] = set()
        #: For each awaited partition, its progress and since when that has been so.
        self._unmoved: dict[int, tuple[int, float]] = {}
        #: The stops that were known when the survey under way began, or None if it is out of date.
        self._surveyed: list[tuple[Gate, Stop]] | None = None

    def progress(self, partition: int) -> int:
        return self._own_progress(partition) if partition in self.own else self._handled.get(partition, 0)

    def open(self, gates: Collection[Gate], handled: Mapping[int, int]) -> None:
        """`handled` is the group's progress now. It replaces what was known, as the group may be rewound."""
        self.own |= {gate.partition: gate for gate in gates}
        self.has_waited |= any(gate.settles_at for gate in gates)
        self._handled = dict(handled)
        self._forget()
        self._place(self._standing.values(), gates)

    def close(self, partition: int) -> None:
        del self.own[partition]
        self._forget()

    def stand(self, fences: Iterable[Standing]) -> None:
        """A known one stays as it is, unless it has moved on.

        A time does so where records with earlier timestamps land after it was looked up. Members that kept
        different offsets for it could wait for each other without seeing why.
        """
        new = {fence[:2]: fence for fence in fences if self._is_news(fence)}
        for gate in self.own.values() if new.keys() & self._standing.keys() else ():
            for stop in [stop for stop in gate.stops if stop.name in new]:
                gate.remove(stop)
        self._standing |= new
        self._place(new.values(), self.own.values())

    def has_passed(self, name: Hashable) -> bool:
        return name in self._passed

    def on_fence(self, partition: int, offset: int, after: Mapping[int, int], name: Hashable = None) -> None:
        """The record at `offset` has a fence. Those of one `name` have the same offsets."""
        self.has_waited = True
        if self._is_met(after):
            self._remember(name)
        else:
            self.own[partition].add(Stop(partition, offset, after, "fence", name))

    def on_switch(self, partition: int, offset: int, now: float, settling_time: float) -> None:
        self.has_waited = True
        self.own[partition].on_switch(offset, now, settling_time)

    def admits(self, partition: int, offset: int) -> bool:
        return self.own[partition].admits(offset, self.progress)

    def needs_survey(self, now: float) -> bool:
        return bool(self.goals) or any(
            gate.head is not None or 0 < gate.settles_at < now for gate in self.own.values()
        )

    def plan(self, now: float, also: Collection[int] = ()) -> Plan:
        """`also` has further partitions whose ends are wanted."""
        gates, awaited = self.own.values(), self._awaited()
        self._surveyed = [(gate, stop) for gate in gates for stop in gate.reached]
        self._note_moves(awaited, now)
        is_made_up = any(gate.checks for gate in gates) or any(s.cause == "time" for _, s in self._surveyed)
        patience = _SLOW if is_made_up or self.goals else _SUSPECT
        return Plan(
            started_at=now,
            count=self.count,
            held=[g.partition for g in gates if g.settles_at and (g.head is not None or g.settles_at < now)],
            awaited={*awaited, *also},
            own=set(self.own),
            handled=dict(self._handled),
            slow={each for each in awaited if self._still_for([each], now) >= _SLOW},
            stalled={each for each in awaited if self._still_for([each], now) >= patience},
        )

    def on_survey(self, survey: Survey, now: float) -> list[Waiver]:
        if (surveyed := self._surveyed) is None:
            return []
        has_fallen = any(end < self._ends.get(each, 0) for each, end in survey.ends.items())  # a log was cut
        self.count = max(self.count, max(survey.ends, default=0) + 1)
        self._ends |= survey.ends
        self._handled |= survey.handled
        self._heads = survey.heads
        self._note_moves(list(self._unmoved), now)
        for gate in self.own.values():
            for check in gate.checks if has_fallen else ():
                check.lower_to(survey.ends)
            gate.on_survey(survey)
            gate.end_checks(self.progress)
        absent = {each: 0 for each in survey.absent if self._still_for([each], now) >= _SURELY_ABSENT}
        waivers = []
        for gate, stop in surveyed:
            if beyond := stop.lower_to(survey.ends):
                waivers.append(Waiver("beyond the end", gate.partition, stop.offset, stop.cause, beyond))
            if beyond := stop.lower_to(absent):
                waivers.append(Waiver("absent", gate.partition, stop.offset, stop.cause, beyond))
            if stop.cause == "fence" and self._is_met(stop.after):
                self._remember(stop.name)
        return waivers + self._break_circles(now)

    def needed(self) -> dict[int, int]:
        """Return how far partitions must be read, so that those which are known to wait can go on."""
        waits: list[Mapping[int, int]] = [
            gate.waiting_for(self.progress) for gate in self.own.values() if gate.head is not None
        ]
        for partition, stopped in self._stopped_elsewhere().items():
            lower = range(partition if stopped.is_settling else 0)
            waits += [stopped.fences, stopped.times, {each: self._ends.get(each, 0) for each in lower}]
        return joined(*waits)

    def read_again(self, partition: int, now: float) -> bool:
        """Whether to read a long-stalled partition's records again. If so, their fences are forgotten.

        Retention or compaction may have removed the record that it is stopped at. Other members could then
        not see what it waits for, and so not break a circle.
        """
        gate = self.own[partition]
        if now < gate.read_again_at or not any(stop.cause == "fence" for stop in gate.reached):
            return False
        still_for = self._still_for(gate.waiting_for(self.progress), now)
        gate.read_again_at = now + READ_AGAIN - (still_for if still_for < READ_AGAIN else 0)
        if still_for < READ_AGAIN:
            return False
        for stop in [stop for stop in gate.stops if stop.cause in ("fence", "unread")]:
            gate.remove(stop)
        gate.head = None
        return True

    def _is_news(self, fence: Standing) -> bool:
        if (known := self._standing.get(fence[:2])) is None:
            return True
        return fence.cause == "time" and any(at > known.after.get(n, 0) for n, at in fence.after.items())

    def _forget(self) -> None:
        self._heads, self._surveyed = {}, None
        self._passed.clear()

    def _remember(self, name: Hashable) -> None:
        if len(self._passed) >= _MOST_REMEMBERED:
            self._passed.clear()
        self._passed.add(name)

    def _is_met(self, after: Mapping[int, int]) -> bool:
        return all(self.progress(each) >= offset for each, offset in after.items())

    def _place(self, fences: Iterable[Standing], gates: Collection[Gate]) -> None:
        for fence in fences:
            if not self._is_met(fence.after):
                self.has_waited = True
                for gate in gates:
                    if (start := fence.starts.get(gate.partition)) is not None:
                        gate.add(Stop(gate.partition, start, fence.after, fence.cause, fence[:2]))

    def _awaited(self) -> set[int]:
        """The partitions that ours wait for, and those that these are known to wait for."""
        found = {each for each, goal in self.goals.items() if self.progress(each) < goal}
        for gate in self.own.values():
            found.update(gate.waiting_for(self.progress))
        for partition, stopped in self._stopped().items():
            found.update(stopped.fences, stopped.times, range(partition if stopped.is_settling else 0))
        return found

    def _note_moves(self, awaited: Iterable[int], now: float) -> None:
        earlier, self._unmoved = self._unmoved, {}
        for each in awaited:
            progress = self.progress(each)
            is_unmoved = each in earlier and earlier[each][0] == progress
            self._unmoved[each] = earlier[each] if is_unmoved else (progress, now)

    def _still_for(self, partitions: Iterable[int], now: float) -> float:
        noted = [(self.progress(each), *self._unmoved.get(each, (0, now))) for each in partitions]
        return now - max((since if progress == then else now for progress, then, since in noted), default=now)

    def _stopped(self) -> dict[int, Stopped]:
        found = self._stopped_elsewhere()
        for partition, gate in self.own.items():
            if gate.head is not None and self.progress(partition) >= gate.head:
                fences = [(stop.cause, stop.after) for stop in gate.reached]
                found[partition] = self._stopped_by(partition, fences, bool(gate.settles_at))
        return found

    def _stopped_elsewhere(self) -> dict[int, Stopped]:
        found = {}
        for partition, head in self._heads.items():
            fences: list[tuple[Cause, Mapping[int, int]]] = [("fence", head.after)]
            for fence in self._standing.values():
                if fence.starts.get(partition, head.offset + 1) <= head.offset:
                    fences.append((fence.cause, fence.after))
            found[partition] = self._stopped_by(partition, fences, head.is_settling)
        return found

    def _stopped_by(
        self, partition: int, fences: Iterable[tuple[Cause, Mapping[int, int]]], is_settling: bool
    ) -> Stopped:
        stopped = Stopped(sure := dict[int, int](), timed := dict[int, int](), is_settling)
        for cause, after in fences:
            unmet = timed if cause == "time" else sure
            for each, offset in after.items():
                if each != partition and offset > unmet.get(each, self.progress(each)):
                    unmet[each] = offset
        return stopped

    def _break_circles(self, now: float) -> list[Waiver]:
        stopped = self._stopped()
        if not any(each.fences or each.times for each in stopped.values()):
            return []
        circles, waivers = Circles(stopped), []
        for partition in stopped.keys() & self.own.keys():
            gate = self.own[partition]
            for stop in gate.reached:
                unmet, is_timed = stop.unmet(self.progress), stop.cause == "time"
                until = free_until(unmet, (circles.times if is_timed else circles.fences)[partition])
                if until is not None and is_timed:  # what it waits for is later than it seemed
                    gate.remove(stop)
                    stop.offset = until
                    gate.add(stop)
                elif until is not None or (is_timed and self._still_for(unmet, now) >= GIVE_WAY):
                    gate.remove(stop)
                    waivers.append(
                        Waiver("stall" if is_timed else "circle", partition, stop.offset, stop.cause, unmet)
                    )
            while gate.checks and (
                until := free_until(gate.checks[0].unmet(self.progress), circles.checks[partition])
            ):
                checks = len(gate.checks)
                gate.clear_to(until)
                if len(gate.checks) == checks:
                    break
        return waivers
