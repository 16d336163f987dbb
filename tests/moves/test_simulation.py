"""The consumer's real state machines, in a simulated cluster whose every step is interleaved at random."""

import dataclasses
import math
import random
from collections import defaultdict, deque
from typing import NamedTuple

import pytest

from partitioners import create
from partitioners.moves import circles, gates, survey
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.gate import Gate
from partitioners.moves.gates import Gates, Standing
from partitioners.moves.survey import Head

COUNTS, KEYS, RECORDS, TICK = (2, 4, 5), 8, 24, 0.01
stable = create({"partitioner": "stable", "partitioner.base": COUNTS[0]})
java = create({"partitioner": "java"})


class Stall(Exception):
    pass


class Record(NamedTuple):
    key: str
    number: int
    fence: dict | None
    is_switch: bool


class Writer:
    """It sees a new count once all that it sent is stored. What it then says depends on its kind."""

    def __init__(self, name, rule, *, fences=False, switches=False):
        self.name, self.rule, self.fences, self.switches = name, rule, fences, switches
        self.count, self.sent, self.in_flight = COUNTS[0], 0, defaultdict(deque)
        self.owed_fences, self.owed_switches = {}, set()

    def produce(self, key):
        partition = self.rule.partition(str(key), self.count)
        fence, is_switch = self.owed_fences.pop(partition, None), partition in self.owed_switches
        self.owed_switches.discard(partition)
        self.in_flight[partition].append(Record(f"{self.name}{key}", self.sent, fence, is_switch))
        self.sent += 1

    def refresh(self, count, logs):
        if count > self.count and not any(self.in_flight.values()):
            after = {old: len(logs[old]) for old in range(self.count)}
            self.owed_fences |= dict.fromkeys(range(count) if self.fences else (), after)
            self.owed_switches.update(range(self.count, count) if self.switches else ())
            self.count = count


class World:
    def __init__(self, seed, writers, settling, times=None):
        """`times` gives a member its fences at times, if it is to have any."""
        self.random, self.writers, self.settling, self.times = random.Random(seed), writers, settling, times
        self.now, self.counts, self.inversions, self.left = 1.0, deque(COUNTS), 0, len(writers) * RECORDS
        #: None stands for a transaction's marker.
        self.logs, self.last = defaultdict(list), {}
        self.handled, self.committed, self.settles_at = defaultdict(int), defaultdict(int), defaultdict(int)
        self.members = [Gates(COUNTS[0], self.handled.__getitem__) for _ in range(self.random.randint(1, 3))]
        self.owners, self.surveys, self.read_to, self.waivers = {}, {}, {}, []
        for partition in range(COUNTS[0]):
            self.assign(partition)

    def run(self):
        speeds = [self.random.choice([0.15, 1]) for _ in range(COUNTS[-1])]
        alertness = {writer: self.random.choice([0.02, 0.3]) for writer in self.writers}
        while self.left:
            self.now += TICK
            if self.now > 1000:
                raise Stall
            writer, partition = self.random.choice(self.writers), self.random.randrange(self.counts[0])
            step, chance = self.random.randrange(8), self.random.random()
            if step == 0 and writer.sent < RECORDS and chance < 0.15:
                writer.produce(self.random.randrange(KEYS))
            elif step == 1 and writer.in_flight[partition]:
                self.logs[partition] += [writer.in_flight[partition].popleft()] + [None] * (chance < 0.1)
            elif step == 2 and chance < alertness[writer]:
                writer.refresh(self.counts[0], self.logs)
            elif step == 3 and chance < 0.025 and len(self.counts) > 1:
                self.grow()
            elif step == 3 and chance > 0.99 and self.times:
                self.times(self)
            elif step == 4 and chance < speeds[partition] * self.keenness():
                self.handle(partition)
            elif step == 5:
                self.commit(partition)
            elif step == 6 and chance < self.keenness():
                self.survey(self.owners[partition])
            elif step == 7 and chance < 0.01 and self.keenness() < 1:
                self.commit(partition)
                self.owners[partition].close(partition)
                self.assign(partition)
        return self

    def keenness(self):
        """A backlog builds up while the writers run. A rebalance after that could hide a stall."""
        return 0.1 if any(writer.sent < RECORDS for writer in self.writers) else 1

    def grow(self):
        before = self.counts.popleft()
        arrivals = Arrivals(self.counts[0], dict.fromkeys(range(before), COUNTS[0]), True, self.settling)
        for new in range(before, self.counts[0]):
            self.settles_at[new] = arrivals.settles_at(new, self.now)
            self.assign(new)

    def assign(self, partition):
        member = self.owners[partition] = self.random.choice(self.members)
        member.open([Gate(partition, self.settles_at[partition])], self.committed)
        self.read_to[partition] = self.handled[partition]

    def commit(self, partition):
        self.committed[partition] = self.handled[partition]
        self.settles_at[partition] = self.owners[partition].own[partition].settles_at

    def handle(self, partition):
        member, log, offset = self.owners[partition], self.logs[partition], self.handled[partition]
        for at in range(self.read_to[partition], min(offset + 3, len(log))):  # a few wait in memory
            if log[at] and log[at].fence:
                member.on_fence(partition, at, log[at].fence)
            if log[at] and log[at].is_switch:
                member.on_switch(partition, at, self.now, self.settling)
            self.read_to[partition] = at + 1
        if offset < len(log) and (log[offset] is None or member.admits(partition, offset)):
            self.handled[partition] += 1
            if record := log[offset]:
                self.inversions += record.number < self.last.get(record.key, -1)
                self.last[record.key], self.left = record.number, self.left - 1

    def survey(self, member):
        if member not in self.surveys and member.needs_survey(self.now):
            self.surveys[member] = self.steps_of_survey(member)
        if member in self.surveys and next(self.surveys[member], "over") == "over":
            del self.surveys[member]

    def steps_of_survey(self, member):
        """Each high watermark is read in a step of its own."""
        steps, answer = survey.survey(member.plan(self.now)), None
        try:
            while True:
                read, answer = steps.send(answer), {}
                for each in self.random.sample(sorted(read.partitions), len(read.partitions)):
                    if (found := self.answer(read, each)) is not None:
                        answer[each] = found
                    if read.what == "high":
                        yield
        except StopIteration as end:
            self.waivers += member.on_survey(end.value, self.now)

    def answer(self, read, partition):
        log = self.logs[partition]
        if read.what != "heads":
            return {"high": len(log), "committed": self.committed[partition]}.get(read.what, 0)
        at = next((at for at in range(read.partitions[partition], len(log)) if log[at]), None)
        return None if at is None else Head(at, log[at].fence or {}, bool(self.settles_at[partition]))


