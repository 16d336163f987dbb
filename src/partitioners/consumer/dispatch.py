"""The polling thread's part in running jobs: it wakes workers, holds them back, and waits for them."""

import contextlib
from collections.abc import Collection
from queue import Empty, SimpleQueue
from typing import cast

from partitioners._native.schedule.queues import Job
from partitioners._native.send.passage import now
from partitioners.consumer.commits import Commits
from partitioners.consumer.errors import HandlerTimeout
from partitioners.consumer.failures import Failures
from partitioners.consumer.ownership import Ownership
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts
from partitioners.consumer.runners import Runner

#: How long to wait for a worker before looking at anything else.
BUSY_WAIT = 0.01
# One that workers may empty within that wait, so that each of them has to say when it is done.
_SMALL_BUFFER = 1000


class Dispatcher:
    def __init__(
        self, parts: Parts, runner: Runner, failures: Failures, commits: Commits, news: SimpleQueue[None]
    ) -> None:
        """`news` gets an item when a job fails, or the run is stopped."""
        self.ownership = Ownership(parts, commits, now())
        self._parts, self._options, self._scheduler = parts, parts.options, parts.scheduler
        self._runner, self._failures, self._commits, self._news = runner, failures, commits, news
        self._is_suspended = False
        #: Under `at_most_once`, the jobs that wait for their commit.
        self._uncommitted: list[Job] = []
        if self._options.commits_first or self._options.max_records < _SMALL_BUFFER:
            self._scheduler.on_finish = lambda: news.put(None)

    @property
    def is_idle(self) -> bool:
        return not self._scheduler.jobs_out

    def suspend(self, is_suspended: bool) -> None:
        """While it is, no further job starts."""
        self._is_suspended = is_suspended
        self._scheduler.is_held |= is_suspended

    def dispatch(self, *, is_polling: bool = False) -> bool:
        """Return whether more is likely to need this thread at once."""
        scheduler, moment = self._scheduler, now()
        self.ownership.step(moment, may_ask=not is_polling)
        had_failures = self._failures.step(moment)
        self._failures.fate.step(moment)
        is_unsure = bool(self._parts.identities.heard)
        scheduler.is_held = self._is_suspended or is_unsure or self._commits.is_backed_up
        if self._options.commits_first and not is_polling:
            self._commit_and_hand()
        scheduler.rouse()
        return had_failures or (self._options.commits_first and not self.is_idle)

    def wait(self, timeout: float) -> None:
        with contextlib.suppress(Empty):
            self._news.get(timeout > 0, timeout)
            while True:
                self._news.get_nowait()

    def time_out(self) -> None:
        """A thread cannot be stopped. Its key waits for it, and its outcome counts when it comes."""
        options, moment = self._options, now()
        if not (timeout := options.handler_timeout):
            return
        for job in self._runner.overdue(moment):
            options.report(HandlerTimeout(timeout), job.messages[0])
        if options.dead_letter is None and options.park is None:
            for job in self._scheduler.jobs():
                is_hung = job.is_overdue and job.is_running and job.queue.is_open
                if is_hung and moment > job.started_at + timeout * (options.retries + 2):
                    error = HandlerTimeout(timeout)
                    error.add_note(f"The one for offset {job.entries[0].offset} of {job.queue} still runs.")
                    self._parts.stopping.fail(error)

    def drain(self, partitions: Collection[Partition], timeout: float) -> None:
        """Start no more of these partitions' records, and wait for the running ones."""
        for partition in partitions:
            self._scheduler.close(partition)
        self._failures.fate.on_release(partitions)
        deadline, places = now() + timeout, {partition.place for partition in partitions}
        self.dispatch(is_polling=True)
        while self._runs_any(places) and now() < deadline and not self._parts.stopping.is_hurried:
            self.wait(BUSY_WAIT / 5)
            self.dispatch(is_polling=True)

    def has_uncommitted(self, partition: Partition) -> bool:
        return any(job.queue is partition for job in self._uncommitted)

    def drop(self, partition: Partition) -> None:
        self._scheduler.drop(partition)
        for job in [job for job in self._uncommitted if job.queue is partition]:
            self._uncommitted.remove(job)
            self._scheduler.rest(job)

    def _runs_any(self, places: Collection[object]) -> bool:
        """Those that outlasted an earlier assignment have had their wait."""
        queues = {cast(Partition, j.queue) for j in self._scheduler.jobs() if j not in self._uncommitted}
        return any(queue.place in places and not queue.is_dropped for queue in queues)

    def _commit_and_hand(self) -> None:
        scheduler, jobs = self._scheduler, self._uncommitted
        while scheduler.jobs_out < self._options.workers and (job := scheduler.claim()):
            jobs.append(job)
        if jobs and self._commits.now({cast(Partition, job.queue) for job in jobs}) is None:
            for job in jobs:
                scheduler.hand(job)
            jobs.clear()
