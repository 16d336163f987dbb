import subprocess
import sys

import pytest

from tests.support.clients import read_all
from tests.support.recorded import java_placement

SET_UP = """
import asyncio, sys, confluent_kafka
from opentelemetry import trace
from opentelemetry.instrumentation.confluent_kafka import ConfluentKafkaInstrumentor
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
settings = {"bootstrap.servers": sys.argv[1], "partitioner": "java"}
"""
INSTRUMENT = "ConfluentKafkaInstrumentor().instrument()\n"
IMPORT = "import partitioners, partitioners.adapters\n"
SEND = """
async def send():
    async with partitioners.adapters.AIOProducer(settings) as producer:
        await producer.produce("orders", key="kafka")

with trace.get_tracer("test").start_as_current_span("request") as span:
    print(f"{span.get_span_context().trace_id:032x}")
    with partitioners.Producer(settings) as producer:
        assert isinstance(producer, confluent_kafka.Producer) and isinstance(producer, partitioners.Producer)
        producer.produce("orders", b"v", "kafka")
        producer.produce("orders", key="kafka", headers={"own": "1"})
        producer.produce_batch("orders", [{"key": "kafka"}])
    with partitioners.SerializingProducer(settings) as producer:
        producer.produce("orders", "kafka")
    asyncio.run(send())
"""
BY_HAND = """
producer = partitioners.Producer(settings)
with trace.get_tracer("test").start_as_current_span("request") as span, producer:
    print(f"{span.get_span_context().trace_id:032x}")
    ConfluentKafkaInstrumentor.instrument_producer(producer).produce("orders", key="kafka")
"""


@pytest.mark.parametrize(
    ("script", "sent"),
    [(INSTRUMENT + IMPORT + SEND, 5), (IMPORT + INSTRUMENT + SEND, 5), (IMPORT + BY_HAND, 1)],
    ids=["instrumented before the import", "after the import", "by hand"],
)
def test_each_record_carries_the_trace(cluster, script, sent):
    line = [sys.executable, "-c", SET_UP + script, cluster.bootstrap_servers]
    trace_id = subprocess.check_output(line).strip()
    records = read_all(cluster.bootstrap_servers, "orders")
    assert [record.partition() for record in records] == [java_placement(12)[b"kafka"]] * sent
    for record in records:
        [context] = [value for name, value in record.headers() if name == "traceparent"]
        assert trace_id in context
