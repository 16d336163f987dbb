"""The real state machines of a growth, in a simulated cluster whose every step is interleaved at random."""

import dataclasses
import random
from collections import defaultdict, deque

import pytest

from partitioners import create
from partitioners.moves import survey
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.gate import Gate
from partitioners.moves.holds import Holds

COUNTS, SETTLING, RECORDS = (2, 3, 5), 40, 30
stable = create({"partitioner": "stable", "partitioner.base": COUNTS[0]})


class Client:
    """Stands where librdkafka does, as the outlet of one producer's holds."""

    def __init__(self, name):
        self.name, self.count, self.sent = name, COUNTS[0], 0
        self.holds, self.in_flight, self.reports = Holds(), defaultdict(deque), deque()

    def backlog(self):
        return sum(map(len, self.in_flight.values())) + len(self.reports)

    def queue(self, record, header, on_report):
        partition, key, number = record
        self.in_flight[partition].append(((key, number, header), on_report))

    release = queue

    def keep(self, record):
        return record

    def on_cleared(self, since):
        pass

    def produce(self, key):
        partition = stable.partition(str(key), self.count)
        record, self.sent = (partition, f"{self.name}{key}", self.sent), self.sent + 1
        if self.holds.diverts(partition):
            self.holds.send(self, partition, record, 0)
        else:
            self.queue(record, None, None)

    def refresh(self, count):
        if count > self.count:
            self.holds.on_growth(self.count, count, 0)
            self.count = count

    def poll(self):
        if self.reports:
            on_report, is_delivered = self.reports.popleft()
            if on_report:
                on_report(is_delivered)
        self.holds.advance(self)


def inversions(seed):
    generator, now, found, failed = random.Random(seed), 1, 0, 0
    logs, handled, committed = defaultdict(list), defaultdict(int), defaultdict(int)
    clients = [Client(name) for name in "ab"]
    gates = {partition: Gate(partition) for partition in range(COUNTS[0])}
    counts, surveys, last = deque(COUNTS), {}, {}

    def run_survey(gate):
        """Each partition's answer is a step of its own."""
        steps, answer = survey.survey(now, [gate.partition], [gate.partition]), None
        try:
            while True:
                read, answer = steps.send(answer), {}
                for each in generator.sample(sorted(read.partitions), len(read.partitions)):
                    answer[each] = {"high": len(logs[each]), "low": 0, "committed": committed[each]}[
                        read.what
                    ]
                    if read.what == "high":
                        yield
        except StopIteration as end:
            gate.on_survey(end.value)

    def handle(partition):
        nonlocal found
        gate, offset = gates[partition], handled[partition]
        if offset < len(logs[partition]):
            key, number, header = logs[partition][offset]
            if header:
                gate.on_switch(offset, now, SETTLING)
            if offset < gate.limit:
                found += number < last.get(key, -1)
                last[key], handled[partition] = number, offset + 1

    def grow():
        before = counts.popleft()
        arrivals = Arrivals(counts[0], dict.fromkeys(range(before), COUNTS[0]), True, SETTLING)
        gates.update({new: Gate(new, arrivals.settles_at(new, now)) for new in range(before, counts[0])})

    # Some partitions are far slower than others, to write and to read.
    speeds = [[generator.choice([0.08, 1]) for _ in range(COUNTS[-1])] for _ in range(2)]
    while sum(handled.values()) + failed < 2 * RECORDS:
        now += 1
        assert now < 500_000, "it is stuck"
        client, partition = generator.choice(clients), generator.randrange(counts[0])
        step, chance = generator.randrange(8), generator.random()
        if step == 0 and client.sent < RECORDS:
            client.produce(generator.randrange(8))
        elif step == 1 and client.in_flight[partition] and chance < speeds[0][partition]:
            record, on_report = client.in_flight[partition].popleft()
            is_delivered = generator.random() > 0.1
            logs[partition] += [record] * is_delivered
            failed += not is_delivered
            client.reports.append((on_report, is_delivered))
        elif step == 2:
            client.poll()
        elif step == 3 and chance < 0.04:
            client.refresh(counts[0])
        elif step == 3 and chance > 0.95 and len(counts) > 1:
            grow()
        elif step == 4 and chance < speeds[1][partition]:
            handle(partition)
        elif step == 5:
            committed[partition] = handled[partition]
        elif (
            step == 6 and next(surveys.setdefault(partition, run_survey(gates[partition])), "over") == "over"
        ):
            del surveys[partition]
        elif step == 7 and chance < 0.01:  # the partition passes to another consumer
            committed[partition] = handled[partition]
            gates[partition] = Gate(partition, gates[partition].settles_at)
            surveys.pop(partition, None)
    return found


def test_no_interleaving_reorders_a_key():
    assert [seed for seed in range(150) if inversions(seed)] == []


def only_the_first_partitions(now, held, own, real=survey.survey):
    found = yield from real(now, held, own)
    return dataclasses.replace(found, ends={p: end * (p < COUNTS[0]) for p, end in found.ends.items()})


def own_end_last(now, held, own, real=survey.survey):
    found = yield from real(now, held, own)
    return dataclasses.replace(found, own_ends=(yield survey.Read("high", held)))


@pytest.mark.parametrize(
    "fault",
    [
        (Client, "backlog", lambda _: 0),
        (Gate, "on_switch", lambda *_: None),
        (survey, "survey", only_the_first_partitions),
        (survey, "survey", own_end_last),
    ],
    ids=["waiting for reports", "headers", "every lower one", "the order of reads"],
)
def test_each_part_of_the_protocol_is_needed(fault, monkeypatch):
    monkeypatch.setattr(*fault)
    assert any(inversions(seed) for seed in range(1000))
