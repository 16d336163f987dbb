"""The threads that run the handler."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable
from queue import SimpleQueue
from typing import Any

from confluent_kafka import Message

from partitioners.consumer.dead_letters import DeadLetters
from partitioners.consumer.errors import Revoked
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.scheduler import Job

# After this long on one lane, a worker lets other keys have a turn.
_TIME_SLICE = 0.01


class Workers:
    """Daemon threads, so that a handler which never returns cannot keep the process alive."""

    def __init__(self, options: Options, dead_letters: DeadLetters | None) -> None:
        #: The jobs that are over.
        self.returned: SimpleQueue[Job | None] = SimpleQueue()
        self._options, self._dead_letters = options, dead_letters
        self._jobs: SimpleQueue[tuple[Job, BaseException | None] | None] = SimpleQueue()
        self._loop, self._loop_lock = options.loop, threading.Lock()
        self._loop_done: asyncio.Future[None] | None = None
        for number in range(options.workers):
            threading.Thread(target=self._work, name=f"partitioners-worker-{number}", daemon=True).start()

    def submit(self, job: Job, cause: BaseException | None = None) -> None:
        """`cause` is the error that a burial is for."""
        self._jobs.put((job, cause))

    def close(self) -> None:
        for _ in range(self._options.workers):
            self._jobs.put(None)
        if self._loop and self._loop_done:
            self._loop.call_soon_threadsafe(self._loop_done.set_result, None)

    def _work(self) -> None:
        while task := self._jobs.get():
            job, cause = task
            partition: Partition = job.queue
            # Added before `is_open` is read, so a revocation either sees the job or stops it.
            partition.running.add(job)
            try:
                if partition.is_open or self._options.commits_first:
                    self._run(job, partition) if cause is None else self._bury(job, partition, cause)
            except Revoked:
                pass
            except BaseException as error:
                job.error = error
            self.returned.put(job)
            del task, job, cause, partition

    def _run(self, job: Job, partition: Partition) -> None:
        if self._options.batch_size:
            self._handle(partition, [entry[2] for entry in job.entries])
            job.done = len(job.entries)
            return
        until, handler = time.monotonic() + _TIME_SLICE, self._options.handler
        for entry in job.entries:
            if self._options.store or partition.unreadable:
                self._handle(partition, [entry[2]])
            elif (result := handler(entry[2])) is not None:
                self._await(result)
            job.done += 1
            if not partition.is_open or time.monotonic() > until:
                return

    def _handle(self, partition: Partition, messages: list[Message]) -> None:
        def call(fresh: list[Message], *connection: object) -> None:
            self._await(self._options.handler(fresh if self._options.batch_size else fresh[0], *connection))

        for message in messages if partition.unreadable else ():
            if error := partition.unreadable.get(message.offset() or 0):
                raise error.with_traceback(None)
        if self._options.store:
            self._options.store.handle(self._options.group, partition, messages, self._options.dedupe, call)
        else:
            call(messages)

    def _bury(self, job: Job, partition: Partition, cause: BaseException) -> None:
        assert self._dead_letters is not None
        messages = [entry[2] for entry in job.entries]
        send = self._dead_letters.send
        if store := self._options.store:  # within the mark's transaction, so only if the store is there
            store.handle(self._options.group, partition, messages, None, lambda fresh, _: send(fresh, cause))
        else:
            send(messages, cause)
        for entry in job.entries:
            partition.unreadable.pop(entry[0], None)
        job.done = len(messages)

    def _await(self, result: object) -> None:
        """All `async` handlers run on one loop, and their worker waits."""
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the handler is a generator, so its body never ran")
        if inspect.isawaitable(result):
            for error in asyncio.run_coroutine_threadsafe(_outcome(result), self._running_loop()).result():
                raise error

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._loop_lock:
            if self._loop is None:
                loop = self._loop = asyncio.new_event_loop()
                self._loop_done = loop.create_future()
                threading.Thread(
                    target=_serve, args=(loop, self._loop_done), name="partitioners-loop", daemon=True
                ).start()
            return self._loop


async def _outcome(awaitable: Awaitable[Any]) -> list[BaseException]:
    """Return what it raises, since SystemExit would stop the loop."""
    try:
        await awaitable
    except BaseException as error:
        return [error]
    return []


def _serve(loop: asyncio.AbstractEventLoop, done: Awaitable[None]) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(_outcome(done))
