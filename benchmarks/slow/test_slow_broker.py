"""Keyless records on three real brokers, one of them 200 ms away: our Producer beside Java's.

Both send at a steady rate with their own defaults, to 12 partitions with one replica each. A record's latency
runs from when it was due, so a producer that blocks is charged for it. The first seconds are left out.
"""

import functools
import statistics
import time

import pytest

from partitioners import Producer
from tests.support import java
from tests.support.slow_node import SLOW, OneSlowNode, node_of

PARTITIONS, VALUE_BYTES, DELAY = 12, 512, 0.2
WARM_UP_SECONDS, SECONDS = 3, 7
MODES = {
    "off": {"partitioner.adaptive.partitioning.enable": "false"},
    "adaptive": {},
    "timeout of 20 ms": {"partitioner.availability.timeout.ms": "20"},
    "rack of a fast broker": {"partitioner.rack.aware": "true", "client.rack": "rack-1"},
}


@pytest.fixture(scope="module")
def nodes(jdk):
    with OneSlowNode() as started:
        send_with_java(started.fast_bootstrap, started.create_striped_topic(PARTITIONS), 50_000, 10_000, {})
        started.proxy.delay = DELAY
        yield started


def send_with_java(bootstrap, topic, records, rate, settings):
    pairs = [f"{name}={value}" for name, value in settings.items()]
    printed = java.run("SendPaced", bootstrap, topic, records, rate, VALUE_BYTES, *pairs)
    return [(int(p), int(micros) / 1e6) for p, micros in map(str.split, printed.splitlines())]


def send_with_ours(bootstrap, topic, records, rate, settings):
    outcomes, value = [None] * records, bytes(VALUE_BYTES)

    def note(record, due, error, message):
        outcomes[record] = -1 if error else message.partition(), time.perf_counter() - due

    with Producer({"bootstrap.servers": bootstrap, "partitioner": "java", **settings}) as producer:
        for partition in range(PARTITIONS):
            producer.produce(topic, value, partition=partition)
        producer.prepare(topic)
        producer.flush()
        start = time.perf_counter()
        for record in range(records):
            due = start + record / rate
            while time.perf_counter() < due:
                producer.poll(0.001)
            while True:
                try:
                    producer.produce(topic, value, on_delivery=functools.partial(note, record, due))
                    break
                except BufferError:
                    producer.poll(0.001)
    return outcomes


@pytest.mark.parametrize("rate", [2_000, 20_000])
def test_shares_and_latency(nodes, report, rate):
    report(f"\n| {rate:,} records a second | Producer | Slow broker's share | Mean ms | p50 ms | p99 ms |")
    report("| --- | --- | ---: | ---: | ---: | ---: |")
    shares = {}
    for mode, settings in MODES.items():
        for name, send in {"ours": send_with_ours, "Java": send_with_java}.items():
            topic, records = nodes.create_striped_topic(PARTITIONS), rate * (WARM_UP_SECONDS + SECONDS)
            outcomes = send(nodes.fast_bootstrap, topic, records, rate, settings)[rate * WARM_UP_SECONDS :]
            nodes.delete_topic(topic)
            assert all(partition >= 0 for partition, _ in outcomes)
            share = shares[mode, name] = statistics.fmean(node_of(p) == SLOW for p, _ in outcomes)
            millis = [1000 * seconds for _, seconds in outcomes]
            mean, cuts = statistics.fmean(millis), statistics.quantiles(millis, n=100)
            report(f"| {mode} | {name} | {share:.1%} | {mean:,.0f} | {cuts[49]:,.0f} | {cuts[98]:,.0f} |")
    assert shares["off", "ours"] == pytest.approx(1 / 3, abs=0.01)
    assert shares["adaptive", "ours"] < shares["off", "ours"] + 0.01
    assert shares["rack of a fast broker", "ours"] == shares["rack of a fast broker", "Java"] == 0
