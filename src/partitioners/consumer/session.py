"""One run of the consumer: it builds the parts, and turns the loop that polls, dispatches and commits."""

import asyncio
import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.send.passage import now as clock
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.consumer import committers, fate_choice, leaving, runners
from partitioners.consumer.assignment import Assignment
from partitioners.consumer.attempts import Attempts
from partitioners.consumer.commits import Commits
from partitioners.consumer.cut_logs import CutLogs
from partitioners.consumer.dispatch import BUSY_WAIT, Dispatcher
from partitioners.consumer.ends import Ends
from partitioners.consumer.errors import Rebalanced
from partitioners.consumer.event_loop import EventLoop
from partitioners.consumer.failures import Failures
from partitioners.consumer.fates import Fate
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.growths import Growths
from partitioners.consumer.health import Health
from partitioners.consumer.heap import HEAP
from partitioners.consumer.identities import Identities
from partitioners.consumer.intake import Intake
from partitioners.consumer.lookout import Lookout
from partitioners.consumer.membership import Membership
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts
from partitioners.consumer.patterns import Patterns
from partitioners.consumer.recovery import Recovery
from partitioners.consumer.runners import Runner
from partitioners.consumer.starts import Starts
from partitioners.consumer.status import Status
from partitioners.consumer.stopping import Stopping
from partitioners.consumer.surveys import Surveys
from partitioners.consumer.troubles import Troubles

_IDLE_WAIT, _CHORES_EVERY = 0.1, 0.05
# After this long with no record, chores are done only this often.
_DOZE = 1.0
# A little under two rounds of chores.
_COMMITS_IN_FLUX = 0.09


