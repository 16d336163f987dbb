"""A cluster on paper, with a clock that moves only when the tool pauses."""

import heapq
import itertools

from partitioners.cluster.logs import Record
from partitioners.moves import asking, changes
from partitioners.moves.changes import CHANGES, LEASES, Changes, Cut, RollCall, rule_of
from partitioners.moves.cutting import Change, Cutting
from partitioners.moves.leases import Lease
from partitioners.strategies import Placement

# The broker's clock has nothing to do with the tool's.
_EPOCH = 1_700_000_000


class World:
    def __init__(self, ends=(10, 10), rule="consistent_random", **first):
        self.now, self.logs, self.requests = 1000.0, ([], []), []
        self.highs, self.lows, self.open_from = dict(enumerate(ends)), {}, {}
        #: The offsets of transaction markers, and of records with a key that moves.
        self.markers, self.moving = set(), set()
        self.groups, self.before = {}, lambda request: None
        self._timers, self._order = [], itertools.count()
        rule = rule_of(Placement(rule, len(ends)))
        self.append(Cut(base=None, rule=rule, change=None, topic_id="id", **first))

    @property
    def changes(self):
        found = Changes()
        found.read(self.logs[CHANGES])
        return found

    @property
    def entries(self):
        return [e for e in map(changes.decode, self.logs[CHANGES]) if not isinstance(e, RollCall)]

    @property
    def kinds(self):
        return [type(entry).__name__ for entry in self.entries[1:]]

    @property
    def held(self):
        return (self.entries[-1].at_ms - self.entries[1].at_ms) / 1000

    def cutting(self, rule="java", count=None, topic_id="id", **how):
        new = Placement(rule, count or len(self.highs))
        return Cutting(Change(self.changes.cut, new, topic_id, len(self.highs), f"{self.now}{rule}", **how))

    def change(self, *arguments, **how):
        return self.run(self.cutting(*arguments, **how).run())

    def append(self, entry, ago=0):
        log = self.logs[LEASES if isinstance(entry, Lease) else CHANGES]
        log.append(Record(len(log), int((_EPOCH + self.now - ago) * 1000), entry.encode()))
        return log[-1]

    def after(self, seconds, action):
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), action))

    def every(self, seconds, action, first=None):
        self.after(seconds if first is None else first, lambda: (action(), self.every(seconds, action)))

    def write(self, partition=0, *, has_marker=False):
        self.highs[partition] += 1 + has_marker
        self.markers |= {(partition, self.highs[partition] - 1)} if has_marker else set()

    def producer(self, name, length=30, rate=0, phase=0.0, *, is_transactional=False, can_be_ready=True):
        """A healthy managed producer, whose keys stay where they are."""
        log = Changes()
        state = {"sent": 0, "ready": None, "call": None}

        def renew():
            self.append(Lease(name, name, length * 1000, 0, state["ready"], state["sent"], 0, state["call"]))

        def send():
            state["sent"] += 1
            self.write(has_marker=is_transactional)

        def follow():
            log.read(self.logs[CHANGES])
            news = {"ready": log.open.offset if log.open and can_be_ready else None, "call": log.roll_call}
            if any(offset not in (None, state[name]) for name, offset in news.items()):
                state.update(news)
                renew()

        renew()
        self.every(length / 3, renew, phase or None)
        self.every(0.05, follow)
        if rate:
            self.every(1 / rate, send)

    def group(self, name, commits, **more):
        self.groups[name] = asking.Group(name, commits, **{"assigned": list(self.highs), **more})

    def pass_time(self, seconds):
        end = self.now + seconds
        while self._timers and self._timers[0][0] <= end:
            self.now, _, action = heapq.heappop(self._timers)
            action()
        self.now = end

    def run(self, machine):
        answer = None
        while True:
            try:
                request = machine.send(answer)
            except StopIteration as end:
                return end.value
            self.requests.append(request)
            self.before(request)
            answer = self.answer(request)

    def answer(self, request):
        match request:
            case asking.Now():
                return self.now
            case asking.Pause(seconds):
                return self.pass_time(seconds)
            case asking.Append(entry):
                return self.append(entry)
            case asking.ReadLog(partition, start):
                return self.logs[partition][start:]
            case asking.FindLeases(at_ms):
                return next(record.offset for record in self.logs[LEASES] if record.at_ms >= at_ms)
            case asking.Watermarks(which, partitions):
                known = {"high": self.highs, "low": self.lows, "stable": self.highs | self.open_from}[which]
                return {partition: known.get(partition, 0) for partition in partitions}
            case asking.Grow(count):
                self.highs = dict.fromkeys(range(count), 0) | self.highs
                return None
            case asking.Groups():
                return list(self.groups.values())
            case asking.Commits(name):
                return self.groups[name].commits
            case asking.FirstVisible(spans):
                return dict(reversed(self._records(spans)))
            case asking.CountRecords(spans):
                return len(self._records(spans))
            case asking.FindMoving(spans):
                return next((place for place in self._records(spans) if place in self.moving), None)

    def _records(self, spans):
        return [
            (p, offset) for p, span in spans.items() for offset in span if (p, offset) not in self.markers
        ]
