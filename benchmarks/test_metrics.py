"""What a scrape costs, and that an exported producer sends as fast as one that is not."""

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from prometheus_client import CollectorRegistry, generate_latest

from partitioners import Producer, metrics, testing

pytestmark = pytest.mark.slow
KEYS = [b"key-%d" % number for number in range(20_000)]


@pytest.mark.parametrize("partitions", [12, 1000])
def test_a_scrape(race, report, partitions):
    registry, reader = CollectorRegistry(), InMemoryMetricReader()
    with (
        testing.cluster({"orders": partitions}) as servers,
        Producer({"bootstrap.servers": servers, "partitioner": "java"}) as producer,
    ):
        producer.produce_columns("orders", key=KEYS)
        metrics.prometheus(producer, registry=registry)
        metrics.opentelemetry(producer, meter_provider=MeterProvider([reader]))
        scrapes = {
            f"A scrape of {partitions:,} partitions, prometheus-client": lambda: generate_latest(registry),
            f"A collection of {partitions:,} partitions, OpenTelemetry": reader.get_metrics_data,
        }
        race.run(scrapes | {"`stats()`": producer.stats}, items=1)
        report(f"A scrape of {partitions:,} partitions is {len(generate_latest(registry)):,} bytes")
    for name in scrapes:
        race.compare(name, "`stats()`")


def test_a_record(race):
    def sending(producer):
        def send():
            for key in KEYS:
                producer.produce("orders", b"paid", key)

        return send

    registry = CollectorRegistry()
    with testing.cluster({"orders": 12}) as servers:
        settings = {"bootstrap.servers": servers, "partitioner": "java"}
        with Producer(settings) as exported, Producer(settings) as plain:
            metrics.prometheus(exported, keys=10, registry=registry)
            race.run(
                {"`produce`, exported": sending(exported), "`produce`": sending(plain)},
                items=len(KEYS),
                between=lambda: (exported.flush(), plain.flush(), generate_latest(registry)),
            )
    race.compare("`produce`, exported", "`produce`", 0.95)
