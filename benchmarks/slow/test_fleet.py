"""200 managed producers on one topic, or `FLEET=` of them: what a change costs their records, and the broker.

They have the default settings, and run in four processes beside one Kafka node. A change moves one key onto
the partition of another, and every producer sends both. A record's time runs from `produce` to its report.
"""

import contextlib
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer, murmur2

from partitioners import admin
from tests.support.broker import Broker, free_ports
from tests.support.fleet import MOVED, SECONDS_BETWEEN_RECORDS, UNMOVED, Fleet
from tests.support.node import HOST
from tests.support.proxy import CountingProxy

SIZE = int(os.environ.get("FLEET", 200))
PARTITIONS, CHANGES, IDLE_SECONDS = 12, 4, 30
APIS = {0: "Produce", 1: "Fetch", 2: "ListOffsets", 3: "Metadata"}


class MeteredBroker(Broker):
    """Its SASL listener is behind a proxy that counts."""

    def node_properties(self, number):
        [ports] = self.address["ports"]
        port = min(set(free_ports(len(ports) + 1)) - set(ports.values()))
        self.proxy = CountingProxy(port, ports["SASL_PLAINTEXT"])
        return {"advertised.listeners": f"PLAINTEXT://{self.bootstrap},SASL_PLAINTEXT://{HOST}:{port}"}

    @property
    def metered(self):
        return self.sasl | {"bootstrap.servers": f"{HOST}:{self.proxy.port}"}


@pytest.fixture(scope="module")
def kafka(jdk):
    with MeteredBroker() as started, started.proxy:
        yield started


@pytest.fixture
def topic(kafka):
    name = kafka.create_topic(PARTITIONS)
    assert admin.apply(name, {"bootstrap.servers": kafka.bootstrap, "partitioner": "java"}).status == "stored"
    return name


@contextlib.contextmanager
def plain_group(kafka, topic, commit_interval):
    config = {"bootstrap.servers": kafka.bootstrap, "group.id": topic, "auto.offset.reset": "earliest"}
    assigned, over = threading.Event(), threading.Event()

    def consume():
        while not over.is_set():
            consumer.consume(1000, 0.05)

    consumer = Consumer(config | {"auto.commit.interval.ms": 1000 * commit_interval})
    with contextlib.closing(consumer), ThreadPoolExecutor(1) as pool:
        consumer.subscribe([topic], on_assign=lambda *_: assigned.set())
        consuming = pool.submit(consume)
        try:
            assert assigned.wait(60)
            yield
        finally:
            over.set()
            consuming.result()


def move_to_and_fro(kafka, topic):
    """Return the seconds that each call of `apply` took."""
    shared, took = murmur2(UNMOVED.encode(), PARTITIONS), []
    assert murmur2(MOVED.encode(), PARTITIONS) != shared
    for change in range(CHANGES):
        pins = {} if change % 2 else {"partitioner.pins": f"{MOVED}={shared}"}
        began = time.perf_counter()
        outcome = admin.apply(topic, {"bootstrap.servers": kafka.bootstrap, "partitioner": "java", **pins})
        assert outcome.status == "cut", outcome.reason
        took.append(time.perf_counter() - began)
    time.sleep(2 * SECONDS_BETWEEN_RECORDS)  # for each producer's first records behind the last fence
    return took


def in_milliseconds(seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return " | ".join(f"{1000 * figure:,.0f}" for figure in (cuts[49], cuts[98], max(seconds)))


def test_how_long_keys_are_held(kafka, topic, report):
    report(f"\n| {SIZE} producers | Key | p50 ms | p99 ms | Longest ms | Mean seconds in `apply` |")
    report("| --- | --- | ---: | ---: | ---: | ---: |")
    with Fleet(SIZE, topic, {"bootstrap.servers": kafka.bootstrap, "partitioner": "managed"}) as fleet:
        with fleet.sending() as seconds:
            time.sleep(10)
        report(f"| No change | Both | {in_milliseconds(seconds[MOVED] + seconds[UNMOVED])} | |")
        for interval in (None, 1, 5):
            group = plain_group(kafka, topic, interval) if interval else contextlib.nullcontext()
            with group, fleet.sending() as seconds:
                took = statistics.fmean(move_to_and_fro(kafka, topic))
            beside = f"a plain group that commits every {interval} s" if interval else "no plain group"
            for key, found in seconds.items():
                report(f"| {CHANGES} changes, {beside} | {key} | {in_milliseconds(found)} | {took:.1f} |")
    assert max(seconds[UNMOVED]) < max(seconds[MOVED]) / 2


def test_the_start_and_the_cost_of_an_idle_producer(kafka, topic, report):
    report(
        f"\n| Each of {SIZE} idle producers | Requests a second | Of which | Bytes in a second | Bytes out |"
    )
    report("| --- | ---: | --- | ---: | ---: |")
    starts = {}
    for partitioner in ("java", "managed"):
        with Fleet(SIZE, topic, kafka.metered | {"partitioner": partitioner}) as fleet:
            before = kafka.proxy.counts.copy()
            time.sleep(IDLE_SECONDS)
            rates = {
                what: n / SIZE / IDLE_SECONDS for what, n in (kafka.proxy.counts.copy() - before).items()
            }
        starts[partitioner] = fleet.seconds_to_first_record
        taken, given = rates.pop("in"), rates.pop("out")
        kinds = ", ".join(f"{APIS.get(api, f'API {api}')} {rate:.3f}" for api, rate in sorted(rates.items()))
        report(f"| `{partitioner}` | {sum(rates.values()):.2f} | {kinds} | {taken:,.0f} | {given:,.0f} |")
    report("\n| From `Producer()` to its first acknowledgement, with SASL | p50 ms | p99 ms | Longest ms |")
    report("| --- | ---: | ---: | ---: |")
    for partitioner, seconds in starts.items():
        report(f"| `{partitioner}` | {in_milliseconds(seconds)} |")
