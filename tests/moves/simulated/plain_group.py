"""A running group of another client, which reads no header."""

from partitioners.moves.asking import Group


class PlainGroup:
    name = "the plain group"

    def __init__(self, world):
        self._clock, self._kafka = world.clock, world.kafka
        self.handled, self.commits, self._assigned = [], {}, []
        self._starts_at_end = world.clock.chance(0.5)
        self._positions, self._reached, self._is_committing = {}, {}, False
        self._take_new_partitions()
        world.clock.spawn(self._watch_count())

    @property
    def is_at_end(self):
        return len(self._reached) == len(self._kafka.logs) and all(
            log.next_visible(self._reached[p]) == len(log) for p, log in enumerate(self._kafka.logs)
        )

    def describe(self):
        return Group(self.name, dict(self.commits), assigned=list(self._assigned))

    def _watch_count(self):
        while True:
            while len(self._assigned) == len(self._kafka.logs):
                yield self._kafka.grew
            yield self._clock.lag(8)
            self._take_new_partitions()

    def _take_new_partitions(self):
        for partition in range(len(self._assigned), len(self._kafka.logs)):
            self._assigned.append(partition)
            self._clock.spawn(self._read(partition), delay=self._clock.lag(1) * (self._clock.now > 0))

    def _read(self, partition):
        clock, log = self._clock, self._kafka.logs[partition]
        offset, slowness = len(log) * self._starts_at_end, clock.random.choice([0.01, 0.3, 1.5])
        while True:
            self._reached[partition] = offset
            while (offset := log.next_visible(offset)) >= log.stable:
                yield log.grew
            yield slowness * clock.fraction()
            self.handled.append(log[offset].sent)
            # Past its last record, and so never past the markers and aborted records after that.
            self._positions[partition] = offset = offset + 1
            if not self._is_committing:
                self._is_committing = True
                clock.spawn(self._commit())

    def _commit(self):
        yield 0.5 * self._clock.fraction()
        self.commits, self._is_committing = dict(self._positions), False
