"""Consumers that copy numbered records to another topic, in the test's process or in one of their own."""

import json
import sys
import time

from partitioners import Producer
from partitioners.consumer import KafkaStore, OrderedConsumer
from tests.support.clients import read_all


def store(**settings):
    return KafkaStore({"partitioner": "java", **settings})


def copier(output, pause=0.0):
    def copy(message, producer):
        producer.produce(output, message.value(), message.key())
        time.sleep(pause)

    return copy


def fill(topic, records, keys, first=0):
    """Send more records, and return each key's numbers so far."""
    topic.send((f"k{number % keys}" for number in range(first, records)), first)
    return {f"k{key}": list(range(key, records, keys)) for key in range(keys)}


def written(broker, output):
    """What a reader of committed records sees."""
    return [(record.key().decode(), int(record.value())) for record in read_all(broker.bootstrap, output)]


def main(config, topic, output, pause, settings):
    """With no `settings` it is the naive way: a producer beside plain commits."""
    if settings is not None:
        OrderedConsumer(config, [topic], copier(output, pause), store=store(**settings)).run()
        return
    with Producer({"bootstrap.servers": config["bootstrap.servers"], "partitioner": "java"}) as producer:
        OrderedConsumer(config, [topic], lambda message: copier(output, pause)(message, producer)).run()


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
