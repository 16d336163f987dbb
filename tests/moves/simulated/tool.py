"""Answers the requests of the real `Cutting`, as `partitioners apply` does."""

import math

from partitioners.moves import asking, cutting
from partitioners.moves.changes import CHANGES, LEASES, Changes, Cut
from partitioners.moves.leases import Lease
from tests.moves.simulated import rules
from tests.moves.simulated.kafka import TOPIC_ID
from tests.moves.simulated.promises import Stalled

# Any pause may last longer than was asked, and short ones would only make a run slow.
_SHORTEST_PAUSE = 0.1


class Killed(Exception):
    pass


class Interrupted(Exception):
    pass


class Tool:
    def __init__(self, world):
        self._world, self._clock, self._kafka = world, world.clock, world.kafka
        self.is_over, self._steps_left = False, math.inf
        world.clock.spawn(self._apply())

    def fail_within(self, steps):
        """Be killed or interrupted after one of the next so many requests."""
        self._steps_left = self._clock.random.randrange(steps)

    def _apply(self):
        try:
            decision = yield from self._change()
        except (ValueError, ConnectionError, Interrupted, Killed) as refusal:
            decision = cutting.Decision("aborted", repr(refusal))
        self.is_over = True
        self._world.note(f"the tool ends: {decision.status} {decision.reason}")
        if decision.status != "cut" and not self._world.is_rough:
            raise Stalled(f"a change failed with nothing wrong: {decision.reason}")

    def _change(self):
        world, random, changes = self._world, self._clock.random, Changes()
        cuts = [entry for entry in changes.read(self._kafka.placement[CHANGES]) if isinstance(entry, Cut)]
        yield from self._follow(cutting.settle(changes, world.timeout))
        count = len(self._kafka.logs)
        to = min(count + random.choice([0, 0, 1, 2]), world.MOST_PARTITIONS)
        new = rules.changed(changes.cut.placement, to, random)
        if len(cuts) > 1 and self._clock.chance(0.4):  # keys go back, as when a pin is taken out
            new = rules.placement(cuts[-2].placement.settings, to)
        world.note(f"a tool wants {new.to_json()}")
        token = str(random.random())
        # The look for writers with no lease would catch many a fault of the protocol, and so hide it.
        options = {"timeout": world.timeout, "ignore_unleased": self._clock.chance(0.8)}
        machine = cutting.Cutting(cutting.Change(changes.cut, new, TOPIC_ID, count, token, **options))
        self._old, self._new = rules.Plan(changes.cut.placement), rules.Plan(new)
        world.favour_moving_keys(self._old, self._new)
        try:
            return (yield from self._follow(machine.run()))
        except (Interrupted, ConnectionError):
            return (yield from self._follow(machine.abort("it was interrupted")))

    def _follow(self, steps):
        answer = None
        while True:
            try:
                request = steps.send(answer)
            except StopIteration as end:
                return end.value
            if type(request) is asking.Now:
                answer = self._clock.now
                continue
            answer = yield from self._answer(request)
            self._steps_left -= 1
            if self._steps_left < 0:
                self._steps_left = math.inf
                raise self._clock.random.choice([Killed, Interrupted])

    def _answer(self, request):
        match request:
            case asking.Pause(seconds):
                yield max(2 * seconds, _SHORTEST_PAUSE)
            case asking.Append(entry):
                return (yield from self._append(entry))
            case asking.Watermarks("high", partitions):
                return (yield from self._kafka.high_watermarks(partitions))
            case _:
                yield self._clock.lag()
                return self._look_up(request)

    def _append(self, entry):
        if isinstance(entry, Lease):
            return (yield from self._world.append(LEASES, entry))
        self._world.stir()
        self._world.before_entry()
        is_frozen = self._world.is_rough and self._clock.chance(0.03)
        yield self._world.timeout + 4 if is_frozen else 0.4 * self._clock.fraction()
        self._world.stir()
        stored = yield from self._world.append(CHANGES, entry)
        self._world.stir()
        return stored

    def _look_up(self, request):
        kafka, logs = self._kafka, self._kafka.logs
        match request:
            case asking.ReadLog(partition, start):
                return kafka.placement[partition][start:]
            case asking.Groups():
                return [group.describe() for group in self._world.groups]
            case asking.Watermarks(which, partitions):
                return {p: logs[p].stable if which == "stable" else 0 for p in partitions}
            case asking.Commits(name):
                return next(dict(group.commits) for group in self._world.groups if group.name == name)
            case asking.FirstVisible(spans):
                found = {p: logs[p].next_visible(span.start) for p, span in spans.items()}
                return {
                    p: offset for p, offset in found.items() if offset < min(spans[p].stop, logs[p].stable)
                }
            case asking.FindLeases(at_ms):
                return next(record.offset for record in kafka.placement[LEASES] if record.at_ms >= at_ms)
            case asking.CountRecords(spans):
                return sum(logs[p][offset].sent is not None for p, span in spans.items() for offset in span)
            case asking.FindMoving(spans):
                places = ((p, offset) for p, span in spans.items() for offset in span)
                return next((place for place in places if self._moves(*place)), None)
            case asking.Grow(count):
                return kafka.grow(count)
        raise NotImplementedError(request)

    def _moves(self, partition, offset):
        sent = self._kafka.logs[partition][offset].sent
        key = None if sent is None else sent.key
        return key is not None and self._old.homes[key] == partition != self._new.homes[key]
