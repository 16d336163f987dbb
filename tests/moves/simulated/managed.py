"""Changes of a managed topic, while tools race and die, and producers come, go and freeze."""

from partitioners.moves.changes import CHANGES, Changes, Cut, rule_of
from tests.moves.simulated import rules
from tests.moves.simulated.kafka import TOPIC_ID
from tests.moves.simulated.managed_producer import LEASE, ManagedProducer
from tests.moves.simulated.plain_group import PlainGroup
from tests.moves.simulated.tool import Tool
from tests.moves.simulated.world import World


class Managed(World):
    producer_type, has_shared_order = ManagedProducer, True

    def __init__(self, seed):
        super().__init__(seed)
        self.timeout = self.clock.random.choice([3, 10]) if self.is_rough else 90
        self.first_services = self.clock.random.choice([2, 3])
        self._tools, self._is_changing = [], True
        first = rules.placement(self.clock.random.choice(rules.STRATEGIES), len(self.kafka.logs))
        self.kafka.append(
            CHANGES, Cut(base=None, change=None, rule=rule_of(first), topic_id=TOPIC_ID).encode()
        )
        if self.clock.chance(0.5):
            self.groups.append(PlainGroup(self))

    def change(self):
        clock = self.clock
        if self.is_rough and clock.chance(0.15):  # it sleeps through several changes
            yield 2
            self._freeze(self.services[0], 5 * LEASE)
        for _ in range(clock.random.choice([2, 2, 3])):
            self._tools = [Tool(self) for _ in range(1 + (self.is_rough and clock.chance(0.1)))]
            if self.is_rough and clock.chance(0.08):
                self._tools[0].fail_within(60)
            while not all(tool.is_over for tool in self._tools):
                yield 0.3
        self._is_changing = False
        running = [service.producer for service in self.services if service.is_running]
        yield max([clock.now, *(max(each.frozen_until, each.cut_off_until) for each in running)]) - clock.now
        changes = Changes()
        while changes.read(self.kafka.placement[CHANGES]) or changes.open:
            self._start_one()
            yield 0.5

    def before_entry(self):
        """The tool is about to propose or to decide."""
        if self._is_changing and self.clock.chance(0.5 if self.is_rough else 0.25):
            self.clock.spawn(self._disturb(), delay=self.clock.lag(0.3))

    def _start_one(self):
        if stopped := [service for service in self.services if not service.is_running]:
            stopped[0].start()
            stopped[0].send()
        return bool(stopped)

    def _disturb(self):
        clock, service = self.clock, self.clock.random.choice(self.services)
        if self._start_one():
            return self.stir()
        kind = (
            clock.random.choice(["close", "close", "kill", "freeze", "freeze", "cut off", "tool"])
            if self.is_rough
            else "close"
        )
        service.send()
        yield clock.lag()
        producer = service.producer
        if kind == "close":
            service.close()
        elif kind == "tool":
            self._tools[0].fail_within(20)
        elif kind == "kill":
            self.note(f"{producer.name} is killed")
            producer.kill()
        elif kind == "cut off":
            producer.cut_off_until = clock.now + LEASE * (0.5 + 2.5 * clock.fraction())
            self.note(f"{producer.name} is cut off until {producer.cut_off_until:.3f}")
        else:
            self._freeze(service, LEASE * (0.5 + 1.5 * clock.fraction()))

    def _freeze(self, service, seconds):
        producer = service.producer
        producer.frozen_until = self.clock.now + seconds
        self.note(f"{producer.name} is frozen until {producer.frozen_until:.3f}")
        for _ in range(2):
            self.clock.call(service.send, producer, seconds)
