"""The drop-in for confluent-kafka's asyncio producer."""

import asyncio
import contextlib
import contextvars
import functools
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Self, TypeVar, overload

from confluent_kafka import KafkaError, Message

from partitioners._native.send.sender import NoRouteYet
from partitioners.adapters.events import Events
from partitioners.adapters.lines import Lines
from partitioners.producer.producer import Producer, never_wait
from partitioners.records import Data, DeliveryCallback, Headers
from partitioners.strategies.native import Strategy

try:
    from confluent_kafka import aio
except ImportError:  # 2.12
    from confluent_kafka.experimental import aio  # type: ignore

T = TypeVar("T")
_PAUSE = 0.002
# What `async` callbacks get at a close, if its limit has left them less.
_GRACE = 0.1
_MOST_WAITING_TOPICS = 256


class AIOProducer(aio.AIOProducer):
    """`confluent_kafka.aio.AIOProducer`, placing each record by the strategy in its `partitioner` setting.

    ::

        async with AIOProducer({"bootstrap.servers": "localhost:9092", "partitioner": "java"}) as producer:
            delivery = await producer.produce("orders", key="order-7", value=b"paid")
            message = await delivery

    Records go straight into librdkafka's queue in the order of the `produce` calls, so no flush can
    reorder them. `linger.ms` does the batching: `buffer_timeout` has no effect, and `batch_size` is how
    many records a tight loop may queue before other tasks get to run.
    """

    _producer: Producer

    def __init__(
        self,
        producer_conf: Mapping[str, Any],
        max_workers: int = 4,
        executor: Executor | None = None,
        batch_size: int = 1000,
        buffer_timeout: float = 1.0,
    ) -> None:
        self._events = Events()
        self._producer = Producer(self._events.wrap_callbacks(producer_conf))
        self._wait_for_route = never_wait(self._producer)
        self._events.start(self._producer)
        self._produce = self._producer.produce
        self.executor = executor or ThreadPoolExecutor(max_workers, "partitioners-aio")
        self._owns_executor = executor is None
        # Apart from the executor, so that topics which wait cannot hold up a flush or a commit.
        self._waits = ThreadPoolExecutor(_MOST_WAITING_TOPICS, "partitioners-wait")
        self._batch_size = batch_size
        self._since_yield = 0
        self._lines = Lines()
        self._closings: list[asyncio.Task[int]] = []
        self._is_released = False

    async def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: Data = None,
        partition: int | None = -1,
        callback: DeliveryCallback | None = None,
        on_delivery: DeliveryCallback | None = None,
        timestamp: int | None = None,
        headers: Headers | None = None,
    ) -> asyncio.Future[Message]:
        """Queue a record, and return the future of its delivery.

        This waits, without blocking the loop, for a new topic's partition count and for room in a full
        queue. It raises if the record cannot be placed; what librdkafka refuses fails the future.
        """
        events, inbox = self._events, self._events.inbox
        if self._closings:
            raise RuntimeError("Producer has been closed")
        if not inbox.is_running_here():
            self._attach()
        callback, future, obstacle = callback or on_delivery, None, None
        if topic not in self._lines.waiting:
            try:
                future = inbox.send(self._produce, topic, value, key, partition, callback, timestamp, headers)
            except (NoRouteYet, BufferError) as error:
                obstacle = error.with_traceback(None)
        if future is None:
            async with self._lines.turn(topic) as dismissal:
                future = await self._send_at_head(
                    dismissal, obstacle, topic, value, key, partition, callback, timestamp, headers
                )
        if events.is_dozing:
            events.expect()
        self._since_yield += 1
        if self._since_yield >= self._batch_size:
            await self._let_others_run()
        return future

    async def prepare(self, *topics: str, timeout: float | None = None) -> None:
        """Wait now for these topics' partition counts, as `Producer.prepare` does."""
        prepare = functools.partial(self._producer.prepare, *topics, timeout=timeout)
        await self._attach().run_in_executor(self._waits, prepare)

    def partitioner(self, topic: str) -> Strategy:
        """Return the partitioner that places this topic's records."""
        return self._producer.partitioner(topic)

    def partition_counts(self, topic: str) -> dict[int, int]:
        """Return how many records this producer has queued for each partition of a topic."""
        return self._producer.partition_counts(topic)

    def stats(self) -> dict[str, Any]:
        """Return each topic's placement, counts, held records and heaviest keys, as `Producer.stats` does."""
        return self._producer.stats()

    async def poll(self, timeout: float = 0) -> int:
        """Wait for an event, and return how many were served meanwhile. They are served without this too."""
        self._attach()
        before = self._events.served
        if not self._events.poll():
            await self._next_event(None if timeout < 0 else timeout, len(self._producer))
        return self._events.served - before

    async def flush(self, timeout: float = -1) -> int:
        """Wait for the delivery of all earlier `produce` calls, and return how many are left."""
        loop = self._attach()
        deadline = None if timeout < 0 else loop.time() + timeout
        await self._lines.let_through(deadline)
        left = -1 if deadline is None else max(deadline - loop.time(), 0)
        queued = await self._call(self._events.flush, self._producer, left)
        return queued + (0 if left < 0 else len(self._lines))

    async def purge(self, *args: Any, **kwargs: Any) -> None:
        """Drop queued records, and those still waiting to be queued, failing their futures."""
        self._attach()
        if kwargs.get("in_queue", args[0] if args else True):
            self._lines.dismiss()
        await self._call(self._producer.purge, *args, **kwargs)
        self._events.poll()

    @contextlib.asynccontextmanager
    async def transaction(self, timeout: float | None = None) -> AsyncIterator["AIOProducer"]:
        """Commit what the block produces, or abort it and re-raise, as `Producer.transaction` does."""
        transaction = self._producer.transaction(timeout)
        starting = asyncio.ensure_future(self._call(transaction.__enter__))
        try:
            await _to_its_end(starting)
            yield self
            await self._lines.let_through()
        except BaseException:
            self._lines.dismiss()  # or a record that is still waiting would join the next transaction
            if starting.done() and starting.exception() is None:
                await _to_its_end(self._call(transaction.__exit__, *sys.exc_info()))
            raise
        await _to_its_end(self._call(transaction.__exit__, None, None, None))

    @overload
    async def close(self, timeout: None = None) -> None: ...

    @overload
    async def close(self, timeout: float) -> int: ...

    async def close(self, timeout: float | None = None) -> int | None:
        """Deliver what is queued, abandon an open transaction, and release the producer.

        With a `timeout`, the futures of what is undelivered after that many seconds fail, and the result
        is how many records that was. Cancelling the call does not stop the closing.
        """
        loop = self._attach()
        deadline = None if timeout is None or timeout < 0 else loop.time() + timeout
        self._closings.append(loop.create_task(self._close(deadline)))
        left = await asyncio.shield(self._closings[-1])
        await self._events.settle(None if deadline is None else max(deadline - loop.time(), _GRACE))
        return None if timeout is None else left

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __len__(self) -> int:
        return len(self._producer) + len(self._lines)

    async def _let_others_run(self) -> None:
        self._since_yield = 0
        await asyncio.sleep(0)

    async def _send_at_head(
        self,
        dismissal: asyncio.Future[None],
        obstacle: Exception | None,
        topic: str,
        value: str | bytes | None,
        key: Data,
        partition: int | None,
        callback: DeliveryCallback | None,
        timestamp: int | None,
        headers: Headers | None,
    ) -> asyncio.Future[Message]:
        inbox = self._events.inbox
        while not dismissal.done():
            if obstacle is not None:
                await self._wait_out(obstacle, topic, dismissal)
                obstacle = None
                continue
            try:
                return inbox.send(self._produce, topic, value, key, partition, callback, timestamp, headers)
            except (NoRouteYet, BufferError) as error:
                obstacle = error.with_traceback(None)
        return inbox.fail(callback, KafkaError(KafkaError._PURGE_QUEUE))

    async def _wait_out(self, obstacle: Exception, topic: str, dismissal: asyncio.Future[None]) -> None:
        loop = self._events.loop
        wait: asyncio.Future[Any]
        if isinstance(obstacle, NoRouteYet):
            wait = loop.run_in_executor(self._waits, self._wait_for_route, topic)
        elif len(self._producer):
            wait = loop.create_task(self._next_event(None, len(self._producer)))
        else:
            raise obstacle  # it would never fit
        try:
            await asyncio.wait([wait, dismissal], return_when=asyncio.FIRST_COMPLETED)
        finally:
            wait.cancel()
        if wait.done() and not wait.cancelled() and (error := wait.exception()) and not dismissal.done():
            raise error

    async def _close(self, deadline: float | None) -> int:
        loop = self._events.loop
        await self._lines.let_through(deadline)
        dismissed = self._lines.dismiss()
        await self._lines.let_through()
        if self._is_released:
            return dismissed
        self._events.stop()
        left = -1 if deadline is None else max(deadline - loop.time(), 0)
        try:
            # Not in the executor, which flushes may fill for as long as an outage lasts.
            return dismissed + await loop.run_in_executor(self._waits, self._producer.close, left)
        finally:
            self._is_released = True
            contextvars.Context().run(self._events.inbox.run_due)
            self._waits.shutdown(wait=False)
            if self._owns_executor:
                self.executor.shutdown(wait=False)

    def _attach(self) -> asyncio.AbstractEventLoop:
        if self._events.follow_loop():
            self._lines = Lines()
        return self._events.loop

    async def _next_event(self, timeout: float | None, queued: int) -> None:
        """Wait for an event to be served, or for the queue to become shorter than `queued`."""
        served = self._events.served
        self._events.expect()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while (
                    self._events.served == served and len(self._producer) >= queued and not self._is_released
                ):
                    await asyncio.sleep(_PAUSE)

    async def _call(self, blocking_task: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        call = functools.partial(blocking_task, *args, **kwargs)
        running = self._attach().run_in_executor(self.executor, call)
        running.add_done_callback(lambda _: self._events.inbox.run_due(), context=contextvars.Context())
        return await running


async def _to_its_end(work: Awaitable[object]) -> None:
    """Put off a cancellation until the work is over, since its thread cannot be stopped."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
