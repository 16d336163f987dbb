import asyncio
import json

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.error import ValueSerializationError
from confluent_kafka.schema_registry import AsyncSchemaRegistryClient
from confluent_kafka.schema_registry.avro import AsyncAvroSerializer

from partitioners import ConfigError
from partitioners.adapters import AIOProducer, AsyncSerializingProducer
from tests.support.clients import read_all
from tests.support.registry import AVRO_KEY, MOCK, avro, serialized

BY_ID = {"partitioner.read": "objects", "partitioner.route.by": "key:id"}


@pytest.fixture
def settings(cluster):
    return {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "log_level": 0}


async def slow_at_first(number, _context=None):
    for _ in range(50 - number):
        await asyncio.sleep(0)
    return str(number)


def test_a_slow_serializer_is_not_overtaken_and_a_flush_waits_for_it(cluster, settings):
    async def main():
        async with await AsyncSerializingProducer(settings | {"value.serializer": slow_at_first}) as ours:
            calls = [asyncio.create_task(ours.produce("orders", "ours", number)) for number in range(20)]
            await asyncio.sleep(0)
            assert await ours.flush() == 0
            assert all(call.result().done() for call in calls)
        async with AIOProducer(settings) as naive:

            async def send(number):
                await naive.produce("orders", await slow_at_first(number), "naive")

            await asyncio.gather(*map(send, range(20)))

    asyncio.run(main())
    records = read_all(cluster.bootstrap_servers, "orders")
    assert [int(r.value()) for r in records if r.key() == b"ours"] == list(range(20))
    assert [int(r.value()) for r in records if r.key() == b"naive"] == list(range(20))[::-1]


@pytest.mark.parametrize("how", ["key.serializer", "key.serializer.builder"])
def test_avro_keys_are_placed_as_objects(settings, how):
    keys = [{"region": "BJ", "id": number} for number in range(12)]

    async def main():
        if how == "key.serializer":
            given = await AsyncAvroSerializer(
                AsyncSchemaRegistryClient.new_client(MOCK), json.dumps(AVRO_KEY)
            )
        else:
            builder = confluent_kafka.schema_registry.avro.AsyncAvroSerializerBuilder()
            given = builder.set_schema_registry_config(MOCK).set_schema(json.dumps(AVRO_KEY))
        async with await AsyncSerializingProducer(settings | BY_ID | {how: given}) as producer:
            return await asyncio.gather(*[await producer.produce("orders", key) for key in keys])

    assert [(message.key(), message.partition()) for message in asyncio.run(main())] == [
        (serialized(avro(AVRO_KEY), key), confluent_kafka.murmur2(b"%d" % key["id"], 12)) for key in keys
    ]


def test_a_refused_record_does_not_hold_up_the_next(settings):
    async def main():
        serializers = {"key.serializer": avro(), "value.serializer": slow_at_first}
        async with AsyncSerializingProducer(
            settings | serializers | {"partitioner.pins": "acme=3"}
        ) as producer:
            with pytest.raises(ValueSerializationError):
                await producer.produce("orders", None, "not a number")
            with pytest.raises(ConfigError, match="read=objects"):
                await producer.produce("orders", "acme", 1)
            assert (await (await producer.produce("orders", None, 2))).value() == b"2"

    asyncio.run(main())


def test_a_serializer_that_hangs_cannot_outlast_a_bounded_close_and_a_built_one_is_closed(settings):
    class Hanging:
        closed = 0

        def build(self, config, is_key):
            return self, {name: value for name, value in config.items() if name != "hanging.setting"}

        async def __call__(self, value, context):
            await asyncio.Event().wait()

        async def aclose(self):
            self.closed += 1

    async def main():
        hanging = Hanging()
        producer = AsyncSerializingProducer(
            settings | {"value.serializer.builder": hanging, "hanging.setting": 1}
        )
        with pytest.raises(RuntimeError, match="await AsyncSerializingProducer"):
            await producer.produce("orders")
        await producer
        calls = [asyncio.create_task(producer.produce("orders", "k", n)) for n in range(2)]
        await asyncio.sleep(0)
        assert await producer.close(0) == 2
        await producer.close()
        assert hanging.closed == 1
        for call in calls:
            with pytest.raises(KafkaException) as failure:
                await (await call)
            assert failure.value.args[0].code() == KafkaError._PURGE_QUEUE

    asyncio.run(main())
