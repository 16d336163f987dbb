"""Virtual time. A process is a generator that yields how long it waits, or a `Signal` to wait for."""

import heapq
import itertools
import random


class Life:
    """What the processes of one program share: they freeze and die together."""

    is_dead, frozen_until = False, 0.0


class Signal:
    def __init__(self, clock):
        self._clock, self.waiting = clock, []

    def fire(self):
        if self.waiting:
            waiting, self.waiting = self.waiting, []
            for steps, life in waiting:
                self._clock.spawn(steps, life, self._clock.lag())


class Clock:
    def __init__(self, seed):
        self.now, self.random = 0.0, random.Random(seed)
        self.fraction = self.random.random
        self._due, self._turns = [], itertools.count()
        self._is_over = False

    def chance(self, probability):
        return self.fraction() < probability

    def lag(self, longest=0.15):
        """Mostly a few milliseconds, and sometimes long enough for many other steps to come between."""
        return 0.0005 + longest * self.fraction() ** 6

    def spawn(self, steps, life=Life, delay=0.0):
        heapq.heappush(self._due, (self.now + delay, next(self._turns), steps, life))

    def call(self, function, life=Life, delay=0.0):
        def steps():
            function()
            yield from ()

        self.spawn(steps(), life, delay)

    def run(self, main, patience):
        """Return whether `main` ended within so many seconds."""
        self.spawn(self._ending_with(main))
        due, turns, push, pop = self._due, self._turns, heapq.heappush, heapq.heappop
        while due and not self._is_over and self.now < patience:
            self.now, _, steps, life = pop(due)
            if life.is_dead:
                continue
            wait = (
                life.frozen_until - self.now + self.lag()
                if life.frozen_until > self.now
                else next(steps, None)
            )
            if type(wait) is Signal:
                wait.waiting.append((steps, life))
            elif wait is not None:
                push(due, (self.now + wait, next(turns), steps, life))
        return self._is_over

    def _ending_with(self, main):
        yield from main
        self._is_over = True
