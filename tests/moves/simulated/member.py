"""Drives the real `Gates` and survey as one `OrderedConsumer` does."""

from functools import lru_cache
from typing import NamedTuple

from partitioners.moves import survey
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.changes import CHANGES, Changes, Cut
from partitioners.moves.cuts import Cuts
from partitioners.moves.fences import FENCE_HEADER, Fence, joined
from partitioners.moves.gate import Gate
from partitioners.moves.gates import Gates, Standing
from partitioners.moves.history import combined
from tests.moves.simulated.clock import Life, Signal
from tests.moves.simulated.kafka import TOPIC_ID
from tests.moves.simulated.promises import Broken

SETTLING = 30
_decoded = lru_cache(256)(Fence.decode)


class Commit(NamedTuple):
    offset: int
    first_count: int
    settles_at: int


class Partition(Life):
    def __init__(self, number, start):
        self.number, self.first_count, self.gate = number, start.first_count, Gate(number, start.settles_at)
        #: Everything before the first has been handled, and the headers before the second have been seen.
        self.progress = self.fetched = start.offset


class Member(Life):
    def __init__(self, world, group):
        self._world, self._clock, self._kafka, self._group = world, world.clock, world.kafka, group
        self._own, self._gates, self._cuts = {}, None, Cuts()
        self._moved, self._stopped = Signal(world.clock), Signal(world.clock)
        self._is_committing, self._commit_interval = False, world.clock.random.choice([0.3, 3])
        world.clock.spawn(self._keep_surveying(), self)
        world.clock.spawn(self._keep_looking(), self)

    def crash(self):
        for life in (self, *self._own.values()):
            life.is_dead = True

    def assign(self, numbers):
        count, known = len(self._kafka.logs), dict(self._group.commits)
        cuts = yield from self._read_cuts()
        first_counts = {number: commit.first_count for number, commit in known.items()}
        grown = combined(self._world.grown, cuts.grown)
        arrivals = Arrivals(count, first_counts, True, SETTLING, grown, added=cuts.added)
        for number in numbers:
            offset, _, settles_at = known.get(number, (0, 0, 0))
            settles_at = settles_at or arrivals.settles_at(number, self._clock.now)
            self._own[number] = Partition(number, Commit(offset, arrivals.first_count, settles_at))
            self._clock.spawn(self._read(self._own[number]), self._own[number])
        self._gates = self._gates or Gates(count, lambda number: self._own[number].progress)
        self._gates.count = max(self._gates.count, count)
        self._gates.open([self._own[n].gate for n in numbers], {n: c.offset for n, c in known.items()})
        self._on_cuts(cuts)
        self._stand_at_times()
        self._commit(numbers)

    def revoke(self, number):
        self._commit(self._own if self._gates.has_waited else [number])
        self._own.pop(number).is_dead = True
        self._gates.close(number)
        if not self._own:
            self._gates = None

    def _read(self, partition):
        clock, number = self._clock, partition.number
        log, slowness = self._kafka.logs[number], self._group.slowness[number]
        while True:
            if partition.fetched < (stable := log.stable):
                yield from self._fetch(partition, stable)
            if (offset := min(log.next_visible(partition.progress), partition.fetched)) > partition.progress:
                self._on_progress(partition, offset)
            if offset == partition.fetched:
                yield log.grew if offset >= log.stable else 0
            elif offset < partition.gate.limit or self._gates.admits(number, offset):
                self._group.handled.append(log[offset].sent)
                yield slowness * clock.fraction()
                self._on_progress(partition, offset + 1)
            else:
                self._stopped.fire()
                yield self._moved

    def _fetch(self, partition, end):
        number, log = partition.number, self._kafka.logs[partition.number]
        for offset in range(partition.fetched, end):
            for name, value in log[offset].headers if log[offset].is_visible else ():
                if name != FENCE_HEADER:
                    self._gates.on_switch(number, offset, self._clock.now, SETTLING)
                elif not self._gates.has_passed(value):
                    if partition.gate.settles_at or self._after(value) is None:
                        self._on_cuts((yield from self._read_cuts()))
                    self._gates.on_fence(number, offset, self._after(value), value)
        partition.fetched = end

    def _after(self, header):
        fence = _decoded(header)
        return fence.after if fence.cut is None else self._cuts.after(fence.cut)

    def _read_cuts(self):
        yield self._clock.lag()
        entries = Changes().read(self._kafka.placement[CHANGES] if self._group.reads_cuts else ())
        return Cuts([entry for entry in entries if isinstance(entry, Cut)], TOPIC_ID)

    def _on_cuts(self, cuts):
        self._cuts = cuts
        self._gates.stand(cuts.standing)
        for number in cuts.added & self._own.keys():
            self._own[number].gate.settle()
        self._moved.fire()

    def _keep_looking(self):
        while True:
            yield self._world.has_suspected
            yield self._clock.lag(3)
            if self._gates is not None:
                self._stand_at_times()

    def _stand_at_times(self):
        for at, offsets in self._world.suspected:
            after = self._kafka.offsets_at(at, offsets) if self._world.do_times_differ else offsets
            self._gates.stand([Standing("time", int(at * 1000), after, after)])

    def _on_progress(self, partition, offset):
        partition.progress = offset
        self._moved.fire()
        self._commit_later()

    def _commit_later(self):
        if not self._is_committing:
            self._is_committing = True
            self._clock.call(self._commit_all, self, self._commit_interval * self._clock.fraction())

    def _commit_all(self):
        self._is_committing = False
        self._commit(self._own)

    def _commit(self, numbers):
        for each in map(self._own.get, numbers):
            self._group.commits[each.number] = Commit(each.progress, each.first_count, each.gate.settles_at)

    def _keep_surveying(self):
        clock = self._clock
        while True:
            if (gates := self._gates) is None or not gates.needs_survey(clock.now):
                yield self._stopped
                continue
            found = yield from self._follow(survey.survey(gates.plan(clock.now)))
            if gates is self._gates:
                for waiver in gates.on_survey(found, clock.now):
                    if waiver.why != "stall" or not self._world.do_times_differ:
                        raise Broken(f"{self._group.name} gave up a fence that was sound: {waiver}")
                self._moved.fire()
                self._commit_later()
            yield 0.2 + clock.fraction()

    def _follow(self, steps):
        answer = None
        try:
            while True:
                read = steps.send(answer)
                answer = (yield from self._answer(*read)) if read.partitions else {}
        except StopIteration as end:
            return end.value

    def _answer(self, what, numbers):
        if what == "high":
            return (yield from self._kafka.high_watermarks(numbers))
        if what == "low":
            return dict.fromkeys(numbers, 0)
        yield self._clock.lag()
        commits, logs = self._group.commits, self._kafka.logs
        if what == "committed":
            return {number: commits[number].offset for number in numbers if number in commits}
        if what == "existing":
            return dict.fromkeys(number for number in numbers if number < len(logs))
        offsets = {number: logs[number].next_visible(start) for number, start in numbers.items()}
        return {n: self._head(n, offset) for n, offset in offsets.items() if offset < logs[n].stable}

    def _head(self, number, offset):
        headers, commit = self._kafka.logs[number][offset].headers, self._group.commits.get(number)
        after = joined(*(self._after(value) or {} for name, value in headers if name == FENCE_HEADER))
        return survey.Head(offset, after, bool(commit and commit.settles_at))