class Session:
    _commits: Commits

    def __init__(self, options: Options, *, is_paused: bool = False) -> None:
        self.stopping = Stopping()
        self._options = options
        self._scheduler = Scheduler(
            options.batch_size,
            batch_wait=options.batch_wait,
            max_rate=options.max_rate,
            commits_first=options.commits_first,
        )
        self.is_paused = is_paused
        # Unlike an Event, it is safe to signal from a signal handler.
        self._news = news = SimpleQueue[None]()
        self._failures = Failures(options, self._scheduler, self.stopping, lambda: news.put(None))
        self._partitions: dict[Place, Partition] = {}
        self._identities = Identities(options, self._partitions)
        watched = self._scheduler, self._failures, self._partitions
        self._status = Status(*watched)
        self._health = Health(options, *watched, self._status, self.stopping)

    @property
    def is_paused(self) -> bool:
        return self._scheduler.is_paused

    @is_paused.setter
    def is_paused(self, is_paused: bool) -> None:
        self._scheduler.is_paused = is_paused

    def stats(self) -> dict[str, Any]:
        return self._status.stats()

    def health(self) -> dict[str, Any]:
        return self._health.report()

    def run(self, until_end: bool, users_loop: asyncio.AbstractEventLoop | None) -> None:
        with self._health.running():
            self._run(until_end, users_loop)

    def _run(self, until_end: bool, users_loop: asyncio.AbstractEventLoop | None) -> None:
        if self.stopping.is_asked:
            return
        options, failures = self._options, self._failures
        with contextlib.ExitStack() as closing:
            loop = closing.enter_context(contextlib.closing(EventLoop(users_loop)))
            if options.store is not None:
                closing.enter_context(options.store.running(loop.get))
            make_fate = closing.enter_context(fate_choice.for_run(options, failures.on_refusal))
            runner = runners.start(
                options, self._scheduler, Attempts(options, loop), loop, failures.on_failure
            )
            closing.callback(runner.close)
            while not self.stopping.is_asked:
                with contextlib.ExitStack() as connection:
                    self._connect(connection, runner, make_fate, until_end)
                    self._consume()
        if self.stopping.failure is not None:
            raise self.stopping.failure

    def _consume(self) -> None:
        """Until the run is stopped, or needs new clients."""
        try:
            self._loop()
        except BaseException as error:
            self.stopping.fail(error)
        self._membership.is_leaving = True
        self._assignment.release(list(self._partitions.values()), commit=True)
        self._status.on_end()

    def _connect(
        self,
        closing: contextlib.ExitStack,
        runner: Runner,
        make_fate: Callable[[Parts], Fate],
        until_end: bool,
    ) -> None:
        options, identities, stopping = self._options, self._identities, self.stopping
        side = closing.enter_context(SideClient(options.config, options.group))
        side.open_early()
        closing.enter_context(self._health.watching(side))
        identities.use(side)
        callbacks = {"on_commit": lambda *reply: self._commits.on_reply(*reply), "error_cb": self._on_error}
        client = self._client = Consumer(options.client_config() | callbacks)
        parts = Parts(options, client, side, self._scheduler, self._partitions, identities, stopping)
        closing_commits = closing.enter_context(contextlib.ExitStack())
        closing.callback(leaving.leave, client)
        commits = self._commits = committers.for_run(parts)
        closing_commits.callback(lambda: commits.close(wait=not stopping.is_hurried))
        fate = self._failures.fate = closing.enter_context(contextlib.closing(make_fate(parts)))
        self._status.use(fate)
        patterns, troubles = Patterns(client, side, options), Troubles()
        gatekeeper = self._gatekeeper = Gatekeeper(options, self._scheduler.jobs, until_end=until_end)
        ends = self._ends = (
            Ends(client, side, options, identities, patterns, gatekeeper) if until_end else None
        )
        cut_logs, growths = CutLogs(side), Growths(side, options)
        self._surveys = Surveys(side, options, gatekeeper, fate.catch_up)
        closing.callback(self._surveys.close)
        self._lookout = Lookout(side, options, gatekeeper, identities, cut_logs, growths)
        closing.callback(self._lookout.close)
        self._intake = Intake(parts, troubles, patterns, gatekeeper)
        dispatcher = self._dispatcher = Dispatcher(parts, runner, self._failures, commits, self._news)
        assignment = self._assignment = Assignment(parts, dispatcher, commits, gatekeeper, fate)
        starts = Starts(client, side, options, identities, troubles, cut_logs, growths)
        hooked = dataclasses.replace(options, on_assign=self._on_assign)
        self._membership = Membership(client, hooked, assignment, starts, identities, ends, stopping)
        self._recovery = Recovery(
            client, side, options, troubles, assignment, dispatcher, identities, ends, self._status
        )
        stopping.on_ask, self._health.hold = self._on_stop, self._hold

    def _on_assign(self, partitions: list[TopicPartition]) -> None:
        self._health.has_joined = True
        if self._options.on_assign:
            self._options.on_assign(partitions)

    def _on_error(self, error: KafkaError) -> None:
        self._health.on_client_error()
        self._options.on_client_error(error)

    def _hold(self) -> str | None:
        """Say why no handler may start, if so. Safe in any thread."""
        if self._dispatcher.ownership.doubted_at is not None:
            return (
                "no handler starts until the group accepts a commit, which shows that the partitions are "
                "still this consumer's. See to the group's coordinator, and to the errors of commits"
            )
        if self._identities.heard:
            return "no handler starts until its topic's id can be checked. See to the brokers' errors"
        if self._commits.is_backed_up:
            return "no handler starts until the store has committed what is done. See to its errors"
        return None

    def _on_stop(self) -> None:
        for partition in self._partitions.copy().values():
            partition.is_open = False
        self._news.put(None)

    def _loop(self) -> None:
        self._membership.join()
        scheduler, dispatcher, rooms = self._scheduler, self._dispatcher, self._intake.rooms
        chores_at = committed_at = -math.inf
        busy_at = time.monotonic()
        while not (self.stopping.is_asked or self._identities.are_clients_stale):
            if is_waiting := bool(rooms):
                self._surveys.step(time.monotonic())
                self._intake.admit_waiting()
            is_needed, is_busy = dispatcher.dispatch(), is_waiting or scheduler.records
            took = self._poll(0 if is_needed else BUSY_WAIT if is_busy else _IDLE_WAIT)
            if took:
                dispatcher.dispatch()
            dispatcher.wait(BUSY_WAIT if took is None or (is_needed and not took) else 0)
            now = time.monotonic()
            self._health.turned_at = clock()
            is_in_flux = self._gatekeeper.is_in_flux
            if took or is_busy or is_in_flux or self._ends is not None or self._recovery.is_at_work:
                busy_at = now
            if now >= chores_at + (_CHORES_EVERY if now < busy_at + _DOZE else _DOZE):
                chores_at = now
                self._do_chores(now)
            interval = min(self._commits.interval, _COMMITS_IN_FLUX if is_in_flux else math.inf)
            if now >= committed_at + max(interval, _CHORES_EVERY) and not self.stopping.is_asked:
                committed_at = now
                self._commits.soon()

    def _poll(self, timeout: float) -> bool | None:
        self._membership.is_polling = True
        try:
            is_starved = not self._scheduler.turns and self._scheduler.jobs_out < self._options.workers
            return self._intake.poll(timeout, starved=is_starved)
        except Rebalanced as leaked:
            # confluent-kafka never frees what a callback raises, and the traceback would keep us alive.
            leaked.__traceback__ = None
            return True
        finally:
            self._membership.is_polling = False

    def _do_chores(self, now: float) -> None:
        if self.stopping.is_asked:
            return
        self._identities.check_all_if_due(now)
        self._recovery.step(now)
        self._lookout.step(now)
        self._surveys.step(now)
        self._intake.rooms.put_back_stalled()
        HEAP.step(now)
        self._dispatcher.time_out()
        fate = self._failures.fate
        self._status.update(self._client, self._gatekeeper, now)
        if self._ends is not None and self._ends.are_reached(self._partitions) and not fate.is_busy:
            self.stopping.ask()
        self._membership.rejoin_if_needed(now)
