import asyncio
import contextlib
import contextvars
import functools
import subprocess
import sys
import threading

import confluent_kafka.aio
import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import MetadataError
from partitioners.adapters import AIOProducer
from tests.support.clients import PRODUCE_API, read_all
from tests.support.recorded import java_placement

JAVA = java_placement(12)


def on_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures), debug=True)

    return run


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def connect(cluster, settings=None, **options):
    base = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "log_level": 0}
    return AIOProducer(base | (settings or {}), **options)


@on_a_loop
async def test_records_land_where_java_put_them_with_their_headers(cluster):
    async with connect(cluster) as producer:
        assert isinstance(producer, confluent_kafka.aio.AIOProducer)
        deliveries = [await producer.produce("orders", b"v", key, headers={"h": "1"}) for key in JAVA]
        assert [message.partition() for message in await asyncio.gather(*deliveries)] == list(JAVA.values())
        assert (
            await (await producer.produce("orders", b"v", "1234", 5, headers={"h": "1"}))
        ).partition() == 5
        assert sum(producer.partition_counts("orders").values()) == len(JAVA) + 1
        assert producer.partitioner("orders").order == "key"
        assert "orders" in (await producer.list_topics(timeout=10)).topics
    assert all(record.headers() == [("h", b"1")] for record in read_all(cluster.bootstrap_servers, "orders"))
    with pytest.raises(RuntimeError, match="closed"):
        await producer.produce("orders")


@on_a_loop
async def test_the_loop_runs_while_a_topic_is_awaited(cluster):
    cluster.fail_topic("orders", KafkaError.UNKNOWN_TOPIC_OR_PART)
    async with connect(cluster, {"partitioner.max.block.ms": 60_000}) as producer:
        waiting = asyncio.create_task(producer.produce("orders", key="1234"))
        await until(lambda: len(producer))
        await (await producer.produce("other"))
        assert (waiting.done(), len(producer), await producer.flush(0.05)) == (False, 1, 1)
        cluster.fail_topic("orders", KafkaError.NO_ERROR)
        assert await producer.flush() == 0
        assert waiting.result().result().partition() == JAVA[b"1234"]


@on_a_loop
async def test_order_is_kept_across_the_first_wait_a_full_queue_and_overlapping_flushes(cluster):
    async with connect(cluster, {"queue.buffering.max.messages": 50}, batch_size=7) as producer:
        calls = []
        for number in range(1000):
            calls.append(asyncio.create_task(producer.produce("orders", str(number), "key")))
            if number % 30 == 0:
                calls.append(asyncio.create_task(producer.flush()))
                await asyncio.sleep(0.001)
        await asyncio.gather(*calls)
    assert [int(record.value()) for record in read_all(cluster.bootstrap_servers, "orders")] == list(
        range(1000)
    )


@on_a_loop
async def test_errors(cluster):
    cluster.fail_topic("secret", KafkaError.TOPIC_AUTHORIZATION_FAILED)
    async with connect(cluster, {"linger.ms": 5000}) as producer:
        for call in (producer.prepare, producer.produce):
            with pytest.raises(MetadataError, match="forbidden"):
                await call("secret")
        with pytest.raises(TypeError, match=r"partitioners\.keys"):
            await producer.produce("orders", key=7)
        too_large, purged = (
            await producer.produce("orders", bytes(2_000_000)),
            await producer.produce("orders"),
        )
        await producer.purge()
        for delivery, cause in [(too_large, "MSG_SIZE_TOO_LARGE"), (purged, "_PURGE_QUEUE")]:
            with pytest.raises(KafkaException, match=cause):
                await delivery


