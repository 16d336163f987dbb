"""What every run has: a cluster, three services, our group, and a later replay."""

import itertools

from partitioners.moves.changes import CHANGES
from tests.moves.simulated import promises
from tests.moves.simulated.clock import Clock, Signal
from tests.moves.simulated.kafka import Kafka
from tests.moves.simulated.our_group import OurGroup
from tests.moves.simulated.service import Service

_PATIENCE = 400
_PLENTY = 1000


class World:
    MOST_PARTITIONS = 6
    producer_type = None
    #: Whether order is promised from one producer to another.
    has_shared_order = False
    first_services = 3
    #: Whether members find different offsets for one time, as they can if they look at different moments.
    do_times_differ = False
    #: What `partitioners grow` has recorded.
    grown = None

    def __init__(self, seed):
        self.clock = clock = Clock(seed)
        self.story, self.numbers = [], itertools.count()
        self.kafka = Kafka(clock, clock.random.choice([2, 2, 3]))
        #: Where nothing dies, freezes or races, every change has to succeed.
        self.is_rough = clock.chance(0.7)
        self.failure_rate = clock.random.choice([0, 0, 0.15])
        self.is_cramped = clock.chance(0.2)
        self.room, self.most_queued = (2, 3) if self.is_cramped else (_PLENTY, _PLENTY)
        self.most_named = clock.random.choice([1, 64, 64])
        # In a quiet run a key can move twice with no record between.
        self._liveliness = clock.random.choice([0.25, 1, 1])
        self.handing_on = 0.35
        has_transactions = clock.chance(0.4)
        self.services = [
            Service(self, name, is_transactional=has_transactions and name != "a") for name in "abc"
        ]
        self.groups, self.favourites = [], [0]
        #: The times at which keys seem to have moved between old partitions, each with its offsets.
        self.suspected, self.has_suspected = [], Signal(clock)
        self._stirs = 0

    def note(self, text):
        self.story.append(f"{self.clock.now:8.3f} {text}")

    def stir(self):
        """Something is about to change, or just has, so this is when to send."""
        self._stirs += 1
        if self._stirs < 40 and self.handing_on and self.clock.chance(self._liveliness):
            self.clock.call(self._send_one, delay=self.clock.lag(0.6))

    def favour_moving_keys(self, old, new):
        moving = [key for key, home in enumerate(old.homes) if home != new.homes[key]]
        self.favourites = self.favourites[-1:] + self.clock.random.sample(moving, min(len(moving), 1))

    def append(self, partition, entry, on_stored=lambda record: None):
        """Write to the placement topic. A write that fails may be stored, at once or later."""
        clock = self.clock

        def store():
            yield clock.lag()
            on_stored(record := self.kafka.append(partition, entry.encode()))
            return record

        if self.is_rough and clock.chance(0.02):
            if clock.chance(0.7):
                clock.spawn(store(), delay=clock.lag(2))
            yield clock.lag(1)
            return None
        record = yield from store()
        yield clock.lag()
        return record

    def run(self):
        """Raises `promises.Broken`."""
        if not self.clock.run(self._live(), _PATIENCE):
            raise promises.Stalled(f"it stalled while {self._phase}")
        visible = self.kafka.visible()
        for group in self.groups:
            promises.check_complete(group.name, group.handled, visible)
            promises.check_order(
                group.name,
                group.handled,
                across_producers=self.has_shared_order,
                late_ones=isinstance(group, OurGroup),
            )

    def account(self):
        """Return what happened, and what each log holds."""
        lines = [
            *self.story,
            *(f"{r.at_ms / 1000:8.3f} {r.value.decode()}" for r in self.kafka.placement[CHANGES]),
        ]
        for partition, log in enumerate(self.kafka.logs):
            for offset, stored in enumerate(log):
                hidden = "" if stored.is_visible else " (not visible)"
                lines.append(f"[{partition}] {offset}: {stored.sent}{hidden} {dict(stored.headers) or ''}")
        return "\n".join(lines)

    def change(self):
        raise NotImplementedError

    def _live(self):
        self._phase = "changing"
        self.groups.append(OurGroup(self, "our group"))
        for service in self.services[: self.first_services]:
            service.start()
            service.send()
        yield from self.change()
        self._phase = "sending"
        for _ in range(3):
            self._send_one()
        yield 1
        self.handing_on = 0
        while any(s.is_running and (s.producer.client.unfinished or not s.is_idle) for s in self.services):
            yield 0.5
        for service in self.services:
            if service.is_running:
                service.producer.is_dead = True
        self._phase = "reading"
        if self.clock.chance(0.6):
            self.groups.append(OurGroup(self, "the replay"))
        while not all(group.is_at_end for group in self.groups):
            yield 0.5

    def _send_one(self):
        self.clock.random.choice([s for s in self.services if s.is_running] or self.services).send()
