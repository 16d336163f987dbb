import asyncio
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict

import pytest
from confluent_kafka import KafkaException, TopicPartition

from partitioners import ConfigError, MetadataError, Producer
from partitioners.consumer import OrderedConsumer, RecordsExpired
from tests.support.broker import wait_until
from tests.support.clients import read_all


def number(message):
    return int(message.value())


def fails_on(bad, seen=None):
    def handler(given):
        numbers = list(map(number, given)) if isinstance(given, list) else [number(given)]
        if seen is not None:
            seen.append(numbers)
        if bad in numbers:
            raise LookupError("no such order")

    return handler


def test_producer_code_does_not_import_it():
    script = "import sys, partitioners.adapters; sys.exit('partitioners.consumer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"group.id": None}, {}, "group.id"),
        ({"enable.auto.commit": " True"}, {}, "enable.auto.commit"),
        ({"isolation.level": "read_uncommitted"}, {}, "read_committed"),
        ({"auto.offset.reset": "first"}, {}, "earliest, latest or error"),
        ({}, {"workers": 0}, "workers"),
        ({}, {"order": "total"}, "unless it is 'partition'"),
        ({}, {"delivery": "exactly_once"}, "at_least_once or at_most_once"),
        ({}, {"delivery": "at_most_once", "retries": 1}, "no retries"),
        ({}, {"dedupe": "header:id"}, "needs a store"),
        ({}, {"backoff": float("nan")}, "seconds"),
    ],
)
def test_what_would_break_the_promise_is_refused(config, options, message):
    with pytest.raises(ConfigError, match=message):
        OrderedConsumer({"group.id": "g"} | config, ["orders"], print, **options)


@pytest.mark.parametrize(
    ("options", "lane"),
    [
        ({}, lambda m: (m.partition(), m.key())),
        ({"order": "partition"}, lambda m: m.partition()),
        ({"order": "prefix"}, lambda m: (m.partition(), m.key() and m.key()[:1])),
        ({"batch_size": 7}, lambda m: (m.partition(), m.key())),
        ({"delivery": "at_most_once"}, lambda m: (m.partition(), m.key())),
    ],
    ids=["key", "partition", "field", "batches", "at most once"],
)
@pytest.mark.parametrize("is_async", [False, True])
def test_each_lane_runs_alone_and_in_order_beside_the_others(new_topic, options, lane, is_async):
    topic, running, seen, most = new_topic(3), set(), defaultdict(list), []
    topic.send([None if n % 10 == 0 else f"{n % 4}:{n % 20}" for n in range(400)])

    def steps(given):
        messages = given if "batch_size" in options else [given]
        lanes = set(map(lane, messages))
        assert not lanes & running
        assert len({m.partition() for m in messages}) == 1 and len(messages) <= 7  # noqa: PT018
        running.update(lanes)
        most.append(len(running) - len(lanes))
        yield 0.002
        for message in messages:
            seen[lane(message)].append(number(message))
        running.difference_update(lanes)

    async def in_async(given):
        for pause in steps(given):
            await asyncio.sleep(pause)

    consumer = topic.consumer(
        in_async if is_async else lambda given: list(map(time.sleep, steps(given))), retries=0, **options
    )
    consumer.run(until_end=True)
    assert all(numbers == sorted(numbers) for numbers in seen.values())
    assert (sum(map(len, seen.values())), sum(topic.committed())) == (400, 400)
    assert max(most) > 0


def test_a_slow_key_delays_no_other_and_a_successor_repeats_only_what_is_unfinished(new_topic):
    topic, release = new_topic(), threading.Event()
    topic.send(["slow" if n in (5, 900) else f"key-{n % 50}" for n in range(30_000)])
    consumer = topic.start(lambda message: message.key() == b"slow" and release.wait(), drain_timeout=0.1)
    wait_until(lambda: (consumer.stats()["handled"], consumer.stats()["lag"]) == (29_998, 2))
    assert {"in_flight": 1, "buffered": 2}.items() <= consumer.stats().items()
    consumer.finish()
    release.set()
    assert topic.committed() == [5]
    assert topic.drain() == [5, 900]


def test_it_stops_running_ahead_when_the_metadata_is_full(new_topic):
    topic, release, errors = new_topic(), threading.Event(), []
    topic.send(["slow" if n % 7 == 0 else f"key-{n % 50}" for n in range(35_000)])
    options = {"drain_timeout": 0.1, "max_buffered_records": 100_000, "on_error": lambda *e: errors.append(e)}
    consumer = topic.start(lambda message: message.key() == b"slow" and release.wait(), **options)
    wait_until(
        lambda: (
            consumer.stats()["handled"] + consumer.stats()["buffered"] == 35_000
            and consumer.stats()["handled"] > 20_000
        )
    )
    consumer.finish()
    release.set()
    assert (errors, consumer.stats()["handled"] < 21_000) == ([], True)
    assert len(topic.drain()) == 35_000 - consumer.stats()["handled"]


