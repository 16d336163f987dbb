"""From construction to the first record, on ten topics and with an `oauth_cb`, beside the stock consumer."""

import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from partitioners import Producer
from partitioners.consumer import OrderedConsumer, SqlStore

STOCK = "the stock consumer"


def config(nodes):
    return nodes.oauth | {"group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"}


def stock(nodes, topics):
    started = time.perf_counter()
    with closing(Consumer(config(nodes))) as consumer:
        consumer.subscribe(topics)
        assert consumer.poll(60).error() is None
        return time.perf_counter() - started


def ordered(nodes, topics, **options):
    def handler(*_):
        times.append(time.perf_counter())
        consumer.stop()

    started, times = time.perf_counter(), []
    consumer = OrderedConsumer(config(nodes), topics, handler, **options)
    consumer.run()
    return times[0] - started


@pytest.mark.slow
def test_first_record(race, shared_nodes, tmp_path):
    topics = [shared_nodes.create_topic(1) for _ in range(10)]
    with Producer({"bootstrap.servers": shared_nodes.bootstrap, "partitioner": "java"}) as producer:
        for topic in topics:
            producer.produce(topic, key="k")
    name, store = "`OrderedConsumer`, first record of ten topics, `oauth_cb`", f"sqlite:///{tmp_path}/db"
    ours = {
        name: lambda: ordered(shared_nodes, topics),
        f"{name} and a store": lambda: ordered(shared_nodes, topics, store=SqlStore(store)),
    }
    race.run({**ours, STOCK: lambda: stock(shared_nodes, topics)}, items=1, rounds=3, self_timed=True)
    for contender in ours:
        # The stock client takes a little over 1 s, so this is about 2 s more.
        race.compare(contender, STOCK, 0.4)