@on_a_loop
async def test_callbacks_run_on_the_loop_and_the_settings_are_not_changed(cluster):
    threads, stats_seen = set(), asyncio.Event()

    async def on_stats(text):
        threads.add(threading.get_ident())
        stats_seen.set()

    settings = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "stats_cb": on_stats}
    settings["statistics.interval.ms"] = 50
    async with AIOProducer(settings) as producer:
        delivery = await producer.produce("orders", on_delivery=lambda *_: threads.add(threading.get_ident()))
        await producer.flush()
        assert delivery.done()
        await stats_seen.wait()
    assert threads == {threading.get_ident()}
    assert settings["stats_cb"] is on_stats


@on_a_loop
async def test_a_cancelled_future_does_not_stop_its_record_or_the_others(cluster):
    async with connect(cluster) as producer:
        (await producer.produce("orders", "first", "k")).cancel()
        last = await producer.produce("orders", "last", "k")
    assert last.result().offset() == 1


@on_a_loop
async def test_transactions(broker):
    topic = broker.create_topic(3)

    async def write(value, failure=None):
        async with producer.transaction():
            await (await producer.produce(topic, value, "k"))
            if failure:
                raise failure

    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topic}
    async with AIOProducer(settings) as producer:
        with pytest.raises(LookupError):
            await write("aborted", LookupError())
        await write("committed")
        await producer.begin_transaction()
        await producer.produce(topic, "by hand", "k")
        await producer.commit_transaction()
    assert [record.value() for record in read_all(broker.bootstrap, topic)] == [b"committed", b"by hand"]


@on_a_loop
async def test_a_record_that_waits_through_an_abort_does_not_join_the_next_transaction(cluster):
    cluster.fail_topic("orders", KafkaError.UNKNOWN_TOPIC_OR_PART)
    async with connect(cluster, {"transactional.id": "t"}) as producer:
        with contextlib.suppress(LookupError):
            async with producer.transaction():
                waiting = asyncio.create_task(producer.produce("orders", "aborted"))
                await until(lambda: len(producer))
                raise LookupError
        async with producer.transaction():
            cluster.fail_topic("orders", KafkaError.NO_ERROR)
            with pytest.raises(KafkaException, match="_PURGE_QUEUE"):
                await (await waiting)
    assert read_all(cluster.bootstrap_servers, "orders") == []


@on_a_loop
async def test_cancelling_a_commit_leaves_the_producer_usable(cluster):
    async def write(value, ending):
        async with producer.transaction():
            await (await producer.produce("orders", value, "k"))
            cluster.delay_replies(200)
            ending.set()

    async with connect(cluster, {"transactional.id": "t"}) as producer:
        first = asyncio.create_task(write("first", ending := asyncio.Event()))
        await ending.wait()
        first.cancel()
        await asyncio.wait([first])
        await write("second", ending)
    assert [record.value() for record in read_all(cluster.bootstrap_servers, "orders")] == [
        b"first",
        b"second",
    ]


@on_a_loop
async def test_waiting_topics_do_not_use_up_the_executor(cluster):
    cluster.fail_topic("orders", KafkaError.UNKNOWN_TOPIC_OR_PART)
    async with connect(cluster, {"partitioner.max.block.ms": 3_600_000}, max_workers=1) as producer:
        waiting = asyncio.create_task(producer.produce("orders"))
        await until(lambda: len(producer))
        assert await producer.flush(0) == 1
        waiting.cancel()


@on_a_loop
async def test_callbacks_keep_their_order_and_no_requests_context_and_finish_before_close(cluster):
    request, seen = contextvars.ContextVar("request", default=None), []

    async def delivered(error, message):
        seen.append((message.offset(), request.get()))
        await asyncio.sleep(0.05)  # so that some are still running at the close
        finished.append(error)

    finished, flushes = [], []
    async with connect(cluster) as producer:
        request.set("first")
        await producer.produce("orders", key="k", on_delivery=delivered)
        await until(lambda: seen)
        for number in range(3000):
            await producer.produce("orders", key="k", on_delivery=delivered)
            if number % 100 == 0:
                flushes.append(asyncio.create_task(producer.flush()))
                await asyncio.sleep(0)
        await asyncio.gather(*flushes)
    assert seen == [(offset, None) for offset in range(3001)]
    assert len(finished) == 3001


