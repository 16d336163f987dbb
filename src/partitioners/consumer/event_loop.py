"""The event loop of `async` handlers: the user's, or one of our own that starts when it is first needed."""

import asyncio
import threading


class EventLoop:
    def __init__(self, users: asyncio.AbstractEventLoop | None) -> None:
        self._loop, self._lock = users, threading.Lock()
        self._done: asyncio.Future[None] | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._done = self._loop.create_future()
                threading.Thread(target=self._serve, name="partitioners-loop", daemon=True).start()
            return self._loop

    def close(self) -> None:
        if self._loop and self._done:
            self._loop.call_soon_threadsafe(self._done.set_result, None)

    def _serve(self) -> None:
        async def until_done() -> None:
            assert self._done is not None
            await self._done

        with asyncio.Runner(loop_factory=self.get) as runner:
            runner.run(until_done())
