"""Hands the scheduler's jobs to the workers, and takes them back."""

import contextlib
import time
from collections.abc import Collection
from queue import Empty, SimpleQueue
from typing import Any

from partitioners.consumer.commits import Commits
from partitioners.consumer.errors import Fenced
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.scheduler import Job, Scheduler
from partitioners.consumer.stopping import Stopping
from partitioners.consumer.workers import Workers

#: How long to wait for a worker before looking at anything else.
BUSY_WAIT = 0.01
_JOBS_PER_WORKER = 8


class Dispatcher:
    def __init__(
        self,
        options: Options,
        scheduler: Scheduler,
        workers: Workers,
        commits: Commits,
        identities: Identities,
        stopping: Stopping,
    ) -> None:
        self._options, self._scheduler, self._workers = options, scheduler, workers
        self._commits, self._identities, self._stopping = commits, identities, stopping
        #: While this is set, no further job is handed out.
        self.is_suspended = False
        self._returned: SimpleQueue[Job | None] = workers.returned
        #: Under `at_most_once`, the jobs that wait for their commit.
        self._uncommitted: list[Job] = []
        # A queued job costs nothing, but a batch should fill as it waits, and a committed job must run soon.
        is_eager = options.batch_size is None and not options.commits_first
        self._most_jobs = options.workers * (_JOBS_PER_WORKER if is_eager else 1)

    @property
    def is_idle(self) -> bool:
        return not self._scheduler.jobs_out

    def dispatch(self) -> None:
        now, jobs = time.monotonic(), self._uncommitted
        most = 0 if self.is_suspended or self._identities.heard else self._most_jobs
        while self._scheduler.jobs_out < most and (job := self._scheduler.next_job(now)):
            jobs.append(job)
        if self._options.commits_first and self._commits.now({job.queue for job in jobs}) is not None:
            return
        for job in jobs:
            if self._options.commits_first:  # it is committed, so a revocation must wait for it
                job.queue.running.add(job)
            self._workers.submit(job)
        jobs.clear()

    def collect(self, timeout: float) -> None:
        with contextlib.suppress(Empty):
            job = self._returned.get(timeout > 0, timeout)
            now = time.monotonic()
            while True:
                if job is not None:
                    job.queue.running.discard(job)
                    (self._scheduler.complete if job.error is None else self._on_error)(job, now)
                job = self._returned.get_nowait()

    def wake(self) -> None:
        """End a wait in `collect`. Safe in any thread."""
        self._returned.put(None)

    def credit(self, partitions: Collection[Partition]) -> None:
        """Take note of what running jobs have finished so far."""
        for partition in partitions:
            for job in partition.running.copy():
                self._scheduler.credit(job)

    def drain(self, partitions: Collection[Partition], timeout: float) -> None:
        """Start no more of these partitions' records, and wait for the running ones."""
        for partition in partitions:
            partition.is_open = False
        deadline = time.monotonic() + timeout
        while (
            any(p.running for p in partitions)
            and time.monotonic() < deadline
            and not self._stopping.is_hurried
        ):
            self.collect(BUSY_WAIT)
            if not self._options.commits_first:
                self.dispatch()
        self.credit(partitions)

    def has_uncommitted(self, partition: Partition) -> bool:
        return any(job.queue is partition for job in self._uncommitted)

    def drop(self, partition: Partition) -> None:
        self._scheduler.drop(partition)
        for job in [job for job in self._uncommitted if job.queue is partition]:
            self._uncommitted.remove(job)
            self._scheduler.complete(job, 0)

    def _on_error(self, job: Job, now: float) -> None:
        error: Any = job.error
        message, partition = job.entries[job.done][2], job.queue
        if isinstance(error, Fenced):
            partition.is_open, partition.is_fenced = False, True
        elif job.is_burial or not isinstance(error, Exception):
            error.add_note(f"The record at offset {message.offset()} of {partition} stays uncommitted.")
            if partition.is_open:
                self._stopping.fail(error)
        self._options.report(error, message)
        burial = self._scheduler.complete(job, now)
        if burial is not None and self._options.dead_letter:
            self._workers.submit(burial, error)
        elif burial is not None:
            error.add_note(f"The record at offset {message.offset()} of {partition} ran out of tries.")
            self._stopping.fail(error)
