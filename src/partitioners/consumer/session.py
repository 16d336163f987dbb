"""One run of the consumer: it builds the parts, and turns the loop that polls, dispatches and commits."""

import contextlib
import math
import time
from typing import Any

from confluent_kafka import Consumer

from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.consumer.assignment import Assignment
from partitioners.consumer.commits import Commits
from partitioners.consumer.cut_logs import CutLogs
from partitioners.consumer.dead_letters import DeadLetters
from partitioners.consumer.dispatch import BUSY_WAIT, Dispatcher
from partitioners.consumer.ends import Ends
from partitioners.consumer.errors import Rebalanced
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.growths import Growths
from partitioners.consumer.identities import Identities
from partitioners.consumer.intake import Intake
from partitioners.consumer.lookout import Lookout
from partitioners.consumer.membership import Membership
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.patterns import Patterns
from partitioners.consumer.recovery import Recovery
from partitioners.consumer.scheduler import Scheduler
from partitioners.consumer.starts import Starts
from partitioners.consumer.status import Status
from partitioners.consumer.stopping import Stopping
from partitioners.consumer.surveys import Surveys
from partitioners.consumer.troubles import Troubles
from partitioners.consumer.workers import Workers

_IDLE_WAIT, _CHORES_EVERY = 0.05, 0.05
# A little under two rounds of chores.
_COMMITS_IN_FLUX = 0.09


class Session:
    _commits: Commits

    def __init__(self, options: Options) -> None:
        self.stopping = Stopping()
        self._options = options
        self._scheduler = Scheduler(options.retries, options.batch_size, commits_first=options.commits_first)
        self._status = Status(options, self._scheduler)
        self._partitions: dict[Place, Partition] = {}
        self._straggling: list[Partition] = []
        self._identities = Identities(options, self._partitions)

    def stats(self) -> dict[str, Any]:
        return self._status.stats([*self._partitions.copy().values(), *self._straggling])

    def run(self, until_end: bool) -> None:
        if self.stopping.is_asked:
            return
        options = self._options
        with contextlib.ExitStack() as closing:
            dead_letters = closing.enter_context(DeadLetters(options)) if options.dead_letter else None
            workers = closing.enter_context(contextlib.closing(Workers(options, dead_letters)))
            while not self.stopping.is_asked:
                with contextlib.ExitStack() as leaving:
                    self._connect(leaving, workers, dead_letters, until_end)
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
        workers: Workers,
        dead_letters: DeadLetters | None,
        until_end: bool,
    ) -> None:
        options, scheduler, partitions = self._options, self._scheduler, self._partitions
        identities, stopping = self._identities, self.stopping
        side = closing.enter_context(SideClient(options.config, options.group))
        side.open_early()
        identities.use(side)
        client = self._client = Consumer(
            options.client_config() | {"on_commit": lambda *reply: self._commits.on_reply(*reply)}
        )
        commits = self._commits = Commits(client, options, identities, partitions.values)
        closing.callback(lambda: commits.close(wait=not stopping.is_hurried))
        closing.callback(client.close)
        if dead_letters is not None:
            dead_letters.check_topic()
        patterns, troubles = Patterns(client, side, options), Troubles()
        gatekeeper = self._gatekeeper = Gatekeeper(options, until_end=until_end)
        ends = self._ends = (
            Ends(client, side, options, identities, patterns, gatekeeper) if until_end else None
        )
        cut_logs, growths = CutLogs(side), Growths(side, options)
        self._surveys = closing.enter_context(contextlib.closing(Surveys(side, options, gatekeeper)))
        self._lookout = Lookout(side, options, gatekeeper, identities, cut_logs, growths)
        closing.callback(self._lookout.close)
        self._intake = Intake(
            client, options, scheduler, partitions, identities, troubles, patterns, gatekeeper
        )
        dispatcher = self._dispatcher = Dispatcher(options, scheduler, workers, commits, identities, stopping)
        assignment = self._assignment = Assignment(
            client,
            options,
            partitions,
            self._straggling,
            scheduler,
            dispatcher,
            commits,
            identities,
            stopping,
            gatekeeper,
        )
        starts = Starts(client, side, options, identities, troubles, cut_logs, growths)
        self._membership = Membership(client, options, assignment, starts, identities, ends, stopping)
        self._recovery = Recovery(
            client, side, options, troubles, assignment, dispatcher, identities, ends, self._status
        )
        stopping.on_ask = self._on_stop

    def _on_stop(self) -> None:
        for partition in self._partitions.copy().values():
            partition.is_open = False
        self._dispatcher.wake()

    def _loop(self) -> None:
        self._membership.join()
        scheduler, dispatcher, rooms = self._scheduler, self._dispatcher, self._intake.rooms
        chores_at, committed_at = 0.0, -math.inf
        while not (self.stopping.is_asked or self._identities.are_clients_stale):
            if is_waiting := bool(rooms):
                self._surveys.step(time.monotonic())
                self._intake.admit_waiting()
            dispatcher.dispatch()
            is_idle = not scheduler.jobs_out
            wait = _IDLE_WAIT if is_idle and not scheduler.records and not is_waiting else BUSY_WAIT
            took = self._poll(wait if is_idle else 0)
            dispatcher.collect(0 if took or is_idle else wait)
            now = time.monotonic()
            if now >= chores_at and not self.stopping.is_asked:
                chores_at = now + _CHORES_EVERY
                self._do_chores(now)
                longest = _COMMITS_IN_FLUX if self._gatekeeper.is_in_flux else math.inf
                if now >= committed_at + min(self._options.commit_interval, longest):
                    committed_at = now
                    self._commits.soon()

    def _poll(self, timeout: float) -> bool:
        self._membership.is_polling = True
        try:
            return self._intake.poll(timeout, starved=self._scheduler.jobs_out < self._options.workers)
        except Rebalanced:
            return True
        finally:
            self._membership.is_polling = False

    def _do_chores(self, now: float) -> None:
        self._identities.check_all_if_due(now)
        self._recovery.step(now)
        self._assignment.forget_stragglers()
        partitions = list(self._partitions.values())
        self._lookout.step(now)
        self._surveys.step(now)
        self._intake.rooms.put_back_stalled()
        self._dispatcher.credit(partitions)
        self._status.update(self._client, partitions, self._gatekeeper, now)
        if self._ends is not None and self._ends.are_reached(self._partitions):
            self.stopping.ask()
        self._membership.rejoin_if_fenced(now)
