import pytest
from opentelemetry.sdk.metrics import MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.semconv._incubating.attributes import messaging_attributes as conventions

from partitioners import metrics
from partitioners.metrics.figures import ATTRIBUTES
from partitioners.producer.stats import Stats
from tests.support.clients import deliver


@pytest.fixture
def reader():
    return InMemoryMetricReader({ObservableCounter: AggregationTemporality.DELTA})


def collect(reader):
    [[scope]] = [resource.scope_metrics for resource in reader.get_metrics_data().resource_metrics]
    return {metric.name.removeprefix("partitioners.producer."): metric for metric in scope.metrics}


def test_each_collection_reads_a_client_once_and_afresh(connect, reader, monkeypatch):
    provider, producers, reads, real = MeterProvider([reader]), [connect(), connect()], [], Stats._of
    monkeypatch.setattr(Stats, "_of", lambda *arguments: reads.append(1) or real(*arguments))
    for producer in producers:
        metrics.opentelemetry(producer, meter_provider=provider)
    for count in (3, 1):
        for producer in producers:
            deliver(producer, "orders", ["a"] * count)
        found = collect(reader)
        [point] = found["queued_records"].data.data_points
        assert (point.value, point.attributes) == (
            2 * count,
            {conventions.MESSAGING_DESTINATION_NAME: "orders"},
        )
    assert len(reads) == 4
    assert (found["acknowledged"].unit, found["acknowledged"].data.is_monotonic) == ("By", True)
    assert (found["held_records"].unit, found["held_records"].data.is_monotonic) == ("{record}", False)


def test_attributes_are_the_conventions_or_in_our_own_namespace():
    others = {name for name in ATTRIBUTES.values() if not name.startswith("partitioners.")}
    assert others <= {value for value in vars(conventions).values() if isinstance(value, str)}
