"""Each Python client sending keys through our strategies. All return the acknowledged partitions."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import partitioners
from partitioners.adapters import AIOProducer, for_aiokafka, for_kafka_python
from tests.support.clients import deliver

KAFKA_PYTHON_2 = Path(sys.prefix, "kafka-python-2")  # installed by the Makefile


def producer(bootstrap, topic, keys, settings):
    with partitioners.Producer({"bootstrap.servers": bootstrap, **settings}) as ours:
        return deliver(ours, topic, keys, value=b"value")


def aio_producer(bootstrap, topic, keys, settings):
    async def send():
        async with AIOProducer({"bootstrap.servers": bootstrap, **settings}) as ours:
            return [
                (await sent).partition()
                for sent in [await ours.produce(topic, b"value", key) for key in keys]
            ]

    return asyncio.run(send())


def aiokafka(bootstrap, topic, keys, settings):
    from aiokafka import AIOKafkaProducer

    async def send():
        options = {"partitioner": for_aiokafka(settings), "enable_idempotence": True}
        async with AIOKafkaProducer(bootstrap_servers=bootstrap, **options) as client:
            return [
                (await sent).partition for sent in [await client.send(topic, b"value", key) for key in keys]
            ]

    return asyncio.run(send())


def kafka_python(bootstrap, topic, keys, settings, size=5):
    from kafka import KafkaProducer

    # One request at a time, since a partition that is still starting may refuse only the first.
    options = {"enable_idempotence": True, "max_in_flight_requests_per_connection": 1}
    client = KafkaProducer(bootstrap_servers=bootstrap, partitioner=for_kafka_python(settings), **options)
    try:
        return [sent.get(60).partition for sent in [client.send(topic, bytes(size), key) for key in keys]]
    finally:
        client.close()


def kafka_python_2(bootstrap, topic, keys, settings):
    job = json.dumps([bootstrap, topic, [None if key is None else key.hex() for key in keys], settings])
    environment = os.environ | {"PYTHONPATH": f"{KAFKA_PYTHON_2}:{Path(__file__).parents[2]}"}
    return json.loads(
        subprocess.check_output([sys.executable, "-m", __name__], input=job, env=environment, text=True)
    )


ALL = [producer, aio_producer, aiokafka, kafka_python, kafka_python_2]

if __name__ == "__main__":
    import kafka

    assert kafka.__version__.startswith("2."), kafka.__version__
    bootstrap, topic, keys, settings = json.load(sys.stdin)
    print(
        kafka_python(
            bootstrap, topic, [None if key is None else bytes.fromhex(key) for key in keys], settings
        )
    )