def running(name):
    """Its keys move anywhere, behind fences."""
    return Writer(name, java, fences=True, switches=True)


def one_time_for_all(world):
    """Producers' clocks are wrong, so the time falls anywhere in each log."""
    after = {each: world.random.randint(0, len(world.logs[each])) for each in range(world.counts[0])}
    for member in world.members:
        member.stand([Standing("time", world.counts[0], after, after)])


def a_time_for_each(world):
    members = world.members
    for member in members:
        world.members = [member]
        one_time_for_all(world)
    world.members = members


WORLDS = {
    "running producers": lambda seed: World(seed, [running("a"), running("b")], 0.4),
    "the first release's, which switch late": lambda seed: World(
        seed, [Writer(name, stable, switches=True) for name in "ab"], 0.4
    ),
    "restarted producers beside fences": lambda seed: World(
        seed, [running("a"), running("b"), Writer("c", stable), Writer("d", stable)], 2000
    ),
    "fences at times": lambda seed: World(seed, [running("a"), running("b")], 2000, one_time_for_all),
}


@pytest.mark.parametrize("name", WORLDS)
def test_no_interleaving_reorders_a_key_stalls_or_gives_a_fence_up(name, monkeypatch):
    monkeypatch.setattr(gates, "GIVE_WAY", math.inf)
    worlds = {seed: WORLDS[name](seed).run() for seed in range(50)}
    assert [seed for seed, world in worlds.items() if world.inversions or world.waivers] == []


def test_members_that_infer_different_times_do_not_stall_or_reorder_what_has_fences():
    worlds = [World(seed, [running("a"), running("b")], 2000, a_time_for_each).run() for seed in range(25)]
    assert {waiver.why for world in worlds for waiver in world.waivers} == {"stall"}
    assert not any(world.inversions for world in worlds)


def only_the_first_partitions(plan, real=survey.survey):
    found = yield from real(plan)
    return dataclasses.replace(found, ends={p: end * (p < COUNTS[0]) for p, end in found.ends.items()})


def without_a_bound(awaited, waived, real=circles.free_until):
    return real(awaited, waived) and 10**6


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("running producers", (Gates, "on_fence", lambda *_: None)),
        ("the first release's, which switch late", (Gates, "on_switch", lambda *_: None)),
        ("the first release's, which switch late", (survey, "survey", only_the_first_partitions)),
        ("restarted producers beside fences", (gates, "free_until", without_a_bound)),
    ],
    ids=["fences", "switch headers", "every lower one", "the named offset as a bound"],
)
def test_order_needs_each_part(name, fault, monkeypatch):
    monkeypatch.setattr(*fault)
    assert any(WORLDS[name](seed).run().inversions for seed in range(1000))


def test_a_key_that_moves_between_the_reads_of_one_survey_waits_for_the_next():
    world = World(0, [], 2000)
    world.grow()
    world.logs[2].append(Record("other", 0, None, False))
    world.handle(2)
    member = world.owners[2]
    steps = world.steps_of_survey(member)
    for reads in range(1, 4):  # its own end, and then those of 0 and 1
        next(steps)
        world.logs[0].append(Record(f"key{reads}", 0, None, False))
        world.logs[2].append(Record(f"key{reads}", 1, None, False))
    assert list(steps) == []
    for _ in range(member.own[2].waiting_for(member.progress)[0]):
        world.handle(0)
    world.commit(0)
    member.open([], world.committed)
    assert (member.admits(2, 0), member.admits(2, 1)) == (True, False)


def only_direct_ones(self, partition, awaited, real=circles.Circles._link):
    if not hasattr(self, "checks"):
        real(self, partition, awaited)


@pytest.mark.parametrize(
    "fault",
    [
        (Gates, "_break_circles", lambda *_: []),
        (Gates, "_stopped_elsewhere", lambda _: {}),
        (circles.Circles, "_link", only_direct_ones),
    ],
    ids=["breaking circles", "other members' records", "circles through two new partitions"],
)
def test_going_on_needs_each_part(fault, monkeypatch):
    monkeypatch.setattr(*fault)

    def run_many():
        for seed in range(1000):
            WORLDS["restarted producers beside fences"](seed).run()

    with pytest.raises(Stall):
        run_many()


def test_another_members_expired_records_count_as_handled():
    world = World(0, [], 0)
    world.answer = lambda read, partition: {"high": 1, "low": 1, "committed": 0}.get(read.what)
    member = Gates(2, lambda _: 0)
    member.open([Gate(1)], {})
    member.on_fence(1, 0, {0: 1})
    assert not member.admits(1, 0)
    for _ in range(2):
        world.now += 1
        list(world.steps_of_survey(member))
    assert member.admits(1, 0)
