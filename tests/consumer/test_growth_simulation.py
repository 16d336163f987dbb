"""The real Switch and Gate, around a simulated cluster whose every step is interleaved at random."""

import random
from collections import defaultdict, deque
from types import SimpleNamespace

import pytest

from partitioners import create
from partitioners.consumer.gate import Gate, Survey
from partitioners.producer import growth

COUNTS, SETTLING, RECORDS = (2, 3, 5), 40, 30
stable = create({"partitioner": "stable", "partitioner.base": COUNTS[0]})


class SimulatedProducer:
    def __init__(self, name, holds):
        self.name, self.holds, self.count, self.sent = name, holds, COUNTS[0], 0
        self.switch, self.in_flight, self.reports = growth.Switch({}), defaultdict(deque), deque()

    def __len__(self):
        return sum(map(len, self.in_flight.values())) + len(self.reports)

    def forward(self, _, topic, value, key, partition, callback, timestamp, headers):
        self.in_flight[partition].append(((key, int(value), bool(headers)), callback))

    def produce(self, key):
        record = (
            "t",
            str(self.sent),
            (f"{self.name}{key}"),
            stable.partition(str(key), self.count),
            None,
            None,
            None,
        )
        self.sent += 1
        is_diverted = self.switch.stages or record[3] in self.switch.unmarked.get("t", ())
        self.switch.send(self, self, *record) if is_diverted else self.forward(self, *record)

    def refresh(self, count):
        if count > self.count:
            self.switch.on_growth("t", self.count, count)
            self.count = count
        for stage in self.switch.stages if not self.holds else ():
            stage.is_cleared = True

    def poll(self):
        if self.reports and (callback := self.reports.popleft()):
            callback(None, None)
        self.switch.serve(self, self)


def inversions(seed, *, holds=True, headers=True, every_lower=True):
    generator, now = random.Random(seed), 1
    logs, handled, committed = defaultdict(list), defaultdict(int), defaultdict(int)
    producers = [SimulatedProducer(name, holds) for name in "ab"]
    gates = {partition: Gate(partition) for partition in range(COUNTS[0])}
    counts, surveys, last, found = deque(COUNTS), {}, {}, 0

    def survey(gate):
        """Each read is a step of its own."""
        started, own = now, {gate.partition: len(logs[gate.partition])}
        ends = {}
        for lower in generator.sample(range(gate.partition), gate.partition):
            yield
            ends[lower] = len(logs[lower]) if every_lower or lower < COUNTS[0] else 0
        yield
        gate.on_survey(Survey(started, own, ends, dict(committed)))

    def handle(partition):
        nonlocal found
        gate, offset = gates[partition], handled[partition]
        if offset < len(logs[partition]):
            key, number, is_marked = logs[partition][offset]
            if is_marked and headers:
                gate.on_switch(offset, now + SETTLING)
            if offset < gate.limit:
                found += number < last.get(key, -1)
                last[key], handled[partition] = number, offset + 1

    # Some partitions are far slower than others, to write and to read.
    speeds = [[generator.choice([0.08, 1]) for _ in range(COUNTS[-1])] for _ in range(2)]
    while sum(handled.values()) < 2 * RECORDS:
        now += 1
        assert now < 500_000, "it is stuck"
        producer, partition = generator.choice(producers), generator.randrange(counts[0])
        step, chance = generator.randrange(8), generator.random()
        if step == 0 and producer.sent < RECORDS:
            producer.produce(generator.randrange(8))
        elif step == 1 and producer.in_flight[partition] and chance < speeds[0][partition]:
            record, callback = producer.in_flight[partition].popleft()
            logs[partition].append(record)
            producer.reports.append(callback)
        elif step == 2:
            producer.poll()
        elif step == 3 and chance < 0.04:
            producer.refresh(counts[0])
        elif step == 3 and chance > 0.95 and len(counts) > 1:
            gates |= {new: Gate(new, now + SETTLING) for new in range(counts.popleft(), counts[0])}
        elif step == 4 and chance < speeds[1][partition]:
            handle(partition)
        elif step == 5:
            committed[partition] = handled[partition]
        elif step == 6 and next(surveys.setdefault(partition, survey(gates[partition])), "over") == "over":
            del surveys[partition]
        elif step == 7 and chance < 0.01:  # the partition passes to another consumer
            committed[partition], gates[partition] = (
                handled[partition],
                Gate(partition, gates[partition].settles_at),
            )
            surveys.pop(partition, None)
    return found


@pytest.fixture(autouse=True)
def simulated_librdkafka(monkeypatch):
    monkeypatch.setattr(growth, "cimpl", SimpleNamespace(Producer=SimulatedProducer))


def test_no_interleaving_reorders_a_key():
    assert [seed for seed in range(100) if inversions(seed)] == []


@pytest.mark.parametrize("part", ["holds", "headers", "every_lower"])
def test_each_part_of_the_protocol_is_needed(part):
    assert any(inversions(seed, **{part: False}) for seed in range(300))
