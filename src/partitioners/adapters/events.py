"""Serves a producer's callbacks on an event loop."""

import asyncio
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from partitioners.producer import Producer

_CALLBACKS = ("error_cb", "throttle_cb", "stats_cb")
_SOONEST, _LATEST = 0.001, 0.1


class Events:
    """Polls from a timer on the loop. A polling thread would wait for the GIL once for every record."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._producer: Callable[[], Producer | None] = lambda: None
        self._timer: asyncio.TimerHandle | None = None
        self._pause = _LATEST
        self._tasks: set[asyncio.Future[Any]] = set()

    def wrap_callbacks(self, config: Mapping[str, Any]) -> dict[str, Any]:
        given = [name for name in _CALLBACKS if callable(config.get(name))]
        return {**config, **{name: functools.partial(self.call, config[name]) for name in given}}

    def start(self, producer: Producer) -> None:
        self._producer = weakref.ref(producer)
        self._timer = self.loop.call_later(self._pause, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def expect(self) -> None:
        """Poll soon, since a delivery report is on its way."""
        if self._timer and self._pause > _SOONEST:
            self._timer.cancel()
            self._pause = _SOONEST
            self._timer = self.loop.call_later(_SOONEST, self._tick)

    def poll(self) -> int:
        producer = self._producer()
        return 0 if producer is None or self._timer is None else producer.poll(0)

    def call(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Run a plain or `async` callback on the loop, from whichever thread served its event."""
        if threading.get_ident() != self._thread:
            self.loop.call_soon_threadsafe(self.call, callback, *arguments)
            return
        try:
            result = callback(*arguments)
        except Exception as error:
            self.loop.call_exception_handler({"message": "a producer's callback raised", "exception": error})
            return
        if result is not None and inspect.isawaitable(result):
            task = asyncio.ensure_future(result)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _tick(self) -> None:
        try:
            self._pause = _SOONEST if self.poll() else min(self._pause * 1.25, _LATEST)
        finally:  # a fatal error is raised here, and the records that it fails must still be reported
            if self._timer and self._producer() is not None:
                self._timer = self.loop.call_later(self._pause, self._tick)
