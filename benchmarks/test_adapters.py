"""Each adapter beside its client's own partitioner: the call alone, and a whole send."""

import asyncio

import confluent_kafka.aio
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import DefaultPartitioner
from kafka import KafkaProducer

from benchmarks.workloads import uuid_keys
from partitioners import testing
from partitioners.adapters import AIOProducer, for_aiokafka, for_kafka_python

KEYS = uuid_keys(2000)
VALUE = bytes(100)


@pytest.fixture
def bootstrap():
    with testing.cluster({"orders": 12}, brokers=1) as servers:
        yield servers


def race_own(race, name, workload, ours, own, target=None, peer="the client's own", keys=KEYS):
    race.run({name: lambda: workload(ours), peer: lambda: workload(own)}, items=len(keys), rounds=15)
    race.compare(name, peer, target)


def test_key_hook(race):
    partitions = list(range(12))

    def calls(hook):
        for key in KEYS:
            hook(key, partitions, partitions)

    race_own(
        race, "aiokafka and kafka-python 2: the call", calls, for_aiokafka("java"), DefaultPartitioner(), 30
    )


@pytest.fixture
def kafka_python(bootstrap):
    hooks = [{"partitioner": for_kafka_python("java")}, {}]
    # It cannot read the embedded cluster's answer to its version probe.
    producers = [KafkaProducer(bootstrap_servers=bootstrap, api_version=(2, 1), **hook) for hook in hooks]
    yield producers
    for producer in producers:
        producer.close()


def test_kafka_python_hook(race, kafka_python):
    def calls(producer):
        producer.partitions_for("orders")
        hook, cluster = producer.config["partitioner"], producer._metadata
        for key in KEYS:
            hook.partition("orders", key, key, VALUE, VALUE, cluster)

    race_own(race, "kafka-python 3: the call", calls, *kafka_python, 30)


def test_kafka_python_send(race, kafka_python):
    def sends(producer):
        for key in KEYS:
            producer.send("orders", VALUE, key)
        producer.flush()

    race_own(race, "kafka-python 3: `send`, with delivery", sends, *kafka_python)


def race_on_a_loop(race, name, start, method, stop, keys=KEYS, **terms):
    async def sends(producer):
        send = getattr(producer, method)
        deliveries = [await send("orders", VALUE, key) for key in keys]
        await producer.flush()
        await asyncio.gather(*deliveries)

    with asyncio.Runner() as runner:
        producers = runner.run(start())
        race_own(race, name, lambda producer: runner.run(sends(producer)), *producers, keys=keys, **terms)
        for producer in producers:
            runner.run(getattr(producer, stop)())


def test_aiokafka_send(race, bootstrap):
    async def start():
        hooks = [{"partitioner": for_aiokafka("java")}, {}]
        return [await AIOKafkaProducer(bootstrap_servers=bootstrap, **hook).__aenter__() for hook in hooks]

    race_on_a_loop(race, "aiokafka: `send`, with delivery", start, "send", "stop")


@pytest.mark.parametrize(("records", "target"), [(2000, 1), (50_000, 2)])
def test_aio_producer(race, bootstrap, records, target):
    async def start():
        shared = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "partitioner": "murmur2_random"}
        return [kind(dict(shared)) for kind in (AIOProducer, confluent_kafka.aio.AIOProducer)]

    name, keys = f"`AIOProducer.produce`, {records:,} records with delivery", uuid_keys(records)
    race_on_a_loop(race, name, start, "produce", "close", keys, target=target, peer="stock `AIOProducer`")
