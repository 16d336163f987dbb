"""Serves a producer's callbacks on an event loop."""

import asyncio
import contextvars
import functools
import inspect
import logging
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import KafkaError

from partitioners._native.send.inbox import Inbox
from partitioners.producer import Producer

log = logging.getLogger("partitioners")
_CALLBACKS = ("error_cb", "throttle_cb", "stats_cb")
_SOONEST, _LATEST = 0.001, 0.1


class Events:
    """Polls from a timer on the loop. A polling thread would wait for the GIL once for every record."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.inbox = Inbox(self.loop, self._run, self._log_unheard)
        self._producer: Callable[[], Producer | None] = lambda: None
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _LATEST
        #: Whether the timer has slowed down, so that a new record must call `expect`.
        self.is_dozing = True
        #: How many events the timer has served.
        self.served = 0
        self._serving = threading.Lock()
        self._unheard: set[int] = set()
        self._tasks: set[asyncio.Future[Any]] = set()

    def wrap_callbacks(self, config: Mapping[str, Any]) -> dict[str, Any]:
        given = [name for name in _CALLBACKS if callable(config.get(name))]
        return {**config, **{name: functools.partial(self.inbox.call, config[name]) for name in given}}

    def start(self, producer: Producer) -> None:
        self._producer = weakref.ref(producer)
        self._poll_in(self._pause)

    def follow_loop(self) -> bool:
        """Move to the running loop if the one before has stopped, and return whether we moved."""
        loop = asyncio.get_running_loop()
        if loop is self.loop:
            return False
        if self.loop.is_running():
            raise RuntimeError("this AIOProducer is in use on another event loop. Create one for each loop")
        self.loop, self._tasks = loop, set()
        self.inbox.move_to(loop)
        if self._timer:
            self._poll_in(_SOONEST)
        return True

    async def settle(self, timeout: float | None) -> None:
        """Wait for the `async` callbacks that have started."""
        if self._tasks and asyncio.current_task() not in self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def expect(self) -> None:
        """Poll soon, since a delivery report is on its way."""
        if self._timer and self.is_dozing:
            self._poll_in(_SOONEST)

    def poll(self) -> int:
        producer = self._producer()
        if producer is None or self._timer is None or not self._serving.acquire(blocking=False):
            return 0
        try:
            served = producer.poll(0)
        finally:
            self._serving.release()
        self.served += served
        return served

    def flush(self, producer: Producer, timeout: float) -> int:
        """Blocks, so it is for an executor. Threads that served reports side by side could reorder them."""
        deadline = time.monotonic() + timeout
        if not self._serving.acquire(timeout=-1 if timeout < 0 else timeout):
            return len(producer)
        try:
            return producer.flush(-1 if timeout < 0 else max(deadline - time.monotonic(), 0))
        finally:
            self._serving.release()

    def _run(self, callback: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        try:
            result = callback(*arguments)
        except Exception as error:
            self.loop.call_exception_handler({"message": "a producer's callback raised", "exception": error})
            return
        if result is None:
            return
        if inspect.iscoroutine(result) and not self.loop.is_running():  # at exit
            result.close()
        elif inspect.isawaitable(result):
            task = asyncio.ensure_future(result)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _log_unheard(self, error: KafkaError) -> None:
        if error.code() not in self._unheard:
            self._unheard.add(error.code())
            log.error("records were not delivered, and their event loop has ended: %s", error.str())

    def _poll_in(self, pause: float) -> None:
        self.stop()
        self._pause, self.is_dozing = pause, pause > _SOONEST
        # Not the caller's context, or every callback would seem to belong to that one request.
        self._timer = self.loop.call_later(pause, self._tick, context=contextvars.Context())

    def _tick(self) -> None:
        served = 0
        try:
            self.inbox.run_due()  # what was meant for an earlier loop
            served = self.poll()
        finally:  # a fatal error is raised here, and the records that it fails must still be reported
            if self._timer and self._producer() is not None:
                self._poll_in(_SOONEST if served else min(self._pause * 1.25, _LATEST))
