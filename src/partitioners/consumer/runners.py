"""Who runs the handler: threads for a function, and tasks for an `async def`."""

import asyncio
import contextlib
import contextvars
import itertools
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol, TypeAlias

from partitioners._native.schedule.queues import Job
from partitioners._native.schedule.runs import run_shift
from partitioners._native.schedule.scheduler import Scheduler
from partitioners.consumer.attempts import Attempts, outcome
from partitioners.consumer.errors import HandlerCancelled, HandlerTimeout
from partitioners.consumer.event_loop import EventLoop
from partitioners.consumer.options import Options

OnFailure: TypeAlias = Callable[[Job, BaseException], None]
# How many threads that have timed out are made up for, for each worker.
_MOST_SPARES = 4


class Runner(Protocol):
    """Takes jobs from the scheduler, and gives back those that succeed. The others go to `on_failure`."""

    def overdue(self, now: float) -> list[Job]:
        """Return the jobs that have newly outlasted `handler_timeout` and cannot be stopped."""

    def close(self) -> None: ...


def start(
    options: Options, scheduler: Scheduler, attempts: Attempts, loop: EventLoop, on_failure: OnFailure
) -> Runner:
    if options.is_async:
        return Tasks(options, scheduler, attempts, loop.get(), on_failure)
    return Threads(options, scheduler, attempts, on_failure)


class Threads:
    """Daemon threads, so that a handler which never returns cannot keep the process alive."""

    def __init__(self, options: Options, scheduler: Scheduler, attempts: Attempts, on_failure: OnFailure):
        self._options, self._scheduler, self._attempts = options, scheduler, attempts
        self._on_failure = on_failure
        self._alarms: set[SimpleQueue[bool]] = set()
        self._numbers, self._is_closed = itertools.count(), False
        self._overdue = 0
        self._hire()

    def overdue(self, now: float) -> list[Job]:
        late = _newly_overdue(self._scheduler, now, self._options.handler_timeout)
        self._overdue = sum(job.is_overdue and job.is_running for job in self._scheduler.jobs())
        self._hire()
        return late

    def close(self) -> None:
        self._is_closed = True
        for alarm in self._alarms.copy():
            alarm.put(True)

    def _hire(self) -> None:
        workers = self._options.workers
        for _ in range(workers + min(self._overdue, _MOST_SPARES * workers) - len(self._alarms)):
            self._alarms.add(alarm := SimpleQueue[bool]())
            name = f"partitioners-worker-{next(self._numbers)}"
            threading.Thread(target=self._work, args=(alarm,), name=name, daemon=True).start()

    def _work(self, alarm: SimpleQueue[bool]) -> None:
        attempts, scheduler = self._attempts, self._scheduler
        calls = attempts.bare_handler, attempts.run, attempts.wait_for, self._on_failure
        # After an overdue job it ends, since another has taken its place.
        while not self._is_closed and run_shift(scheduler, *calls, lambda: alarm.put(True)):
            alarm.get()
            scheduler.on_woken()
        self._alarms.discard(alarm)


class Tasks:
    """Each job is a task of its own, so none inherits another's context or cancellation."""

    def __init__(
        self,
        options: Options,
        scheduler: Scheduler,
        attempts: Attempts,
        loop: asyncio.AbstractEventLoop,
        on_failure: OnFailure,
    ) -> None:
        self._options, self._scheduler, self._attempts = options, scheduler, attempts
        self._loop, self._on_failure = loop, on_failure
        self._context = contextvars.copy_context()
        self._jobs: dict[asyncio.Task[list[BaseException]], Job] = {}
        #: Whether the scheduler will call `_wake`.
        self._is_listed = False
        self._is_closed = False
        self._wake()

    def overdue(self, now: float) -> list[Job]:
        """A task is cancelled at its timeout, so these are the ones that go on for as long again."""
        timeout = self._options.handler_timeout
        return _newly_overdue(self._scheduler, now, timeout and 2 * timeout)

    def close(self) -> None:
        self._is_closed = True

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the user has closed the loop
            self._loop.call_soon_threadsafe(self._on_woken, context=self._context)

    def _on_woken(self) -> None:
        self._is_listed = False
        self._scheduler.on_woken()
        self._start_jobs()

    def _start_jobs(self) -> None:
        jobs, attempt = self._jobs, self._timed if self._options.handler_timeout else self._attempts.run_async
        while len(jobs) < self._options.workers and not self._is_closed:
            if (job := self._scheduler.take(None if self._is_listed else self._wake)) is None:
                self._is_listed = True
                return
            task = self._loop.create_task(outcome(attempt(job)))
            jobs[task] = job
            task.add_done_callback(self._on_done, context=self._context)

    async def _timed(self, job: Job) -> None:
        limit = asyncio.timeout(self._options.handler_timeout)
        try:
            async with limit:
                await self._attempts.run_async(job)
        except TimeoutError as error:
            if limit.expired():
                raise HandlerTimeout(self._options.handler_timeout or 0) from error
            raise

    def _on_done(self, task: asyncio.Task[list[BaseException]]) -> None:
        job = self._jobs.pop(task)
        errors = [HandlerCancelled("the handler's task was cancelled")] if task.cancelled() else task.result()
        if errors:
            self._on_failure(job, errors[0])
        else:
            self._scheduler.finish(job)
        self._start_jobs()


def _newly_overdue(scheduler: Scheduler, now: float, timeout: float | None) -> list[Job]:
    if not timeout:
        return []
    late = [j for j in scheduler.jobs() if j.is_running and not j.is_overdue and now > j.started_at + timeout]
    for job in late:
        job.is_overdue = True
    return late
