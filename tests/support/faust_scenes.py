"""What tests/adapters/test_faust.py does with the real Faust. No app here starts its web server."""

import asyncio
import contextlib
import tempfile

import faust

from partitioners.adapters import for_aiokafka
from partitioners.adapters.faust import App
from tests.support import scenes


@contextlib.asynccontextmanager
async def app_of(kind, name, bootstrap, **options):
    with tempfile.TemporaryDirectory() as directory:
        options |= {"web_enabled": False, "web_bind": "127.0.0.1", "web_host": "127.0.0.1"}
        app = kind(name, broker=f"kafka://{bootstrap}", datadir=directory, **options)
        app.finalize()
        try:
            yield app
        finally:
            await app.stop()


async def retry(bootstrap, is_ours, topic, is_threaded):
    lost = scenes.lose_first_acknowledgement(topic)
    options = {"producer_linger": 0.5, "producer_threaded": is_threaded, "producer_only": True}
    async with app_of(App if is_ours else faust.App, topic, bootstrap, **options) as app:
        await app.start()
        channel, reports = app.topic(topic, value_serializer="raw"), asyncio.Queue()
        loop = asyncio.get_running_loop()
        for value in (b"created", b"paid"):
            channel.send_soon(
                key=b"k", value=value, callback=lambda _: loop.call_soon_threadsafe(reports.put_nowait, None)
            )
        await reports.get()
        await reports.get()
    assert lost


async def fail(bootstrap, topic):
    """The topic takes batches of up to 1,000 bytes. Returns the type of each record's outcome."""
    async with app_of(App, topic, bootstrap, producer_only=True) as app:
        await app.start()
        channel, outcomes = app.topic(topic, value_serializer="raw"), []
        for value in (b"created", bytes(2_000), b"paid"):
            outcomes += await asyncio.gather(
                await channel.send(key=b"k", value=value), return_exceptions=True
            )
    return [type(outcome).__name__ for outcome in outcomes]


async def count(bootstrap, name, source, output, guarantee, keys):
    """Counts each key in two tables and forwards it twice. Returns what Faust's look-ups answer."""
    options = {"partitioner": "consistent_random", "processing_guarantee": guarantee, "topic_partitions": 4}
    async with app_of(App, name, bootstrap, stream_recovery_delay=0, **options) as app:
        app.in_worker = True  # as `faust worker` has it; transactions depend on that
        follows = app.Table("follows", key_type=bytes, default=int)
        asks = app.Table("asks", key_type=bytes, default=int, use_partitioner=True)
        inward, outward = (app.topic(topic, value_serializer="raw") for topic in (source, output))
        done = asyncio.Queue()

        @app.agent(inward)
        async def handle(stream):
            async for key, _ in stream.items():
                follows[key] += 1
                asks[key] += 1
                await outward.send(key=key, value=key)
                done.put_nowait(key)

        @app.agent(outward)
        async def regroup(stream):
            by_value = app.topic(f"{name}-regrouped", value_serializer="raw", internal=True)
            async for _ in stream.group_by(lambda value: value, name="value", topic=by_value):
                done.put_nowait(None)

        await app.start()
        assert app.in_transaction == (guarantee == "exactly_once")
        for _ in range(2 * len(keys)):
            await done.get()
        await app.producer.flush()
        await app.consumer.commit()
        changelog = follows.changelog_topic
        for key in keys:
            assert app.router.key_store("follows", key.encode()) == app.conf.canonical_url
        return [
            app.producer.key_partition(
                changelog.get_topic_name(), changelog.prepare_key(key.encode(), None)[0]
            ).partition
            for key in keys
        ]


async def refuse():
    found = []
    for options in (
        {"producer_acks": 1},
        {"partitioner": "round_robin"},
        {"partitioner": {"partitioner": "java", "partitioner.topics": {"orders": "sarama"}}},
        {"partitioner": {"partitioner": "java", "partitioner.route.by": "header:tenant"}},
        {"partitioner": "java", "producer_partitioner": for_aiokafka("sarama")},
        {"partitioner": "managed"},
        {"producer_acks": 1, "enable_idempotence": False},
    ):
        try:
            assert App("billing", broker="kafka://127.0.0.1:1", web_enabled=False, **options).producer
            found.append(None)
        except Exception as error:
            found.append(f"{type(error).__name__}: {error}")
    return found


if __name__ == "__main__":
    scenes.serve(globals())
