"""Drives the real `Following` as a Producer's leaseholder does."""

import math

from partitioners.moves import leases
from partitioners.moves.changes import CHANGES, LEASES, Abort, Changes
from partitioners.moves.following import Following
from partitioners.moves.leases import Lease
from tests.moves.simulated.clock import Signal
from tests.moves.simulated.kafka import TOPIC
from tests.moves.simulated.producer import Producer
from tests.moves.simulated.promises import Stalled
from tests.moves.simulated.rules import Plan

LEASE = 6.0
_USABLE = 0.9


class ManagedProducer(Producer):
    def __init__(self, world, name, on_acknowledged):
        super().__init__(world, name, on_acknowledged)
        self.following = self._answered = None
        #: Until when it cannot reach the placement topic, though it reaches the others.
        self.cut_off_until = 0.0
        self._remoteness = world.clock.random.choice([0.02, 0.02, 1.5 if world.is_rough else 0.5])
        self._log, self._changes, self._fetched = world.kafka.placement[CHANGES], Changes(), 0
        self._poked, self._last_lease = Signal(world.clock), None
        self._due, self._abort_at, self._reported_ready = 0.0, math.inf, None
        self._proposed, self._queued_before, self._is_refreshing = None, 0, False
        world.clock.spawn(self._hold_lease(), self)
        world.clock.spawn(self._tail(), self)

    def produce(self, record):
        holds, client = self.holds, self.client
        homes = {client.locate(record, plan) for plan in (holds.plan, *holds.ahead)}
        is_free = len(homes) == 1 and not (
            client.transaction or holds.marks.unsettled or self._world.is_cramped
        )
        super().produce(record)
        if is_free and record.is_kept and self._clock.now < holds.good_until:
            raise Stalled(f"{record} was held, though no change moves it")

    def begin(self):
        super().begin()
        self._queued_before = self.client.queued
        self.following.on_transaction_begin()

    def close(self):
        yield from super().close()
        yield from self._world.append(LEASES, Lease(self.name, self.name, 0, sent=self.client.acknowledged))

    def _on_commit(self):
        self.following.on_commit(self.client)
        self._advance()

    def _on_transaction_end(self, *, committed):
        self.following.on_transaction_end(committed=committed)

    def _advance(self):
        super()._advance()
        if self.following.ready not in (None, self._reported_ready):
            self._poked.fire()

    def _tail(self):
        while True:
            while self._fetched == len(self._log):
                yield self._log.grew
            yield self._way() * 4
            self._fetched = len(self._log)
            self._poked.fire()

    def _way(self):
        return max(self.cut_off_until - self._clock.now, 0) + self._remoteness * self._clock.fraction()

    def _hold_lease(self):
        clock = self._clock
        while True:
            ready = self._pass_on() if self.following else None
            is_called = self._changes.roll_call not in (None, self._answered)
            if is_called or clock.now >= self._due or ready not in (None, self._reported_ready):
                yield from self._renew(ready)
            elif (proposal := self._changes.open) is not None and clock.now >= self._abort_at:
                self._abort_at = self._alarm(1)
                entry = Abort(base=proposal.base, change=proposal.offset, reason="a producer timed it out")
                yield from self._world.append(CHANGES, entry)
            else:
                yield self._poked

    def _renew(self, ready):
        started = self._clock.now
        if (yield from self._write_then_read(ready)):
            self._pass_on()
            self.following.on_lease(started + _USABLE * LEASE)
            self._reported_ready = ready
            self._due = self._alarm(started + LEASE / leases.RENEWALS - self._clock.now)
            self._on_change()

    def _write_then_read(self, ready):
        is_written = yield from self._write(ready)
        if is_written:
            yield from self._catch_up()
        return is_written

    def _write(self, ready):
        client, call = self.client, self._changes.roll_call
        counts = {"sent": client.acknowledged, "backlog": client.on_their_way, "roll_call": call}
        lease = Lease(self.name, self.name, int(LEASE * 1000), ready=ready, **counts)
        yield self._way()
        written = yield from self._world.append(LEASES, lease, self._on_stored)
        if written and self.following:
            self.following.on_lease_written(self._clock.now)
        self._answered = call if written else self._answered
        return written is not None

    def _catch_up(self):
        yield self._clock.lag()
        self._fetched = len(self._log)
        yield self._clock.lag()

    def _on_stored(self, record):
        self._last_lease = record
        self._clock.call(lambda: self._run_out(record), delay=LEASE)

    def _run_out(self, record):
        if record is self._last_lease and self.holds is not None:
            for sent in self.client.unfinished.difference(self.holds._held, self.holds._to_judge):
                sent.is_late = True

    def _alarm(self, delay):
        self._clock.call(self._poked.fire, self, max(delay, 0) + 1e-6)
        return self._clock.now + delay

    def _pass_on(self):
        """Bring `Following` up to what has been fetched, and return the proposal that it is ready for."""
        changes = self._changes
        if changes.position < self._fetched:
            changes.read(self._log[changes.position : self._fetched])
            if self.following is None or self.following.cut != changes.cut:
                self._on_cut(changes.cut)
            if self.following.open != changes.open:
                self.following.on_abort() if changes.open is None else self._on_propose(changes.open)
            self._clock.spawn(self._refresh(), self)
            self._on_change()
        return self.following.ready

    def _on_propose(self, entry):
        self._proposed = Plan(entry.placement)
        ends_at = (entry.at_ms + entry.timeout_ms) / 1000 + 1 + 2 * self._clock.fraction()
        self._abort_at = self._alarm(ends_at - self._clock.now)
        has_sent = self.client.queued != self._queued_before
        self.following.on_propose(entry, self._proposed, has_sent_in_transaction=has_sent)

    def _on_cut(self, cut):
        if self.following is None:
            self.following = Following(TOPIC, cut, Plan(cut.placement))
            self.holds = self.following.holds
            return self.following.on_count(self.client.count)
        proposal = self.following.open
        plan = self._proposed if proposal and proposal.rule == cut.rule else Plan(cut.placement)
        self.following.on_cut(cut, plan, self._clock.now)
        self._world.stir()

    def _refresh(self):
        if self.client.count < len(self._world.kafka.logs):
            yield self._clock.lag(0.5)
            self.client.count = len(self._world.kafka.logs)
            self.following.on_count(self.client.count)
            self._on_change()
            self._poked.fire()