@on_a_loop
async def test_poll_returns_at_the_next_event(cluster):
    async with connect(cluster) as producer:
        delivery = await producer.produce("orders")
        while not delivery.done():
            assert await producer.poll(-1) > 0


def test_it_follows_its_owner_to_another_loop(cluster):
    async def build():
        return connect(cluster)

    async def send():
        return (await (await producer.produce("orders", key="1234"))).partition()

    producer = asyncio.run(build())
    assert [asyncio.run(send()), asyncio.run(send())] == [JAVA[b"1234"]] * 2
    asyncio.run(producer.close())


@on_a_loop
async def test_a_bounded_close_fails_what_is_queued_or_waiting_and_counts_it(cluster):
    producer = connect(cluster, {"queue.buffering.max.messages": 2}, max_workers=1)
    await (await producer.produce("orders", key="1234"))
    assert producer.stats()["topics"]["orders"]["partitions"][JAVA[b"1234"]]["acknowledged"] == 1
    cluster.go_down()
    deliveries = [await producer.produce("orders", key="k") for _ in range(2)]
    flush = asyncio.create_task(producer.flush())
    waiting = [asyncio.create_task(producer.produce(topic)) for topic in ("orders", "orders", "unknown")]
    await asyncio.sleep(0)
    assert await producer.close(timeout=0.05) == 5
    for delivery in deliveries + [task.result() for task in waiting]:
        assert delivery.exception().args[0].code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
    assert (await flush, await producer.close(1), await producer.close()) == (0, 0, None)


@on_a_loop
async def test_a_bounded_close_ends_one_that_has_no_limit(cluster):
    producer = connect(cluster)
    await producer.prepare("orders")
    cluster.go_down()
    delivery = await producer.produce("orders")
    await asyncio.gather(producer.close(), producer.close(0.05))
    assert delivery.exception().args[0].code() == KafkaError._PURGE_QUEUE


@on_a_loop
async def test_a_record_does_not_pass_one_that_waits_and_a_cancelled_one_leaves_the_line(cluster):
    async with connect(cluster, {"queue.buffering.max.kbytes": 1, "linger.ms": 60_000}) as producer:
        await producer.produce("orders", bytes(600), "k")
        calls = [asyncio.create_task(producer.produce("orders", bytes(n), "k")) for n in (700, 800, 1)]
        await asyncio.sleep(0)
        assert len(producer) == 4
        calls[0].cancel()
        while not calls[-1].done():
            await producer.flush(0.01)
    assert [len(record) for record in read_all(cluster.bootstrap_servers, "orders")] == [600, 800, 1]


NEVER_CLOSED = """
import asyncio, sys
from partitioners.adapters import AIOProducer

async def delivered(error, message):
    pass

async def main():
    producer = AIOProducer({"bootstrap.servers": sys.argv[1], "partitioner": "java", "linger.ms": 1000})
    for number in range(100):
        await producer.produce("orders", key="k", on_delivery=delivered if number % 2 else None)
    return producer if sys.argv[2] == "kept" else None

producer = asyncio.run(main())
"""


def run_to_exit(cluster, fate):
    line = [sys.executable, "-X", "dev", "-c", NEVER_CLOSED, cluster.bootstrap_servers, fate]
    return subprocess.check_output(line, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("fate", ["kept", "dropped"])
def test_a_loop_that_ends_with_no_close_has_its_records_delivered_quietly(cluster, fate):
    assert run_to_exit(cluster, fate) == ""
    assert len(read_all(cluster.bootstrap_servers, "orders")) == 100


def test_failures_after_the_loop_has_ended_are_logged_once(cluster):
    cluster.fail_requests(PRODUCE_API, KafkaError.INVALID_RECORD)
    assert run_to_exit(cluster, "kept").count("their event loop has ended") == 1
