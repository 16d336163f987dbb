"""Exactly once from Kafka to Kafka with a 5 ms handler, from the first record to the last commit."""

import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from benchmarks.test_consumer import config, filled
from partitioners import Producer
from partitioners.consumer import KafkaStore, OrderedConsumer

RECORDS, SERIAL_RECORDS, SERIAL_BATCH = 6000, 100, 20


def copy(output, message, producer):
    time.sleep(0.005)
    producer.produce(output, message.value(), message.key())


def serial_loop(broker, topic, output):
    """It too commits about every 0.1 s."""
    reading = config(broker) | {"enable.auto.commit": False}
    writing = {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "retry.backoff.ms": 10}
    with (
        Producer(writing | {"transactional.id": reading["group.id"]}) as producer,
        closing(Consumer(reading)) as consumer,
    ):
        producer.init_transactions(30)
        producer.prepare(output)
        consumer.subscribe([topic])
        consumer.poll(30)
        started = time.perf_counter()
        for _ in range(SERIAL_RECORDS // SERIAL_BATCH):
            with producer.transaction():
                reached = {}
                for message in consumer.consume(SERIAL_BATCH, 30):
                    copy(output, message, producer)
                    reached[message.partition()] = message.offset() + 1
                offsets = [TopicPartition(topic, *place) for place in reached.items()]
                producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        return time.perf_counter() - started


def in_parallel(broker, topic, output):
    times = {}

    def handler(message, producer):
        times.setdefault("started", time.perf_counter())
        copy(output, message, producer)

    settings = config(broker) | {"on_commit": lambda *_: times.update(committed=time.perf_counter())}
    store = KafkaStore({"partitioner": "java"})
    OrderedConsumer(settings, [topic], handler, workers=32, store=store).run(until_end=True)
    return times["committed"] - times["started"]


@pytest.mark.slow
def test_rate(race, broker):
    topics = filled(broker, RECORDS), broker.create_topic(4)
    names = "`KafkaStore`, 32 workers, a 5 ms handler", "a serial loop of transactions"
    runs = lambda: in_parallel(broker, *topics), (lambda: serial_loop(broker, *topics), SERIAL_RECORDS)
    race.run(dict(zip(names, runs, strict=True)), items=RECORDS, rounds=3, self_timed=True)
    race.compare(*names, 20)
