"""Each case has a process of its own, since the order of imports is what it is about."""

import json
import subprocess
import sys

import pytest

from tests.support.clients import read_all
from tests.support.recorded import java_placement

PARTITION = java_placement(12)[b"kafka"]
SET_UP = """
import asyncio, json, sys, confluent_kafka
from confluent_kafka import Producer as ImportedEarlier
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
connection = {"bootstrap.servers": sys.argv[1]}
settings = connection | {"partitioner": "java"}
"""
REPORT = """
spans = [span for span in exporter.get_finished_spans() if span.kind is trace.SpanKind.PRODUCER]
print(json.dumps({f"{span.context.span_id:016x}": dict(span.attributes) for span in spans}))
"""
INSTRUMENTOR = "from opentelemetry.instrumentation.confluent_kafka import ConfluentKafkaInstrumentor\n"
INSTRUMENT = INSTRUMENTOR + "ConfluentKafkaInstrumentor().instrument()\n"
IMPORT = "import partitioners, partitioners.adapters\n"
INSTALL = IMPORT + "installation = partitioners.install('java')\n"
SEND = """
async def send():
    async with partitioners.adapters.AIOProducer(settings) as producer:
        await producer.produce("orders", key="kafka")

with partitioners.Producer(settings) as producer:
    assert isinstance(producer, confluent_kafka.Producer) and isinstance(producer, partitioners.Producer)
    producer.produce("orders", b"v", "kafka")
    producer.produce("orders", key="kafka", headers={"own": "1"})
    producer.produce_batch("orders", [{"key": "kafka"}])
    producer.produce_columns("orders", key=["kafka"])
with partitioners.SerializingProducer(settings) as producer:
    producer.produce("orders", "kafka")
asyncio.run(send())
"""
SEND_AS_A_FRAMEWORK = """
class Own(confluent_kafka.Producer):
    pass

for kind in (ImportedEarlier, confluent_kafka.Producer, Own, confluent_kafka.SerializingProducer):
    with kind(connection) as producer:
        producer.produce("orders", key="kafka")
installation.uninstall()
assert not isinstance(confluent_kafka.Producer(connection), partitioners.Producer)
"""
BUILD = "producer = partitioners.Producer(settings | {'linger.ms': 30_000})\n"
BUILD_AS_A_FRAMEWORK = "producer = ImportedEarlier(connection | {'linger.ms': 30_000})\n"
PROXY = "proxy = ConfluentKafkaInstrumentor.instrument_producer(producer)\n"
CLOSE = """
proxy.prepare("orders")
proxy.produce("orders", key="kafka")
assert proxy and len(proxy) >= 1 and proxy.stats()["topics"]["orders"]["undelivered"] == 1
assert "orders" in proxy.list_topics(timeout=30).topics
assert proxy.close(timeout=30) == 0
"""
WITH = "with proxy as entered:\n    entered.produce('orders', key='kafka')\n"
TRANSACTION = "with proxy.transaction():\n    proxy.produce('orders', key='kafka')\n"
CASES = {
    "instrumented before the import": (INSTRUMENT + IMPORT + SEND, 6),
    "instrumented after the import": (IMPORT + INSTRUMENT + SEND, 6),
    "instrumented before install": (INSTRUMENT + INSTALL + SEND_AS_A_FRAMEWORK, 4),
    "instrumented after install": (INSTALL + INSTRUMENT + SEND_AS_A_FRAMEWORK, 4),
    "a proxy, imported late": (IMPORT + BUILD + INSTRUMENTOR + PROXY + CLOSE, 1),
    "a proxy's transaction": (
        "settings['transactional.id'] = 't'\n" + IMPORT + INSTRUMENTOR + BUILD + PROXY + TRANSACTION,
        1,
    ),
    "a proxy under install": (INSTRUMENTOR + INSTALL + BUILD_AS_A_FRAMEWORK + PROXY + WITH, 1),
}


@pytest.mark.parametrize(("script", "sent"), CASES.values(), ids=CASES)
def test_each_record_arrives_with_a_span_that_names_its_partition(cluster, script, sent):
    # An ordinary exit would deliver what a close had left.
    whole = SET_UP + script + REPORT + "sys.stdout.flush(); import os; os._exit(0)"
    spans = json.loads(subprocess.check_output([sys.executable, "-c", whole, cluster.bootstrap_servers]))
    records = read_all(cluster.bootstrap_servers, "orders")
    assert [record.partition() for record in records] == [PARTITION] * sent
    assert len(spans) == sent
    for record in records:
        [context] = [value for name, value in record.headers() if name == "traceparent"]
        attributes = spans[context.decode().split("-")[2]]
        assert attributes["messaging.destination.partition.id"] == str(PARTITION)
        assert attributes["server.address"] == "127.0.0.1"
