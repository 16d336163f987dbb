"""An application with one producer at a time. It sends keys in a row, and hands them to its peers."""

from collections import deque

from tests.moves.simulated.clock import Signal
from tests.moves.simulated.promises import Sent
from tests.moves.simulated.rules import KEYS


class Service:
    def __init__(self, world, name, *, is_transactional):
        self._world, self._clock, self._name = world, world.clock, name
        self._is_transactional = is_transactional
        self._keys, self._asked = deque(), Signal(world.clock)
        self.producer, self._starts, self._is_closing = None, 0, False
        self.is_idle = True

    @property
    def is_running(self):
        return self.producer is not None and not self.producer.is_dead

    def start(self, *, is_same_order=False):
        self._starts += 1
        name = self.producer.name if is_same_order else f"{self._name}{self._starts}"
        self._world.note(f"{name} starts")
        self.producer, self._is_closing = self._world.producer_type(self._world, name, self._hand_on), False
        self.is_idle = False
        self._clock.spawn(self._work(self.producer), self.producer)

    def close(self):
        self._world.note(f"{self.producer.name} closes")
        self._is_closing = True
        self._asked.fire()

    def send(self, key=None):
        random = self._clock.random
        if key is None and self._clock.chance(0.95):
            key = (
                random.choice(self._world.favourites)
                if self._clock.chance(0.75)
                else random.randrange(len(KEYS))
            )
        self._keys += [key] * (1 + self._clock.chance(0.3))
        self.is_idle = False
        self._asked.fire()

    def _hand_on(self, record):
        if self._clock.chance(self._world.handing_on):
            self._clock.random.choice(self._world.services).send(record.key)

    def _work(self, producer):
        while producer.holds is None or producer.holds.plan.partitions > producer.client.count:
            yield 0.05
        while not self._is_closing:
            if not self._keys:
                self.is_idle = True
                yield self._asked
            elif self._is_transactional:
                yield from self._transact(producer)
            else:
                yield from self._produce(producer)
        self._clock.spawn(producer.close())

    def _transact(self, producer):
        producer.begin()
        for _ in range(self._clock.random.randint(1, 3)):
            yield from self._produce(producer)
            yield self._clock.lag(1)
        yield from producer.end(commit=self._clock.chance(0.75))

    def _produce(self, producer):
        world = self._world
        while self._keys:
            record = Sent(self._keys.popleft(), producer.name, next(world.numbers), self._clock.now)
            try:
                producer.produce(record)
            except BufferError:  # the application gives this one up
                yield self._clock.lag()
