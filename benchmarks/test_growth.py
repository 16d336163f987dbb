"""How long new partitions wait when a topic grows from 4 to 6, under 2,000 records a second."""

import logging
import re
import statistics
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from partitioners import Producer
from partitioners.consumer import OrderedConsumer
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.support.broker import wait_until

KEYS, STREAMED = 1000, 20_000
VALUE = struct.Struct("id")


class Handled(NamedTuple):
    number: int
    sent_at: float
    at: float
    is_on_new_partition: bool


def send(producer, topic, number):
    producer.produce(topic, VALUE.pack(number, time.monotonic()), str(number % KEYS))


def grow_under_traffic(broker, topic, settings, backlog):
    """Return when the topic grew."""
    with Producer(settings | {"partitioner": "stable", "partitioner.base": 4}) as producer:
        for number in range(backlog):
            send(producer, topic, number)
        broker.grow_topic(topic, 6)
        grown_at = time.monotonic()
        for number in range(backlog, backlog + STREAMED):
            send(producer, topic, number)
            if number % 20 == 0:
                producer.poll(0)
                time.sleep(0.01)
    return grown_at


@pytest.mark.parametrize(("members", "backlog"), [(1, 1), (1, 20_000), (2, 1)])
@pytest.mark.slow
def test_waits(broker, report, caplog, members, backlog):
    caplog.set_level(logging.INFO, "partitioners")
    topic, total, handled, assigned = broker.create_topic(4), backlog + STREAMED, [], {}
    shared = {"bootstrap.servers": broker.bootstrap, "topic.metadata.refresh.interval.ms": 200}

    def handler(message):
        time.sleep(0.005)
        handled.append(Handled(*VALUE.unpack(message.value()), time.monotonic(), message.partition() >= 4))

    # A member hears of a rebalance only with its next heartbeat, which is Kafka's delay and not ours.
    config = shared | {"group.id": topic, "heartbeat.interval.ms": 200}
    options = {"workers": 32, "on_assign": assigned.__setitem__}
    consumers = [OrderedConsumer(config, [topic], handler, **options) for _ in range(members)]
    with ThreadPoolExecutor(members) as pool:
        running = [pool.submit(consumer.run) for consumer in consumers]
        try:
            wait_until(lambda: [len(own) for own in assigned.copy().values()] == [4 // members] * members)
            grown_at = grow_under_traffic(broker, topic, shared, backlog)
            wait_until(
                lambda: len(handled) >= total or any(run.done() for run in running), 60, "every record"
            )
        finally:
            for consumer, run in zip(consumers, running, strict=True):
                consumer.stop()
                run.result()
    sent = {key: range(key, total, KEYS) for key in range(KEYS)}
    check(sent, [(each.number % KEYS, each.number) for each in handled], EXACTLY_ONCE)

    new, old = ([each for each in handled if each.is_on_new_partition is side] for side in (True, False))
    waits = [each.at - each.sent_at for each in new]
    cleared_at = max(each.at for each in handled if each.number < backlog)
    held = max(map(float, re.findall(r"new partitions waited up to ([\d.]+) s", caplog.text)))
    report(
        f"\nIn a group of {members}, a backlog of {backlog:,} cleared "
        f"{max(cleared_at - grown_at, 0):.1f} s after the growth. "
        f"The producer held records for {held * 1000:.0f} ms. On new partitions they waited at most "
        f"{max(waits):.2f} s, and the last 1,000 a median of {statistics.median(waits[-1000:]):.2f} s."
    )
    assert backlog > 1 or max(waits) < 1
    # The old partitions are the peer: they carry the same stream, and wait for nothing.
    assert new[-1].at - grown_at < 2 * (old[-1].at - grown_at)
