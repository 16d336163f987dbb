"""A service with something to show on each panel of monitoring/dashboard.json.

python examples/monitored_service.py localhost:9092 demo
prometheus --config.file=monitoring/prometheus.yml --web.listen-address=127.0.0.1:9090

It creates the topics `demo` and `demo.parked`. One key is heavy, one gets parked, and one gets stuck.
"""

import argparse
import contextlib
import random
import threading
import time

import prometheus_client
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import AdminClient, NewTopic

import partitioners
from partitioners.consumer import OrderedConsumer, RetryAfter

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("bootstrap")
parser.add_argument("topic")
parser.add_argument("--port", type=int, default=9464)
parser.add_argument("--opentelemetry", action="store_true", help="export through OpenTelemetry's SDK")
arguments = parser.parse_args()
cluster, topic = {"bootstrap.servers": arguments.bootstrap}, arguments.topic
started, is_over = time.monotonic(), threading.Event()


def export() -> None:
    """These keys are made up. Leave `keys` out where they are personal data."""
    if arguments.opentelemetry:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.sdk.metrics import MeterProvider

        partitioners.metrics.opentelemetry(keys=20, meter_provider=MeterProvider([PrometheusMetricReader()]))
    else:
        partitioners.metrics.prometheus(keys=20)
    server, _ = prometheus_client.start_http_server(arguments.port, addr="127.0.0.1")
    print(f"http://127.0.0.1:{server.server_port}/metrics", flush=True)


def create_topics() -> None:
    admin = AdminClient(cluster)
    wanted = [NewTopic(topic, 6), NewTopic(f"{topic}.parked", 1, config={"retention.ms": "-1"})]
    for created in admin.create_topics(wanted).values():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise


def send() -> None:
    placing = {"partitioner": "region", "partitioner.regions": "EU=0-2; US=3-4; *"}
    with partitioners.Producer(cluster | placing) as producer:
        for key in ("EU:frozen", "US:throttled"):
            producer.produce(topic, key=key, value="paid")
        while not is_over.wait(0.1):
            for _ in range(40):
                usual = f"{random.choice(['EU', 'US', 'JP'])}:{random.randrange(10_000)}"
                with contextlib.suppress(BufferError):  # no broker answers
                    producer.produce(topic, key="EU:acme" if random.random() < 0.3 else usual, value="paid")
            producer.poll(0)


def handle(message: Message) -> None:
    if message.key() == b"EU:frozen":
        raise RuntimeError("the account is frozen")
    if message.key() == b"US:throttled" and time.monotonic() < started + 120:
        raise RetryAfter(1)


export()
create_topics()
sender = threading.Thread(target=send)
sender.start()
try:
    config = cluster | {"group.id": f"{topic}-billing"}
    OrderedConsumer(config, [topic], handle, retries=1, park=f"{topic}.parked").run()
finally:
    is_over.set()
    sender.join()
