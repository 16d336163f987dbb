"""Decides what follows a failed attempt: a retry, a wait for the downstream, or the record's fate."""

import heapq
import itertools
import logging
import random
from collections.abc import Callable
from queue import SimpleQueue
from typing import cast

from partitioners._native.schedule.queues import Entry, Job
from partitioners._native.schedule.scheduler import Scheduler
from partitioners.cluster import retry
from partitioners.consumer.errors import (
    Fenced,
    Outage,
    Reject,
    RetryAfter,
    Revoked,
    StoreUnavailable,
    UnfitHandler,
)
from partitioners.consumer.fates import Fate
from partitioners.consumer.options import Options, log
from partitioners.consumer.outages import Counts, Outages, Troubled
from partitioners.consumer.partition import Partition
from partitioners.consumer.stopping import Stopping

# Workers wait beyond this, so that an outage is noticed before every key has been tried.
_MOST_UNDECIDED = 64
_STORE_PAUSE = _PRUNE_EVERY = 1.0
# Bad records that fail sooner than good ones succeed look like an outage for a moment.
_QUIET_OUTAGE = 1.0
_FEW, CLOG_PATIENCE = 20, 3.0
_JITTER = 0.75, 1.25
_LONGEST_ERROR = 300
# Not the global one, which workers may all have seeded alike.
_random = random.SystemRandom()


