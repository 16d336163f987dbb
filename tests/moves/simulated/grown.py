"""Two growths by any tool, with no set-up, while producers run on or restart."""

import itertools

from partitioners.moves import history
from tests.moves.simulated import rules
from tests.moves.simulated.producer import UnmanagedProducer
from tests.moves.simulated.world import World


class Grown(World):
    producer_type = UnmanagedProducer

    def __init__(self, seed):
        super().__init__(seed)
        self.settings = self.clock.random.choice([rules.JAVA, rules.STABLE])
        self.do_times_differ = self.clock.chance(0.3)

    def change(self):
        clock, counts = self.clock, [len(self.kafka.logs)]
        counts += sorted(clock.random.sample(range(counts[0] + 1, self.MOST_PARTITIONS + 1), 2))
        # Nothing tells of a move between old partitions once a producer has restarted.
        is_promised = self.settings is rules.STABLE
        is_recorded = is_promised or clock.chance(0.5)
        for before, count in itertools.pairwise(counts):
            plans = (rules.Plan(rules.placement(self.settings, n)) for n in (before, count))
            self.favour_moving_keys(*plans)
            for _ in range(6):
                self.stir()
            restarting = [service for service in self.services if clock.chance(0.25)]
            yield clock.lag(3)
            for service in restarting:
                service.close()
            self.note(f"the topic grows to {count}")
            self.kafka.grow(count)
            self.grown = history.Grown(counts[0], clock.now) if is_recorded else None
            if self.settings is rules.JAVA and clock.chance(0.5):
                clock.spawn(self._suspect(before), delay=3 * clock.fraction())
            for service in restarting:
                while service.is_running:
                    yield 0.05
                service.start(is_same_order=is_promised)
                service.send()
        while any(service.producer.client.count < counts[-1] for service in self.services):
            yield 0.5

    def _suspect(self, before):
        """Such a time is a guess. However bad, it may cost no order that fences give."""
        at = self.clock.now
        yield self.clock.lag(2)
        self.note(f"keys seem to have moved at {at:.3f}")
        self.suspected.append((at, self.kafka.offsets_at(at, range(before))))
        self.has_suspected.fire()
