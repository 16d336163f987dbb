"""One topic, and its placement topic."""

from typing import NamedTuple

from partitioners.cluster.logs import Record
from tests.moves.simulated.clock import Signal

TOPIC, TOPIC_ID = "orders", "id"


class Transaction:
    is_aborted = False


class Stored(NamedTuple):
    #: None for a transaction's marker.
    sent: object
    headers: tuple = ()
    transaction: Transaction | None = None

    @property
    def is_visible(self):
        return self.sent is not None and not (self.transaction and self.transaction.is_aborted)


class Log(list):
    def __init__(self, clock):
        self.grew = Signal(clock)
        #: The first offset of each transaction that has no marker here yet.
        self.open = {}

    @property
    def stable(self):
        return min(self.open.values()) if self.open else len(self)

    def add(self, item):
        self.append(item)
        self.grew.fire()
        return len(self) - 1

    def first_since(self, at):
        """A record that was held has the time at which it was sent."""
        return next(
            (o for o, stored in enumerate(self) if stored.sent and stored.sent.sent_at >= at), len(self)
        )

    def next_visible(self, offset):
        """Return the next offset that `read_committed` gives, or where it has to stop for now."""
        stable = self.stable
        while offset < stable and not self[offset].is_visible:
            offset += 1
        return offset


class Kafka:
    def __init__(self, clock, count):
        self.clock, self.logs, self.grew = clock, [], Signal(clock)
        self.placement = Log(clock), Log(clock)
        self.grow(count)

    def grow(self, count):
        self.logs += [Log(self.clock) for _ in range(len(self.logs), count)]
        self.grew.fire()

    def store(self, partition, stored):
        log = self.logs[partition]
        if stored.transaction:
            log.open.setdefault(stored.transaction, len(log))
        return log.add(stored)

    def end(self, transaction):
        """Write a decided transaction's markers, one partition at a time."""
        for log in self.clock.random.sample(self.logs, len(self.logs)):
            if transaction in log.open:
                yield self.clock.lag()
                del log.open[transaction]
                log.add(Stored(None))

    def append(self, partition, value):
        log = self.placement[partition]
        return log[log.add(Record(len(log), int(self.clock.now * 1000), value))]

    def high_watermarks(self, partitions):
        """Two brokers answer, each in its own time."""
        found, late = {}, []
        yield self.clock.lag()
        for partition in partitions:
            if self.clock.fraction() < 0.5:
                late.append(partition)
            else:
                found[partition] = len(self.logs[partition])
        yield self.clock.lag()
        return found | {partition: len(self.logs[partition]) for partition in late}

    def offsets_at(self, at, partitions):
        return {partition: self.logs[partition].first_since(at) for partition in partitions}

    def visible(self):
        return [stored.sent for log in self.logs for stored in log if stored.is_visible]
