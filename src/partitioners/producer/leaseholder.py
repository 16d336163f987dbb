"""Keeps one managed topic's lease, and passes its changes to the switch, in a thread of its own."""

import contextlib
import functools
import logging
import math
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from confluent_kafka import KafkaException

from partitioners._native.send.passage import now
from partitioners.cluster import retry
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.errors import ConfigError
from partitioners.moves import leases
from partitioners.moves.changes import Cut, Propose
from partitioners.moves.following import Following
from partitioners.moves.leases import Lease
from partitioners.producer.journal import Journal
from partitioners.producer.notices import Notices
from partitioners.producer.routes import Routes, Topic
from partitioners.producer.switch import Switch
from partitioners.producer.tail import Tail
from partitioners.producer.track import Plan, Record, Track
from partitioners.producer.worker import Worker
from partitioners.strategies.per_topic import PerTopic

# Clocks run at slightly different rates, and ours is coarse.
_USABLE = 0.9
# The tool gets the first word, and few of many producers need to write.
_ABORT_AFTER = 1.0, 3.0
_FIRST_LOOK, _SLOWEST_LOOK = 0.002, 0.05
_STOP_WAIT = 0.5
# Time for the exit handlers that run after ours to produce, with no wait for a lease.
_AT_EXIT_MS = 2000
# Not the global one, which workers may all have seeded alike.
_random = random.SystemRandom()


@dataclass(frozen=True)
class Office:
    """What a producer's leaseholders share. `changed` guards `routes` and the topics."""

    side: SideClient
    tail: Tail
    switch: Switch
    routes: Routes
    strategies: PerTopic
    notices: Notices
    changed: threading.Condition
    on_news: Callable[[Topic], None]
    refresh: Callable[[str], None]


