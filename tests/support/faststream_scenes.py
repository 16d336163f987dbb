"""What tests/adapters/test_faststream.py does with the real FastStream."""

import asyncio

from faststream import kafka
from faststream.kafka import KafkaPublishMessage as Keyed

from partitioners.adapters import for_aiokafka
from partitioners.adapters.faststream import KafkaBroker
from tests.support import scenes


async def publish_in_every_way(bootstrap, is_ours, topic, source, hex_keys):
    """Each key is sent once in each way, which its value names."""
    keys = [bytes.fromhex(key) for key in hex_keys]
    if is_ours:
        broker = KafkaBroker(bootstrap, partitioner="consistent_random")
    else:
        broker = kafka.KafkaBroker(bootstrap, partitioner=for_aiokafka("consistent_random"))
    router, handled = kafka.KafkaRouter(), asyncio.Event()
    publisher = router.publisher(topic, batch=True)

    @publisher
    @router.subscriber(source, auto_offset_reset="earliest")
    async def handle(body):
        handled.set()
        return [Keyed("returned", key=key) for key in keys]

    broker.include_router(router)
    await broker.start()
    for key in keys:
        await broker.publish("single", topic, key=key, no_confirm=True)
    await broker.publish_batch(*(Keyed("batch", key=key) for key in keys), topic=topic)
    await (await publisher.publish(*(Keyed("publisher", key=key) for key in keys), no_confirm=True))
    for key in keys:
        await publisher.publish("shared key", key=key)
    await broker.publish("go", source)
    await handled.wait()
    await broker.stop()


async def retry(bootstrap, is_ours, topic):
    lost = scenes.lose_first_acknowledgement(topic)
    async with (KafkaBroker if is_ours else kafka.KafkaBroker)(bootstrap) as broker:
        await broker.publish_batch(Keyed("created", key=b"k"), Keyed("paid", key=b"k"), topic=topic)
    assert lost


async def route(bootstrap, by_header, by_value, plain):
    regions = {"partitioner": "region", "partitioner.regions": "BJ=3; SH=7; *"}
    topics = {
        by_header: regions | {"partitioner.region.from": "header:city"},
        by_value: regions | {"partitioner.region.from": "json:city"},
    }
    settings = {"partitioner": "java", "partitioner.sticky.bytes": 1, "partitioner.topics": topics}
    broker = KafkaBroker(bootstrap, partitioner=settings, key_serializer=lambda key: key and key.encode())
    async with broker:
        await broker.publish("one", by_header, key="k", headers={"city": "SH"})
        await broker.publish_batch(Keyed("two", key="k"), topic=by_header, headers={"city": "BJ"})
        await broker.publish_batch(*(Keyed({"city": c}, key="k") for c in ("BJ", "SH")), topic=by_value)
        first = await broker.publish_batch(Keyed("a", key="TT0124"), Keyed("b", key="kafka"), topic=plain)
        await broker.publish_batch(Keyed("explicit", key="TT0124"), topic=plain, partition=0)
        await broker.publish_batch(*["keyless"] * 20, topic=plain)
    return first.partition


async def fail(bootstrap, topic):
    """The topic takes batches of up to 1,000 bytes. Returns what each call raised."""

    async def outcome(*values):
        try:
            await broker.publish_batch(*map(keyed, values, [b"TT0124", b"kafka", b"kafka"]), topic=topic)
        except Exception as error:
            return type(error).__name__

    def keyed(value, key):
        return Keyed(value, key=key)

    async with KafkaBroker(bootstrap) as broker:
        return [
            await outcome("unsent", "unsent", bytes(20_000)),
            await outcome("first", "first"),
            await outcome("second", bytes(2_000)),
            await outcome("third", "third"),
        ]


async def refuse():
    found = []
    for options in (
        {"acks": 1},
        {"partitioner": "managed"},
        {"partitioner": {"partitioner": "java", "partitioner.read": "objects"}},
        {"partitioner": "jvaa"},
        {"partitioner": for_aiokafka("java")},
        {"acks": 1, "enable_idempotence": False},
    ):
        try:
            KafkaBroker("127.0.0.1:1", **options)
            found.append(None)
        except Exception as error:
            found.append(f"{type(error).__name__}: {error}")
    return found


async def send_past_us(bootstrap, topic):
    """As a FastStream would that kept its producer somewhere else. Returns what each call raised."""
    broker, found = KafkaBroker(bootstrap, partitioner="consistent_random"), []
    broker.config.broker_config.producer = kafka.KafkaBroker().config.broker_config.producer
    async with broker:
        for call in (broker.publish("a", topic, key=b"k"), broker.publish_batch("b", topic=topic)):
            found += await asyncio.gather(call, return_exceptions=True)
    return [repr(outcome) for outcome in found]


async def publish_through_fastapi(bootstrap, is_ours, topic, keys):
    from fastapi import FastAPI
    from faststream.kafka import fastapi as stock

    from partitioners.adapters.faststream_fastapi import KafkaRouter

    if is_ours:
        router = KafkaRouter(bootstrap, partitioner="consistent_random")
    else:
        router = stock.KafkaRouter(bootstrap, partitioner=for_aiokafka("consistent_random"))
    app, publisher = FastAPI(), router.publisher(topic, batch=True)
    app.include_router(router)
    lost = scenes.lose_first_acknowledgement(topic)
    async with app.router.lifespan_context(app):
        await publisher.publish(*(Keyed("paid", key=key.encode()) for key in keys))
    assert lost


async def use_the_test_broker():
    broker, seen = KafkaBroker("127.0.0.1:1"), []

    @broker.subscriber("orders")
    async def handle(body: str):
        seen.append(body)

    async with kafka.TestKafkaBroker(broker):
        await broker.publish_batch("created", "paid", topic="orders")
    return seen


if __name__ == "__main__":
    scenes.serve(globals())
