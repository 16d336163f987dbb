"""One try at a job: its records are decoded, and the handler is called, within the store if there is one."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, cast

from confluent_kafka import Message

from partitioners._native.schedule.queues import Job
from partitioners.consumer.errors import HandlerCancelled, UnfitHandler
from partitioners.consumer.event_loop import EventLoop
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition


class Attempts:
    def __init__(self, options: Options, loop: EventLoop) -> None:
        self._options, self._loop = options, loop

    @property
    def bare_handler(self) -> Callable[[Any], Any] | None:
        """The handler, if a sound record needs nothing else."""
        options = self._options
        return None if options.store or options.decode else options.handler

    def run(self, job: Job) -> None:
        def call(fresh: list[Message], *more: object) -> None:
            result = self._call(fresh, *more)
            if options.store and inspect.isawaitable(result):
                getattr(result, "close", bool)()
                raise UnfitHandler(
                    "the handler returned something to await, which would run outside the store's "
                    "transaction. Declare it `async def`, and give a SqlStore an AsyncEngine"
                )
            self.wait_for(result)

        options, messages = self._options, _sound(job)
        if options.store is None:
            return call(messages)
        options.store.handle(options.group, cast(Partition, job.queue), messages, options.dedupe, call)

    def begin(self, job: Job) -> Awaitable[None]:
        """As `run`, for an `async` handler."""
        options, messages = self._options, _sound(job)
        if options.store is None:
            return cast(Awaitable[None], self._call(messages))
        partition = cast(Partition, job.queue)
        return options.store.handle_async(options.group, partition, messages, options.dedupe, self._call)

    def wait_for(self, result: object) -> None:
        """A function that is not `async def` may still return something to await. Its worker waits."""
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the handler is a generator, so its body never ran")
        if inspect.isawaitable(result):
            for error in asyncio.run_coroutine_threadsafe(_outcome(result), self._loop.get()).result():
                raise error

    def _call(self, messages: list[Message], *more: object) -> Any:
        options = self._options
        if options.decode is not None:
            for message in messages:
                options.decode(message)
        return options.handler(messages if options.batch_size else messages[0], *more)


def as_failure(error: BaseException) -> BaseException:
    if not isinstance(error, asyncio.CancelledError):
        return error
    failure = HandlerCancelled("the handler, or something that it awaited, was cancelled")
    failure.__cause__ = error
    return failure


async def _outcome(awaitable: Awaitable[Any]) -> list[BaseException]:
    """Return what it raises, since SystemExit would stop the loop."""
    try:
        await awaitable
    except BaseException as error:
        return [as_failure(error)]
    return []


def is_async(handler: object) -> bool:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)


def _sound(job: Job) -> list[Message]:
    for entry in job.entries:
        if entry.flaw is not None:
            raise entry.flaw.with_traceback(None)
    return job.messages