@pytest.mark.parametrize("limit", [{"max_buffered_records": 40}, {"max_buffered_bytes": 200}])
def test_a_stuck_partition_is_paused_and_the_consumer_stays_in_its_group(new_topic, limit):
    topic, release, seen, events = new_topic(2), threading.Event(), [], []
    topic.send(["k"] * 500, 1000, partition=0)

    def handler(message):
        release.wait() if message.partition() == 0 else None
        seen.append(number(message))

    hooks = {
        "on_assign": lambda _, given: events.append(len(given)),
        "on_revoke": lambda _, given: events.append(-len(given)),
    }
    consumer = topic.start(handler, {"max.poll.interval.ms": 2000}, **limit, **hooks)
    wait_until(lambda: consumer.stats()["in_flight"])
    topic.send(["k"] * 100, 2000, partition=1)
    wait_until(lambda: len(seen) == 100)
    time.sleep(2.5)
    assert (events, consumer.stats()["buffered"] <= 40, consumer.stats()["lag"]) == ([2], True, 500)
    release.set()
    wait_until(lambda: len(seen) == 600)
    consumer.finish()
    assert (seen, events) == ([*range(2000, 2100), *range(1000, 1500)], [2, -2])


def test_markers_and_aborted_records_do_not_stall_the_commit(new_topic):
    topic = new_topic()
    with Producer({**topic.servers, "partitioner": "java", "transactional.id": topic.name}) as producer:
        producer.init_transactions()
        for value, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
            producer.begin_transaction()
            producer.produce(topic.name, str(value), "k")
            producer.flush()
            end()
        seen = []
        topic.start(lambda message: seen.append(number(message)))
        wait_until(lambda: topic.committed() == [8])
    assert seen == [0, 2]


def test_under_latest_the_start_is_committed_at_once(new_topic):
    topic, latest = new_topic(), {"auto.offset.reset": "latest"}
    topic.send("ab")
    assigned = []
    consumer = topic.start(
        print, latest, commit_interval=1000, on_assign=lambda *_: assigned.append(topic.committed())
    )
    assert wait_until(lambda: assigned) == [[2]]
    consumer.finish()
    topic.send("c", 2)
    assert topic.drain(latest) == [2]


@pytest.mark.parametrize("deleted", [7, 10])
def test_records_that_expired_unread_are_reported(new_topic, broker, deleted):
    topic, errors = new_topic(), []
    topic.send("ab")
    topic.drain()
    topic.send("abcdefgh", 2)
    for done in broker.admin.delete_records([TopicPartition(topic.name, 0, deleted)]).values():
        done.result()
    assert sorted(
        topic.drain({"auto.offset.reset": "latest"}, on_error=lambda e, _: errors.append(e))
    ) == list(range(deleted, 10))
    assert [(type(error), error.offsets) for error in errors] == [(RecordsExpired, range(2, deleted))]


def test_a_recreated_topic_is_read_from_its_start(new_topic, broker):
    topic, seen = new_topic(), []
    topic.send("k" * 10)
    topic.start(lambda message: seen.append(number(message)))
    wait_until(lambda: len(seen) == 10)
    broker.delete_topic(topic.name)
    broker.create_topic(1, topic.name)
    topic.send("kk", 10)
    wait_until(lambda: seen == list(range(12)))


def test_at_most_once_commits_before_it_handles(new_topic):
    topic, committed = new_topic(), []
    topic.send("kkk")
    topic.consumer(lambda _: committed.extend(topic.committed()), delivery="at_most_once").run(until_end=True)
    assert committed == [1, 2, 3]


def test_a_failing_record_is_retried_in_place_and_holds_back_only_its_key(new_topic):
    topic, seen, errors = new_topic(), [], []
    topic.send("aab")

    def handler(message):
        if number(message) == 0 and (len(errors) < 2 or not seen):
            raise LookupError
        seen.append(number(message))

    consumer = topic.consumer(
        handler, workers=1, backoff=0.01, on_error=lambda _, message: errors.append(number(message))
    )
    consumer.run(until_end=True)
    assert (seen, errors, consumer.stats()["retried"]) == ([2, 0, 1], [0, 0], 2)


def test_with_no_dead_letter_topic_run_raises_and_the_record_stays(new_topic):
    topic, seen = new_topic(), []
    topic.send("aaab")
    with pytest.raises(LookupError, match="offset 1 of"):
        topic.consumer(fails_on(1, seen), retries=2, backoff=0.01).run()
    assert Counter(n for [n] in seen) == {0: 1, 1: 3, 3: 1}
    assert topic.drain() == [1, 2]


