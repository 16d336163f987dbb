"""The ordered consumer beside plain loops, on the real broker, from each one's first record to its last."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from partitioners import Producer
from partitioners.consumer import OrderedConsumer

GROUPS = itertools.count()


def filled(broker, records, size=100, keys=10_000, partitions=4):
    topic = broker.create_topic(partitions)
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "partitioner": "java",
        "queue.buffering.max.messages": 0,
    }
    with Producer(settings) as producer:
        for number in range(records):
            producer.produce(topic, bytes(size), b"key-%d" % (number % keys))
    return topic


def config(broker):
    # Both get the same prefetching, without which a plain loop would wait a second whenever its queue fills.
    fetching = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 20}
    return {"bootstrap.servers": broker.bootstrap, "group.id": f"bench-{next(GROUPS)}", **fetching}


def plain_loop(broker, topic, handler, records, batch_size=None):
    with closing(Consumer(config(broker))) as consumer:
        consumer.subscribe([topic])
        consumer.poll(30)
        started, left = time.perf_counter(), records - 1
        while batch_size and left:
            handler(messages := consumer.consume(min(batch_size, left), 30))
            left -= len(messages)
        for _ in range(left):
            handler(consumer.poll(30))
        return time.perf_counter() - started


def ordered(broker, topic, handler, records, **options):
    """From its first record in the buffer to its last handled, as another thread sees those."""
    consumer = OrderedConsumer(config(broker), [topic], handler, **options)
    with ThreadPoolExecutor(1) as pool:
        running, started = pool.submit(consumer.run), None
        while not running.done():
            looked_at = time.perf_counter()
            time.sleep(0.002)
            scheduler = consumer._latest._scheduler
            started = started or (looked_at if scheduler.handled or scheduler.records else None)
            if scheduler.handled >= records:
                took = time.perf_counter() - started
                break
        consumer.stop()
        running.result()
    return took


def waits(message):
    time.sleep(0.005)


def nothing(message):
    pass


@pytest.mark.parametrize(
    ("name", "handler", "records", "plain_records", "batch_size", "target"),
    [
        ("a 5 ms handler", waits, 16_000, 300, None, 25),
        ("an empty handler", nothing, 1_000_000, 1_000_000, None, 1),
        ("`batch_size=500`", nothing, 1_000_000, 1_000_000, 500, 0.7),
    ],
    ids=["waiting", "empty", "batches"],
)
def test_rate(race, broker, pytestconfig, name, handler, records, plain_records, batch_size, target):
    if pytestconfig.getoption("quick"):
        records, plain_records = records // 4, plain_records // 4
    topic = filled(broker, records)
    names = f"`OrderedConsumer`, 32 workers, {name}", f"a `{'consume(500)' if batch_size else 'poll()'}` loop"
    runs = [
        lambda: ordered(broker, topic, handler, records, workers=32, batch_size=batch_size),
        (lambda: plain_loop(broker, topic, handler, plain_records, batch_size), plain_records),
    ]
    race.run(dict(zip(names, runs, strict=True)), items=records, rounds=5, self_timed=True)
    race.compare(*names, target)


@pytest.mark.parametrize(("at_once", "target"), [(1000, 18_000), (5000, 45_000)])
@pytest.mark.slow
def test_async(broker, report, at_once, target):
    async def handler(message):
        await asyncio.sleep(0.05)

    records = 2 * target
    rate = records / ordered(broker, filled(broker, records, keys=records), handler, records, workers=at_once)
    report(f"\nA 50 ms async handler, {at_once:,} at once: {rate:,.0f} a second. The target is {target:,}.")
    assert rate > target / 2


@pytest.mark.slow
def test_idle(broker, report):
    topic, assigned = broker.create_topic(500), threading.Event()
    consumer = OrderedConsumer(config(broker), [topic], nothing, on_assign=lambda *_: assigned.set())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(consumer.run)
        assert assigned.wait(60)
        time.sleep(3)
        before = time.process_time()
        time.sleep(4)
        share = (time.process_time() - before) / 4
        consumer.stop()
        running.result()
    broker.delete_topic(topic)
    report(f"\nIdle on 500 partitions it takes {share:.1%} of a core. The target is 1%.")
    assert share < 0.1


LATENCY = """
import sys, time
from confluent_kafka import Consumer
from partitioners.consumer import OrderedConsumer
_, servers, topic, kind, records = sys.argv
config, late = {"bootstrap.servers": servers, "group.id": topic + kind, "auto.offset.reset": "earliest"}, []
def handler(message):
    late.append(time.monotonic() - float(message.value()))
    if len(late) == 1:
        print(flush=True)
    if len(late) > int(records) and kind == "ours":
        consumer.stop()
