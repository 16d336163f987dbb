"""Beside pyrallel-consumer, which needs Python 3.12: the same `async` handler, 32 at a time."""

import asyncio
import time

import pytest

from benchmarks.test_consumer import config, filled
from partitioners.consumer import OrderedConsumer

pyrallel = pytest.importorskip("pyrallel_consumer.consumer")
RECORDS, CONCURRENCY = 16_000, 32


def timed(finish):
    """Return a handler that waits 5 ms and calls `finish` after the last record, and a list of times."""
    times = []

    async def handler(_):
        await asyncio.sleep(0.005)
        times.append(time.perf_counter())
        if len(times) == RECORDS:
            finish()

    return handler, times


def ours(broker, topic):
    handler, times = timed(lambda: consumer.stop())
    consumer = OrderedConsumer(config(broker), [topic], handler, workers=CONCURRENCY)
    consumer.run()
    return times[-1] - times[0]


async def theirs(broker, topic):
    settings, done = pyrallel.KafkaConfig(), asyncio.Event()
    settings.BOOTSTRAP_SERVERS, settings.CONSUMER_GROUP = [broker.bootstrap], config(broker)["group.id"]
    settings.parallel_consumer.execution.max_in_flight = CONCURRENCY
    settings.parallel_consumer.worker_pool_size = CONCURRENCY
    handler, times = timed(done.set)
    consumer = pyrallel.PyrallelConsumer(settings, handler, topic)
    await consumer.start()
    await done.wait()
    await consumer.stop()
    return times[RECORDS - 1] - times[0]


def test_beside_pyrallel(race, broker):
    topic, names = (
        filled(broker, RECORDS),
        ("`OrderedConsumer`, an `async` 5 ms handler", "pyrallel-consumer"),
    )
    runs = lambda: ours(broker, topic), lambda: asyncio.run(theirs(broker, topic))
    race.run(dict(zip(names, runs, strict=True)), items=RECORDS, rounds=2, self_timed=True)
    race.compare(*names, 1)
