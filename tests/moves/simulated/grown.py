"""Two growths by any tool, with no set-up, while producers run on or restart."""

from partitioners.moves import history
from tests.moves.simulated import rules
from tests.moves.simulated.producer import UnmanagedProducer
from tests.moves.simulated.world import World


class Grown(World):
    producer_type = UnmanagedProducer

    def __init__(self, seed):
        super().__init__(seed)
        self.settings = self.clock.random.choice([rules.JAVA, rules.STABLE])

    def change(self):
        clock, counts = self.clock, [len(self.kafka.logs)]
        counts += sorted(clock.random.sample(range(counts[0] + 1, self.MOST_PARTITIONS + 1), 2))
        # Nothing tells of a move between old partitions once a producer has restarted.
        is_promised = self.settings is rules.STABLE
        is_recorded = is_promised or clock.chance(0.5)
        for count in counts[1:]:
            plans = (rules.Plan(rules.placement(self.settings, n)) for n in (len(self.kafka.logs), count))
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
            for service in restarting:
                while service.is_running:
                    yield 0.05
                service.start(is_same_order=is_promised)
                service.send()
        while any(service.producer.client.count < counts[-1] for service in self.services):
            yield 0.5
