"""Stands where librdkafka does, as the outlet of one producer's state machines."""

from collections import deque

from partitioners.moves.fences import FENCE_HEADER
from tests.moves.simulated.clock import Signal
from tests.moves.simulated.kafka import Stored
from tests.moves.simulated.promises import Lost


class Client:
    #: The first release sent only the switch header.
    sends_fences = True

    def __init__(self, world, life, on_acknowledged):
        self._world, self._clock, self._life = world, world.clock, life
        self._on_acknowledged = on_acknowledged
        self.count = len(world.kafka.logs)
        self.transaction, self.has_failure = None, False
        self.reported = Signal(world.clock)
        #: The records that are kept or on their way.
        self.unfinished = set()
        self.queued = self.acknowledged = 0
        self._room, self._most_queued = world.room, world.most_queued
        self._queues, self._reports, self.on_their_way = {}, deque(), 0
        # Some brokers are far slower than others.
        self._slowness = [world.clock.random.choice([0.02, 0.3, 1.5]) for _ in range(world.MOST_PARTITIONS)]

    def locate(self, record, plan):
        return None if record.key is None else plan.homes[record.key]

    def spread(self, record, plan):
        return record.number % plan.partitions

    def keep(self, record):
        if not record.is_kept:
            if not self._room:
                raise BufferError
            self._room, record.is_kept = self._room - 1, True
            self.unfinished.add(record)
        return record

    def queue(self, record, partition, headers, on_report):
        if partition >= self.count:
            raise Lost(f"{record} was given to a client that does not know partition {partition}")
        if self.on_their_way >= self._most_queued:
            if on_report:
                on_report(None)
            raise BufferError
        headers = tuple(header for header in headers if self.sends_fences or header[0] != FENCE_HEADER)
        self._let_go(record)
        self.unfinished.add(record)
        self.on_their_way, self.queued = self.on_their_way + 1, self.queued + 1
        if partition not in self._queues:
            self._queues[partition] = deque()
            self._clock.spawn(self._deliver(partition), self._life)
        self._queues[partition].append((Stored(record, headers, self.transaction), on_report))

    def refuse(self, record, error):
        raise error

    def collect(self):
        while self._reports:
            on_report, offset = self._reports.popleft()
            on_report(offset)
        return self.on_their_way

    def fail(self, record):
        self._let_go(record)
        self.unfinished.discard(record)
        record.has_failed = self.has_failure = True

    def _let_go(self, record):
        self._room, record.is_kept = self._room + record.is_kept, False

    def _deliver(self, partition):
        """One request at a time, with all that is queued, so that the partition's order is kept."""
        clock, world, queue = self._clock, self._world, self._queues[partition]
        while queue:
            size = len(queue)
            yield 0.001 + self._slowness[partition] * clock.fraction()
            outcomes = []
            for stored, on_report in [queue.popleft() for _ in range(size)]:
                fails = clock.chance(world.failure_rate)
                is_stored = not fails or (world.is_rough and clock.chance(0.2))
                offset = world.kafka.store(partition, stored) if is_stored else None
                outcomes.append((stored.sent, on_report, None if fails else offset))
            yield clock.lag()
            for outcome in outcomes:
                self._report(*outcome)
            self.reported.fire()
        del self._queues[partition]

    def _report(self, record, on_report, offset):
        self.on_their_way -= 1
        if on_report:
            self._reports.append((on_report, offset))
        if offset is None:
            return self.fail(record)
        self.unfinished.discard(record)
        record.acknowledged_at, self.acknowledged = self._clock.now, self.acknowledged + 1
        self._on_acknowledged(record)