class Leaseholder:
    def __init__(self, office: Office, topic: Topic, track: Track, lease: Lease) -> None:
        #: Why its lease could not be renewed, until it is.
        self.trouble: str | None = None
        self._office, self._topic, self._track, self._lease = office, topic, track, lease
        self._worker = Worker("partitioners-lease", self._step, office.notices.on_failure)
        self._journal = Journal(track.topic, office.side, office.tail, office.notices, self._worker.poke)
        self._due, self._failures, self._looks = -math.inf, 0, 0
        #: Our clock less the broker's, at most.
        self._skew = math.inf
        #: The open proposal's placement, why it cannot be built, and when to abort it.
        self._proposed: Plan | None = None
        self._veto: str | None = None
        self._abort_at = math.inf
        self._is_leaving, self._has_left = False, threading.Event()

    def wake(self) -> None:
        self._worker.wake()

    def stop(self) -> None:
        self._journal.is_stopped = True
        self._worker.stop()

    def leave(self) -> None:
        """Shorten the lease, since the program exits. It is renewed only for records that need it."""
        self._is_leaving = True
        self._worker.poke()

    def wait_until_left(self, deadline: float) -> None:
        if self._track.following is not None and not self._failures:
            self._has_left.wait(max(deadline - now(), 0))

    def give_up(self) -> None:
        """Once stopped, tell tools that they need not wait for this producer."""
        self._worker.join(_STOP_WAIT)
        if self._track.following is not None and not self._failures and not self._track.ledger.backlog():
            with contextlib.suppress(KafkaException, ConfigError):
                lease = replace(self._lease, length_ms=0, sent=self._track.ledger.acknowledged(), backlog=0)
                self._journal.write(lease, _STOP_WAIT)

    def _step(self) -> float | None:
        is_leaving, track = self._is_leaving, self._track
        if is_leaving and not self._has_left.is_set():
            self._shorten()
        elif (is_leaving or self._worker.exiting) and track.following and not track.holds.has_records:
            return _SLOWEST_LOOK
        try:
            pause = self._work()
        except (KafkaException, ConfigError) as error:
            self._on_failure(error)
            return retry.pause(self._failures)
        finally:
            if is_leaving:
                self._has_left.set()
        if self.trouble is not None and self._track.following is not None:
            self._office.notices.say(logging.WARNING, "topic %r has its lease again", self._track.topic)
        self._failures, self.trouble = 0, None
        return min(pause, _SLOWEST_LOOK) if is_leaving else pause

    def _shorten(self) -> None:
        track, length_ms = self._track, min(self._lease.length_ms, _AT_EXIT_MS)
        self._lease, self._due = replace(self._lease, length_ms=length_ms), -math.inf
        if track.following is not None:
            with self._office.switch.changing(track):
                track.holds.renew(min(track.holds.good_until, now() + _USABLE * length_ms / 1000))

    def _work(self) -> float:
        if self._failures or self._track.following is None:
            self._journal.check()
            self._renew(None)
        self._pass_on()
        is_called = self._journal.state.roll_call not in (None, self._lease.roll_call)
        if is_called or now() >= self._due or self._ready() not in (None, self._lease.ready):
            self._renew(self._ready())
        proposal = self._journal.state.open
        if proposal is not None and now() >= self._abort_at:
            self._abort_at = now() + TIMEOUT
            reason = self._veto or "it was not decided within its timeout"
            self._journal.abort(proposal, f"{self._lease.name}: {reason}")
        if proposal is None:
            return max(self._due - now(), 0)
        self._looks += 1
        look = TIMEOUT if self._lease.ready == proposal.offset else self._next_look()
        return max(min(self._due - now(), self._abort_at - now(), look), 0)

    def _next_look(self) -> float:
        return min(_FIRST_LOOK * self._looks, _SLOWEST_LOOK)

    def _ready(self) -> int | None:
        following, track = self._track.following, self._track
        assert following is not None
        with self._office.switch.changing(track):
            ready, wanted = following.ready, max(plan.count for plan in (following.plan, *track.holds.ahead))
        if wanted > following.count:
            self._office.refresh(track.topic)
        return ready

    def _renew(self, ready: int | None) -> None:
        journal, track, length = self._journal, self._track, self._lease.length_ms / 1000
        cut = None if track.following is None else track.following.cut.offset
        # In this order, a record that is acknowledged meanwhile is not missed.
        backlog, sent, call = track.ledger.backlog(), track.ledger.acknowledged(), journal.state.roll_call
        lease = replace(self._lease, cut=cut, ready=ready, sent=sent, backlog=backlog, roll_call=call)
        started = now()
        written = journal.write(lease, min(length, TIMEOUT))
        self._skew = now() - written.at_ms / 1000
        if track.following is not None:
            with self._office.switch.changing(track):
                track.following.on_lease_written(now())
        journal.catch_up()
        self._pass_on()
        assert track.following is not None
        with self._office.switch.changing(track):
            track.following.on_lease(started + _USABLE * length)
        self._lease, self._due = lease, started + length / leases.RENEWALS
        self._publish()

    def _pass_on(self) -> None:
        """Bring the switch up to the journal's state. What came and went meanwhile does not matter."""
        self._journal.read()
        track, state = self._track, self._journal.state
        if state.cut is not None and (track.following is None or track.following.cut != state.cut):
            self._on_cut(state.cut)
        if track.following is not None and track.following.open != state.open:
            self._on_abort() if state.open is None else self._on_propose(state.open)

    def _on_propose(self, entry: Propose) -> None:
        track, following, timeout = self._track, self._track.following, entry.timeout_ms / 1000
        assert following is not None
        self._proposed, self._veto, self._looks = None, None, 0
        self._abort_at = (
            min(now(), entry.at_ms / 1000 + self._skew) + timeout + _random.uniform(*_ABORT_AFTER)
        )
        try:
            self._proposed = self._plan(entry)
        except ConfigError as error:
            self._veto, self._abort_at = str(error), now()
            self._office.notices.say(logging.ERROR, "topic %r: %s", track.topic, self._veto)
        with self._office.switch.changing(track):
            track.passage.close()
            has_sent = track.passage.is_in_use or track.ledger.sent() != track.sent_before_transaction
            following.on_propose(entry, self._proposed, has_sent_in_transaction=has_sent)

    def _on_abort(self) -> None:
        assert self._track.following is not None
        with self._office.switch.changing(self._track):
            self._track.following.on_abort()
        self._proposed, self._due = None, -math.inf if self._veto else self._due
        self._office.notices.say(logging.INFO, "topic %r: a change was aborted", self._track.topic)

    def _on_cut(self, cut: Cut) -> None:
        track, switch, following = self._track, self._office.switch, self._track.following
        proposal = None if following is None else following.open
        is_proposed = proposal is not None and proposal.rule == cut.rule
        plan, self._proposed = (is_proposed and self._proposed) or self._plan(cut), None
        if following is None:
            return switch.start_following(track, Following[Plan, Record](track.topic, cut, plan))
        with switch.changing(track):
            following.on_cut(cut, plan, now())
        self._publish()
        text = "topic %r is now placed by %s over %d partitions"
        self._office.notices.say(logging.INFO, text, track.topic, plan.strategy.name, plan.count)

    def _plan(self, entry: Propose | Cut) -> Plan:
        placement = entry.placement
        try:
            strategy = self._office.strategies.build(placement, self._track.topic)
        except Exception as error:  # an entry point's may raise anything
            raise entry.unbuildable(error) from None
        with self._office.changed:
            return self._office.routes.plan(self._topic, strategy, placement.partitions)

    def _publish(self) -> None:
        following, topic = self._track.following, self._topic
        assert following is not None
        if topic.plan is not following.plan:
            with self._office.changed:
                topic.plan, topic.obstacle = following.plan, None
                self._office.on_news(topic)

    def _on_failure(self, error: Exception) -> None:
        self._failures += 1
        problem = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        is_news = self.trouble is None or (isinstance(error, ConfigError) and problem != self.trouble)
        if self._topic.plan is None:
            with self._office.changed:
                is_lasting = isinstance(error, ConfigError)
                self._topic.obstacle = functools.partial(ConfigError, problem) if is_lasting else None
                self._office.changed.notify_all()
        elif is_news and not self._worker.stopped:
            text = "topic %r: keyed records will be held once its lease runs out, which cannot be renewed: %s"
            self._office.notices.say(logging.WARNING, text, self._track.topic, problem)
        self.trouble = problem
