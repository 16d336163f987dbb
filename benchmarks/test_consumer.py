"""The ordered consumer beside plain loops, on the real broker, from each one's first record to its last."""

import itertools
import subprocess
import sys
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from partitioners import Producer
from partitioners.consumer import OrderedConsumer

GROUPS = itertools.count()


def filled(broker, records, size=100):
    topic = broker.create_topic(4)
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "partitioner": "java",
        "queue.buffering.max.messages": 0,
    }
    with Producer(settings) as producer:
        for number in range(records):
            producer.produce(topic, bytes(size), b"key-%d" % (number % 1000))
    return topic


def config(broker):
    # Both get the same prefetching, without which a plain loop would wait a second whenever its queue fills.
    fetching = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 20}
    return {"bootstrap.servers": broker.bootstrap, "group.id": f"bench-{next(GROUPS)}", **fetching}


def plain_loop(broker, topic, handler, records):
    with closing(Consumer(config(broker))) as consumer:
        consumer.subscribe([topic])
        consumer.poll(30)
        started = time.perf_counter()
        for _ in range(records - 1):
            handler(consumer.poll(30))
        return time.perf_counter() - started


def ordered(broker, topic, handler, records):
    count, times = itertools.count(1), []

    def timed(message):
        if not times:
            times.append(time.perf_counter())
        handler(message)
        if next(count) == records:
            times.append(time.perf_counter())
            consumer.stop()

    consumer = OrderedConsumer(config(broker), [topic], timed, workers=32)
    consumer.run()
    return times[-1] - times[0]


def waits(message):
    time.sleep(0.005)


@pytest.mark.parametrize(
    ("name", "handler", "records", "plain_records", "target"),
    [("a 5 ms handler", waits, 16_000, 300, 25), ("an empty handler", lambda _: None, 300_000, 300_000, 0.2)],
    ids=["waiting", "empty"],
)
def test_rate(race, broker, pytestconfig, name, handler, records, plain_records, target):
    if pytestconfig.getoption("quick"):
        records, plain_records = records // 2, plain_records // 2
    topic, names = (
        filled(broker, records),
        (f"`OrderedConsumer`, 32 workers, {name}", "a plain `poll()` loop"),
    )
    runs = [
        lambda: ordered(broker, topic, handler, records),
        (lambda: plain_loop(broker, topic, handler, plain_records), plain_records),
    ]
    race.run(dict(zip(names, runs, strict=True)), items=records, rounds=3, self_timed=True)
    race.compare(*names, target)


STUCK = """
import sys, time
from partitioners.consumer import OrderedConsumer
config = {"bootstrap.servers": sys.argv[1], "group.id": sys.argv[2]}
OrderedConsumer(config, [sys.argv[2]], lambda _: time.sleep(0.002), workers=32).run(until_end=True)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def test_memory(broker, report):
    peaks = []
    for records in (20_000, 200_000):
        line = [sys.executable, "-c", STUCK, broker.bootstrap, filled(broker, records, 2000)]
        peaks.append(int(subprocess.check_output(line)) / 1024)
    report(
        f"\n`OrderedConsumer` peaks at {peaks[0]:.0f} MiB on a 40 MB backlog, and {peaks[1]:.0f} on 400 MB."
    )
    assert peaks[1] < 2 * peaks[0]
