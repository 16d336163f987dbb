"""The drop-in for confluent-kafka's asyncio producer."""

import asyncio
import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from confluent_kafka import KafkaError, KafkaException, Message, aio

from partitioners._native.send.sender import NoRouteYet
from partitioners.adapters.events import Events
from partitioners.producer.producer import Producer, never_wait
from partitioners.records import Data, DeliveryCallback, Headers
from partitioners.strategies.native import Strategy

T = TypeVar("T")
_PAUSE = 0.002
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
        self.executor = executor or ThreadPoolExecutor(max_workers, "partitioners-aio")
        self._owns_executor = executor is None
        # Apart from the executor, so that topics which wait cannot hold up a flush or a commit.
        self._waits = ThreadPoolExecutor(_MOST_WAITING_TOPICS, "partitioners-wait")
        self._batch_size = batch_size
        self._since_yield = 0
        # A lock is fair, so a record that has to wait keeps its place in its topic's line.
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_line = 0
        self._purges = 0
        self._closing: asyncio.Task[None] | None = None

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
        if self._closing:
            raise RuntimeError("Producer has been closed")
        future: asyncio.Future[Message] = self._attach().create_future()
        purges = self._purges
        report = functools.partial(self._events.call, _settle, future, callback or on_delivery)
        self._in_line += 1
        try:
            async with self._lines[topic]:
                while True:
                    try:
                        if purges != self._purges:
                            raise KafkaException(KafkaError(KafkaError._PURGE_QUEUE))
                        # Tracing adds to the headers at each try.
                        own = headers.copy() if isinstance(headers, list | dict) else headers
                        self._producer.produce(topic, value, key, partition, report, None, timestamp, own)
                        break
                    except NoRouteYet:
                        await self._events.loop.run_in_executor(self._waits, self._wait_for_route, topic)
                    except BufferError:
                        if not len(self._producer):
                            raise  # it would never fit
                        await self._next_event(None)
                    except KafkaException as refusal:
                        report(refusal.args[0], None)
                        break
        finally:
            self._in_line -= 1
        self._events.expect()
        self._since_yield += 1
        if self._since_yield >= self._batch_size:
            self._since_yield = 0
            await asyncio.sleep(0)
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

    async def poll(self, timeout: float = 0) -> int:
        """Wait for an event, and return how many were served meanwhile. They are served without this too."""
        self._attach()
        before = self._events.served
        if not self._events.poll():
            await self._next_event(None if timeout < 0 else timeout)
        return self._events.served - before

    async def flush(self, timeout: float = -1) -> int:
        """Wait for the delivery of all earlier `produce` calls, and return how many are left."""
        loop = self._attach()
        deadline = None if timeout < 0 else loop.time() + timeout
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._let_lines_through()
        left = -1 if deadline is None else max(deadline - loop.time(), 0)
        return await self._call(self._events.flush, self._producer, left) + (0 if left < 0 else self._in_line)

    async def purge(self, *args: Any, **kwargs: Any) -> None:
        """Drop queued records, and those still waiting to be queued, failing their futures."""
        self._purges += kwargs.get("in_queue", args[0] if args else True)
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
            await self._let_lines_through()
        except BaseException:
            self._purges += 1  # or a record that is still waiting would join the next transaction
            if starting.done() and starting.exception() is None:
                await _to_its_end(self._call(transaction.__exit__, *sys.exc_info()))
            raise
        await _to_its_end(self._call(transaction.__exit__, None, None, None))

    async def close(self) -> None:
        """Deliver what is queued, abandon an open transaction, and release the producer.

        Cancelling the call does not stop that.
        """
        self._closing = self._closing or self._attach().create_task(self._close())
        await asyncio.shield(self._closing)
        await self._events.settle()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __len__(self) -> int:
        return len(self._producer) + self._in_line

    async def _close(self) -> None:
        await self._let_lines_through()
        self._events.stop()
        try:
            await self._call(self._producer.close)
        finally:
            self._waits.shutdown(wait=False)
            if self._owns_executor:
                self.executor.shutdown(wait=False)

    def _attach(self) -> asyncio.AbstractEventLoop:
        if self._events.follow_loop():
            self._lines.clear()
        return self._events.loop

    async def _next_event(self, timeout: float | None) -> None:
        served, queued = self._events.served, len(self._producer)
        self._events.expect()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._events.served == served and len(self._producer) >= queued:
                    if self._closing and self._closing.done():
                        return
                    await asyncio.sleep(_PAUSE)

    async def _let_lines_through(self) -> None:
        for line in [line for line in self._lines.values() if self._in_line]:
            async with line:
                pass

    async def _call(self, blocking_task: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        call = functools.partial(blocking_task, *args, **kwargs)
        return await self._attach().run_in_executor(self.executor, call)


async def _to_its_end(work: Awaitable[object]) -> None:
    """Put off a cancellation until the work is over, since its thread cannot be stopped."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


def _settle(
    future: asyncio.Future[Message], callback: DeliveryCallback | None, error: KafkaError | None, message: Any
) -> object:
    if not future.done() and not future.get_loop().is_closed():
        if error is None:
            future.set_result(message)
        else:
            future.set_exception(KafkaException(error))
    return callback and callback(error, message)
