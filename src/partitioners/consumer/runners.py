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
from partitioners.consumer.attempts import Attempts, as_failure
from partitioners.consumer.errors import HandlerTimeout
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
    """A task goes on to another job only if the last has left it no context variable and no cancellation."""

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
        self._jobs: dict[asyncio.Task[None], Job | None] = {}
        #: Whether the scheduler will call `_wake`.
        self._is_listed = False
        self._is_closed = False
        self._turn, self._noted = 0, -1
        self._wake()

    def overdue(self, now: float) -> list[Job]:
        """A task is cancelled at its timeout, so these are the ones that go on for as long again."""
        timeout = self._options.handler_timeout
        return _newly_overdue(self._scheduler, now, timeout and 2 * timeout)

    def close(self) -> None:
        self._is_closed = True
        self._soon(self._cancel_all)

    def _cancel_all(self) -> None:
        for task in self._jobs:
            task.cancel()

    def _wake(self) -> None:
        self._soon(self._on_woken)

    def _soon(self, call: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the user has closed the loop
            self._loop.call_soon_threadsafe(call, context=self._context)

    def _on_woken(self) -> None:
        self._is_listed = False
        self._scheduler.on_woken()
        self._start_jobs()

    def _start_jobs(self) -> None:
        while len(self._jobs) < self._options.workers and (job := self._take()) is not None:
            task = self._loop.create_task(self._work(job))
            self._jobs.setdefault(task, job)  # an eager task may have given it back already
            task.add_done_callback(self._on_done, context=self._context)

    def _take(self) -> Job | None:
        job = None if self._is_closed else self._scheduler.take(None if self._is_listed else self._wake)
        self._is_listed |= job is None
        return job

    async def _work(self, job: Job | None) -> None:
        task, context = asyncio.current_task(), contextvars.copy_context()
        attempt = self._timed if self._options.handler_timeout else self._attempts.begin
        assert task is not None
        while job is not None:
            self._jobs[task], turn = job, self._note_turn()
            try:
                await attempt(job)
            except BaseException as error:  # SystemExit too, which would stop the loop
                self._jobs[task] = None
                return self._on_failure(job, as_failure(error))
            self._jobs[task] = None
            self._scheduler.finish(job)
            # A handler that never waits must not keep the loop from all else.
            is_fit = self._turn != turn and not task.cancelling() and contextvars.copy_context() == context
            job = self._take() if is_fit else None

    def _note_turn(self) -> int:
        """Return a number that changes once the loop has gone round."""
        if self._noted != self._turn:
            self._noted = self._turn
            self._loop.call_soon(self._end_turn, context=self._context)
        return self._turn

    def _end_turn(self) -> None:
        self._turn += 1

    async def _timed(self, job: Job) -> None:
        limit = asyncio.timeout(self._options.handler_timeout)
        try:
            async with limit:
                await self._attempts.begin(job)
        except TimeoutError as error:
            if limit.expired():
                raise HandlerTimeout(self._options.handler_timeout or 0) from error
            raise

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if (job := self._jobs.pop(task)) is not None:  # it was cancelled before it began
            self._on_failure(job, as_failure(asyncio.CancelledError()))
        self._start_jobs()


def _newly_overdue(scheduler: Scheduler, now: float, timeout: float | None) -> list[Job]:
    if not timeout:
        return []
    late = [j for j in scheduler.jobs() if j.is_running and not j.is_overdue and now > j.started_at + timeout]
    for job in late:
        job.is_overdue = True
    return late