@pytest.mark.parametrize("options", [{}, {"batch_size": 10}])
def test_a_dead_letter_has_the_record_its_origin_and_the_error(new_topic, broker, options):
    topic, dead = new_topic(), broker.create_topic(1)
    topic.send("aaab", headers={"own": "1"})
    consumer = topic.consumer(fails_on(1), retries=1, backoff=0.01, dead_letter=dead, **options)
    consumer.run(until_end=True)
    [letter] = read_all(broker.bootstrap, dead)
    assert (letter.key(), letter.value(), topic.committed()) == (b"a", b"1", [4])
    expected = {
        "own": b"1",
        "partitioners.origin.offset": b"1",
        "partitioners.error": b"LookupError: no such order",
    }
    assert expected.items() <= dict(letter.headers()).items()
    assert {"handled": 3, "dead": 1}.items() <= consumer.stats().items()


def test_a_dead_letter_that_the_broker_refuses_is_not_done(new_topic, broker):
    topic, dead = new_topic(), broker.create_topic(1, config={"max.message.bytes": "80"})
    topic.send("aaa")
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        topic.consumer(fails_on(1), retries=0, dead_letter=dead).run(until_end=True)
    assert topic.drain() == [1, 2]


def test_a_record_without_its_order_field_fails(new_topic):
    topic = new_topic()
    topic.send("a")
    with pytest.raises(ValueError, match="lacks the field header:tenant"):
        topic.drain(order="header:tenant", retries=0)


def test_until_end_on_a_missing_topic(broker):
    with pytest.raises(MetadataError, match="missing"):
        OrderedConsumer({"bootstrap.servers": broker.bootstrap, "group.id": "g"}, ["no-such"], print).run(
            until_end=True
        )


def test_async_handlers_can_run_on_the_applications_loop(new_topic):
    topic, loops = new_topic(), []
    topic.send("a")

    async def handler(message):
        loops.append(asyncio.get_running_loop())

    async def main():
        await asyncio.to_thread(topic.consumer(handler, loop=asyncio.get_running_loop()).run, until_end=True)
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(main())
    wait_until(lambda: not [t for t in threading.enumerate() if t.name.startswith("partitioners-worker")])


def test_a_pattern_cannot_take_in_its_own_dead_letters():
    with pytest.raises(ConfigError, match="own dead_letter"):
        OrderedConsumer({"group.id": "g"}, ["^orders.*"], print, dead_letter="orders.dead").run()


def test_a_failed_login_reaches_on_error(new_topic, broker):
    errors = []
    new_topic().start(
        print, broker.sasl | {"sasl.password": "wrong"}, on_error=lambda e, _: errors.append(str(e))
    )
    wait_until(lambda: any("_AUTHENTICATION" in error for error in errors))


def test_an_async_handler_can_exit(new_topic):
    async def handler(message):
        sys.exit(3)

    topic = new_topic()
    topic.send("a")
    with pytest.raises(SystemExit):
        topic.consumer(handler).run()
    assert topic.drain() == [0]


def test_a_stop_during_a_cooperative_rebalance_repeats_nothing(new_topic, broker):
    topic, seen = new_topic(4), []
    slow = {"partition.assignment.strategy": "cooperative-sticky", "session.timeout.ms": 6000}
    topic.send(map(str, range(2000)))

    def start(heartbeat_ms):
        def handler(message):
            time.sleep(0.005)
            seen.append(number(message))

        return topic.start(
            handler, slow | {"heartbeat.interval.ms": heartbeat_ms}, workers=1, commit_interval=100
        )

    first = start(100)
    wait_until(lambda: seen)
    second = start(2000)  # slow to notice a rebalance, which so stays open while the first one stops
    wait_until(lambda: second.stats()["handled"])
    third = start(100)
    describe = broker.admin.describe_consumer_groups
    wait_until(lambda: len(describe([topic.name])[topic.name].result().members) == 3)
    for consumer in (first, second, third):
        consumer.finish()
    assert sorted(seen + topic.drain(slow)) == list(range(2000))


def test_a_callback_that_follows_a_rebalance_in_one_poll_does_not_crash(new_topic):
    topic = new_topic()
    topic.send("a")
    script = f"""
import time
from partitioners.consumer import OrderedConsumer
config = {{**{topic.config!r}, "statistics.interval.ms": 10, "stats_cb": len}}
OrderedConsumer(config, [{topic.name!r}], id, on_assign=lambda *_: time.sleep(0.1)).run(until_end=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
