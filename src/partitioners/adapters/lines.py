"""Where records wait on an event loop until they can be queued, each in its topic's line."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Dismissed(Exception):
    """The record was told to give up."""


class Lines:
    def __init__(self) -> None:
        #: How many records wait, for each topic that has any. No record may pass them.
        self.waiting: Counter[str] = Counter()
        # A lock is fair, so a record keeps its place.
        self._locks: dict[str, asyncio.Lock] = {}
        self._dismissal: asyncio.Future[None] | None = None

    def __len__(self) -> int:
        return self.waiting.total()

    @contextlib.asynccontextmanager
    async def turn(self, topic: str) -> AsyncIterator[asyncio.Future[None]]:
        """Wait for the head of the line. The future is done if the record has been dismissed."""
        dismissal = self._dismissal = self._dismissal or asyncio.get_running_loop().create_future()
        self.waiting[topic] += 1
        try:
            async with self._locks.setdefault(topic, asyncio.Lock()):
                yield dismissal
        finally:
            self.waiting[topic] -= 1
            if not self.waiting[topic]:
                del self.waiting[topic], self._locks[topic]

    def dismiss(self) -> int:
        """Tell the records that are waiting now to give up, and return how many they are."""
        dismissal, self._dismissal = self._dismissal, None
        if dismissal is not None:
            dismissal.set_result(None)
        return len(self)

    async def let_through(self, deadline: float | None = None) -> None:
        """Wait for the records that are waiting now, until `deadline` on the loop's clock."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                for lock in list(self._locks.values()):
                    async with lock:
                        pass


async def until(dismissal: asyncio.Future[None], work: Coroutine[Any, Any, T]) -> T:
    """Run work in this task, and cancel it if the record is dismissed, so that it cannot hold up a close."""
    if dismissal.done():
        work.close()
        raise Dismissed
    limit, is_running = asyncio.timeout(None), True

    def expire(_: object) -> None:
        if is_running:
            limit.reschedule(0)

    dismissal.add_done_callback(expire)
    try:
        async with limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise Dismissed from None
        raise
    finally:
        is_running = False
        dismissal.remove_done_callback(expire)
