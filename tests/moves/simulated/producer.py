"""Drives the real `Holds` as a Producer does, and grows with no set-up."""

from partitioners.moves import reach
from partitioners.moves.fences import Fence
from partitioners.moves.holds import Holds, Move
from tests.moves.simulated import rules
from tests.moves.simulated.client import Client
from tests.moves.simulated.clock import Life
from tests.moves.simulated.kafka import TOPIC, TOPIC_ID, Transaction


class Producer(Life):
    holds = None

    def __init__(self, world, name, on_acknowledged):
        self.name, self._world, self._clock = name, world, world.clock
        self.client = Client(world, self, on_acknowledged)
        self._fencing = None
        world.clock.spawn(self._keep(), self)

    def produce(self, record):
        """Raises `BufferError`."""
        holds, client, now = self.holds, self.client, self._clock.now
        place = client.locate(record, holds.plan)
        is_open = holds.is_settled and now < holds.good_until
        if is_open and place is not None and place not in holds.marks.unsettled:
            return client.queue(record, place, (), None)
        try:
            holds.send(client, record, now)
        finally:
            self._on_change()

    def flush(self):
        while self.client.unfinished:
            yield self.client.reported

    def close(self):
        yield from self.flush()
        self.is_dead = True

    def begin(self):
        self.client.transaction, self.client.has_failure = Transaction(), False

    def end(self, *, commit):
        """Commit or abort, and return when another transaction may begin."""
        client = self.client
        while commit and len(self.holds):
            self._on_commit()
            if len(self.holds):
                yield client.reported
        for record in self.holds.take_all():
            client.fail(record)
        yield from self.flush()
        transaction, client.transaction = client.transaction, None
        transaction.is_aborted = not commit or client.has_failure
        self._clock.spawn(self._world.kafka.end(transaction))
        yield self._clock.lag()
        self._on_transaction_end(committed=not transaction.is_aborted)
        self._on_change()
        while any(transaction in log.open for log in self._world.kafka.logs):
            yield 0.05

    def kill(self):
        self.is_dead = True
        if transaction := self.client.transaction:
            transaction.is_aborted = True
            self._clock.spawn(self._world.kafka.end(transaction), delay=self._clock.lag(5))

    def _on_commit(self):
        pass

    def _on_transaction_end(self, *, committed):
        self.holds.marks.on_transaction_end(committed=committed)

    def _on_change(self):
        self.client.reported.fire()

    def _keep(self):
        while True:
            yield self.client.reported
            if self.holds.is_waiting:
                self._advance()

    def _advance(self):
        self.holds.advance(self.client, self._clock.now)
        if (move := self.holds.awaited_ends) is not None and move is not self._fencing:
            self._fencing = move
            self._clock.spawn(self._read_ends(move), self)

    def _read_ends(self, move):
        ends = yield from self._world.kafka.high_watermarks(move.reach.sources)
        self.holds.on_ends(move, ends)
        self._on_change()


class UnmanagedProducer(Producer):
    def __init__(self, world, name, on_acknowledged):
        super().__init__(world, name, on_acknowledged)
        self.holds = Holds(rules.Plan(rules.placement(world.settings, self.client.count)))
        self.client.sends_fences = world.settings is not rules.STABLE or world.clock.chance(0.7)
        world.clock.spawn(self._watch_count(), self)

    def _watch_count(self):
        kafka, settings = self._world.kafka, self._world.settings
        while True:
            while self.client.count == len(kafka.logs):
                yield kafka.grew
            yield self._clock.lag(6)
            before, count = self.holds.plan.partitions, len(kafka.logs)
            self.client.count = count
            moved = reach.of_growth(rules.movement(settings, before, count), before, count)
            plan = rules.Plan(rules.placement(settings, count))
            self.holds.start(Move(plan, moved, Fence(TOPIC, TOPIC_ID), before))
            self._on_change()
            self._world.stir()