if kind == "ours":
    (consumer := OrderedConsumer(config, [topic], handler)).run()
else:
    (consumer := Consumer(config)).subscribe([topic])
    while len(late) <= int(records):
        handler(consumer.poll(30))
    consumer.close()
print(*sorted(late[1:]))
"""


@pytest.mark.slow
def test_latency(broker, report, pytestconfig):
    """Each in a process of its own, on a topic of its own, and their records in turn."""
    records, kinds = 150 if pytestconfig.getoption("quick") else 1000, ("ours", "plain")
    topics = [broker.create_topic(4) for _ in kinds]
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java", "linger.ms": 0}) as producer:
        children = []
        for topic, kind in zip(topics, kinds, strict=True):
            producer.produce(topic, "0")
            line = [sys.executable, "-c", LATENCY, broker.bootstrap, topic, kind, str(records)]
            children.append(subprocess.Popen(line, stdout=subprocess.PIPE))
            children[-1].stdout.readline()
        for number, topic in itertools.product(range(records), topics):
            time.sleep(0.01)
            producer.produce(topic, str(time.monotonic()), str(number))
    ours, plain = ([1000 * float(each) for each in child.communicate()[0].split()] for child in children)
    half, p99 = records // 2, int(records * 0.99)
    report(
        f"\nAt 50 records a second its p99 latency is {ours[p99]:.1f} ms, and a plain loop's "
        f"{plain[p99]:.1f}: {ours[p99] / plain[p99]:.2f}x. The target is 1.5x. "
        f"The medians are {ours[half]:.1f} and {plain[half]:.1f}."
    )
    assert ours[half] < 3 * plain[half]


STUCK = """
import sys, time
from partitioners.consumer import OrderedConsumer
config = {"bootstrap.servers": sys.argv[1], "group.id": sys.argv[2]}
OrderedConsumer(config, [sys.argv[2]], lambda _: time.sleep(0.002), workers=32).run(until_end=True)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
def test_memory(broker, report):
    peaks = []
    for records in (20_000, 200_000):
        line = [sys.executable, "-c", STUCK, broker.bootstrap, filled(broker, records, 2000)]
        peaks.append(int(subprocess.check_output(line)) / 1024)
    report(
        f"\n`OrderedConsumer` peaks at {peaks[0]:.0f} MiB on a 40 MB backlog, and {peaks[1]:.0f} on 400 MB."
    )
    assert peaks[1] < 2 * peaks[0]


CATCHING_UP = """
import json, sys
from partitioners.consumer import OrderedConsumer
OrderedConsumer(json.loads(sys.argv[1]), [sys.argv[2]], len, batch_size=500).run(until_end=True)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.slow
def test_memory_with_tiny_records(broker, report):
    topic, peaks = filled(broker, 2_000_000, 12, partitions=48), []
    for group, sizes in (("default", {}), ("small", {"fetch.max.bytes": 1 << 20})):
        settings = {"bootstrap.servers": broker.bootstrap, "group.id": f"{topic}-{group}"} | sizes
        line = [sys.executable, "-c", CATCHING_UP, json.dumps(settings), topic]
        peaks.append(int(subprocess.check_output(line)) / 1024)
    report(
        f"\nOn 12-byte records in 48 partitions it peaks at {peaks[0]:.0f} MiB, "
        f"and with fetches of 1 MiB at {peaks[1]:.0f}."
    )
    assert peaks[1] < peaks[0] / 1.5