class Failures:
    """Any thread may call `on_failure` and `on_refusal`. The polling thread does the rest."""

    fate: Fate

    def __init__(
        self, options: Options, scheduler: Scheduler, stopping: Stopping, wake: Callable[[], None]
    ) -> None:
        self.retried = 0
        self.outages = Outages()
        #: The latest failure's type and message.
        self.latest_error = ""
        self._options, self._scheduler, self._stopping, self._wake = options, scheduler, stopping, wake
        self._failed: SimpleQueue[tuple[Job, BaseException, bool]] = SimpleQueue()
        self._resting: list[tuple[float, int, Job]] = []
        #: Those that are out of retries, and wait for a verdict.
        self._doomed: list[tuple[Job, BaseException]] = []
        self._tie_breaks = itertools.count()
        self._troubled: dict[Entry, Partition] = {}
        self._pruned_at = 0.0
        self._is_outage_told = False

    def on_failure(self, job: Job, error: BaseException) -> None:
        self._post(job, error, False)

    def on_refusal(self, job: Job, error: BaseException) -> None:
        self._post(job, error, True)

    def stuck(self) -> list[tuple[Partition, Entry]]:
        """Return the records that wait for another try, or are in one. Safe in any thread."""
        troubled = self._troubled.copy().items()
        return [(queue, entry) for entry, queue in troubled if queue.is_open and not entry.is_finished]

    def step(self, now: float) -> bool:
        """Return whether there was a failure."""
        had_any = not self._failed.empty()
        if self.outages.since is not None:
            self._probe(now)
        for _ in range(self._failed.qsize()):
            self._decide(*self._failed.get(), now)
        self._scheduler.is_swamped = False
        if self._doomed:
            self._judge(now)
        while self._resting and self._resting[0][0] <= now:
            self._scheduler.put_back(heapq.heappop(self._resting)[2])
        if self._troubled and now > self._pruned_at + _PRUNE_EVERY:
            self._troubled, self._pruned_at = {entry: queue for queue, entry in self.stuck()}, now
        return had_any

    def _post(self, job: Job, error: BaseException, is_refusal: bool) -> None:
        self._scheduler.on_failed(job)
        self._failed.put((job, error, is_refusal))
        if self._failed.qsize() >= _MOST_UNDECIDED:
            self._scheduler.is_swamped = True
        self._wake()

    @property
    def _counts(self) -> Counts:
        scheduler = self._scheduler
        return Counts(scheduler.handled, scheduler.recovered, scheduler.latest_job, scheduler.latest_success)

    def _decide(self, job: Job, error: BaseException, is_refusal: bool, now: float) -> None:
        options, partition, entries = self._options, cast(Partition, job.queue), job.entries
        if isinstance(error, Revoked):
            return self._scheduler.rest(job)
        for entry in entries:
            entry.restore(partition.topic)
            entry.tries += not is_refusal
            if entry.flaw is not None:  # its frames hold the entry, in a cycle that no collector sees
                entry.flaw.__traceback__ = None
        self._report(partition, entries, error)
        is_passing = isinstance(error, RetryAfter | StoreUnavailable) and not options.commits_first
        if isinstance(error, Fenced):
            partition.is_open, partition.is_fenced = False, True
        elif (is_refusal and not is_passing) or _ends_the_run(error):
            error.add_note(f"The record at offset {entries[0].offset} of {partition} stays uncommitted.")
            if partition.is_open:
                self._stopping.fail(error)
        if not partition.is_open:
            self._scheduler.rest(job)
        elif options.commits_first:
            self.fate.set_aside(job, error)
        else:
            self._retry_or_doom(job, error, now)

    def _retry_or_doom(self, job: Job, error: BaseException, now: float) -> None:
        [first, *others], retries = job.entries, self._options.retries
        if others and not isinstance(error, RetryAfter | StoreUnavailable):
            for entry in job.entries:  # so that only the bad one is held
                entry.runs_alone, entry.tries = True, entry.tries - 1
            return self._retry(job, 0 if isinstance(error, Reject) else self._pause(1), now)
        record = first.trouble = first.trouble or self.outages.trouble(self._counts, now)
        record.error, self._troubled[first] = self.latest_error, cast(Partition, job.queue)
        if isinstance(error, RetryAfter) and not self._is_in_the_way(job, record, now):
            return self._retry(job, error.seconds, now)
        if isinstance(error, Reject | RetryAfter):
            return self.fate.set_aside(job, error)
        is_stores, strikes = isinstance(error, StoreUnavailable), record.strikes
        if first.offset == cast(Partition, job.queue).failed_before and not is_stores:  # no sign of an outage
            return self.fate.set_aside(job, error)
        first.runs_alone |= not is_stores
        self.outages.on_failure(
            (job.queue, first.lane), record, job.serial, self._counts, now, is_fresh=is_stores
        )
        if self.outages.since is not None:
            self._scheduler.permits = max(self._scheduler.permits, 0)
            self._retry(job, 0, now)
        elif is_stores:
            record.strikes = strikes
            self._retry(job, _STORE_PAUSE * _random.uniform(*_JITTER), now)
        elif record.strikes > retries:
            self._doomed.append((job, error))
        else:
            self._retry(job, self._pause(record.strikes), now)

    def _is_in_the_way(self, job: Job, record: Troubled, now: float) -> bool:
        """Whether a key that keeps asking to wait has filled the buffer, and can be parked to free it."""
        is_singled_out = self._scheduler.handled > record.at_start[0] and len(self._troubled) <= _FEW
        is_clogged = cast(Partition, job.queue).is_paused and now > record.since + CLOG_PATIENCE
        return bool(self._options.park) and len(job.entries) == 1 and is_singled_out and is_clogged

    def _judge(self, now: float) -> None:
        doomed, self._doomed = self._doomed, []
        others_run = any(job.is_running for job in self._scheduler.jobs()) or not self._failed.empty()
        for job, error in doomed:
            record = job.entries[0].trouble
            if not job.queue.is_open:
                self._scheduler.rest(job)
            elif self.outages.excuses(record, self._counts) or not record.strikes:
                self._retry(job, self._pause(1), now)
            elif self.outages.is_in_doubt(job.serial, self._counts, now, others_run=others_run):
                self._doomed.append((job, error))
            else:
                self.fate.set_aside(job, error)

    def _probe(self, now: float) -> None:
        scheduler, since = self._scheduler, self.outages.since or now
        if self.outages.has_ended(self._counts):
            scheduler.permits, scheduler.prefers_newest = -1, False
            if self._is_outage_told:
                log.warning("the outage is over, after %.1f s", now - since)
            self._is_outage_told = False
        elif now > since + _QUIET_OUTAGE and not self._is_outage_told:
            self._is_outage_told = True
            self._options.report(Outage(self.latest_error))
        elif not scheduler.permits and self.outages.may_probe(now):
            # Every other probe is a new record, in case it is only a run of bad ones that has failed.
            scheduler.permits, scheduler.prefers_newest = 1, not scheduler.prefers_newest

    def _retry(self, job: Job, pause: float, now: float) -> None:
        self.retried += len(job.entries)
        self._scheduler.rest(job)
        heapq.heappush(self._resting, (now + pause, next(self._tie_breaks), job))

    def _pause(self, strikes: int) -> float:
        options = self._options
        usual = retry.pause(strikes, options.max_backoff, options.backoff)
        return min(usual * _random.uniform(*_JITTER), options.max_backoff)

    def _report(self, partition: Partition, entries: list[Entry], error: BaseException) -> None:
        self.latest_error = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
        is_asked_for, first = isinstance(error, RetryAfter), entries[0]
        log.log(
            logging.INFO if is_asked_for else logging.WARNING,
            "%s offset %d%s, attempt %d: %r",
            partition,
            first.offset,
            f" and {len(entries) - 1} more" * (len(entries) > 1),
            first.tries,
            error,
            exc_info=None if is_asked_for else error,
        )
        self._options.tell(error, first.message)


def _ends_the_run(error: BaseException) -> bool:
    return isinstance(error, UnfitHandler) or not isinstance(error, Exception)
