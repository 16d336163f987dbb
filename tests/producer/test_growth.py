"""The producer's switch to new partitions, on the real broker."""

import dataclasses
import json
import logging
import threading
from collections import Counter
from contextlib import suppress

import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import Producer, create
from partitioners.cluster import topics
from tests.support.broker import wait_until
from tests.support.clients import read_all

STABLE = {"partitioner": "stable", "partitioner.base": 2}
MOVES, STAYS = (next(k for k in map(str, range(99)) if create(STABLE).partition(k, 3) == p) for p in (2, 0))
SWITCH = "partitioners.switch", b"1:2"
HEADER = [SWITCH, "a fence"]


@pytest.fixture
def grown(broker):
    """Returns a producer that has seen its topic grow from 2 to 3, while one old record lingers."""

    def build(settings=None):
        topic = broker.create_topic(2)
        often = {"topic.metadata.refresh.interval.ms": 100, "log_level": 0, "linger.ms": 20_000}
        producer = Producer({"bootstrap.servers": broker.bootstrap, **STABLE, **often, **(settings or {})})
        if "transactional.id" in (settings or {}):
            producer.init_transactions()
            producer.begin_transaction()
        producer.produce(topic, "old", MOVES)
        broker.grow_topic(topic, 3)
        wait_until(lambda: count_of(producer, topic) == 3)
        return producer, topic

    return build


def count_of(producer, topic):
    return producer.stats()["topics"][topic]["placement"]["partitions"]


def on_new_partition(broker, topic):
    return [
        (r.value(), r.headers() and ["a fence" if h[0] == "partitioners.fence" else h for h in r.headers()])
        for r in read_all(broker.bootstrap, topic)
        if r.partition() == 2
    ]


def fences(records):
    found = ((r.partition(), dict(r.headers() or ()).get("partitioners.fence")) for r in records)
    return [(partition, json.loads(value)) for partition, value in found if value]


def test_records_for_a_new_partition_wait_in_order_and_the_others_go_on(grown, broker):
    threads = []
    producer, topic = grown({"on_delivery": lambda *_: threads.append(threading.current_thread())})
    before = len(producer)
    producer.produce(topic, "1", MOVES)
    assert producer.produce_batch(topic, [{"key": MOVES, "value": "2"}]) == 1
    producer.produce(topic, "3", partition=2, headers={"own": "1"})
    assert len(producer) >= before + 3
    producer.produce(topic, "stays", STAYS)
    assert (producer.stats()["topics"][topic]["held"], threads) == (3, [])
    assert producer.flush(30) == len(producer) == 0
    assert on_new_partition(broker, topic) == [(b"1", HEADER), (b"2", None), (b"3", [("own", b"1")])]
    assert threads == [threading.current_thread()] * 5


@pytest.mark.parametrize("settings", [{}, {"delivery.report.only.error": True}])
def test_the_wait_ends_though_the_queue_never_empties(grown, settings, caplog):
    caplog.set_level(logging.INFO)
    reports = []
    producer, topic = grown(
        settings | {"linger.ms": 500, "on_delivery": lambda error, _: reports.append(error)}
    )
    producer.produce(topic, "new", MOVES)

    def has_switched():
        producer.produce(topic, "more", STAYS)
        return "new partitions waited" in caplog.text

    wait_until(has_switched)
    assert reports == []
    producer.close()
    assert bool(reports) != bool(settings)


def test_held_records_leave_with_no_call_and_wait_for_no_other_topic(connect, cluster, monkeypatch):
    real, size, reports = topics.partitions, [2], []
    monkeypatch.setattr(topics, "partitions", lambda *asked: dataclasses.replace(real(*asked), count=size[0]))
    for topic, partition, leader in [("orders", 0, 1), ("orders", 1, 1), ("orders", 2, 2)]:
        cluster.set_leader(topic, partition, leader)
    cluster.create_topic("stuck", 1)
    cluster.set_leader("stuck", 0, -1)
    producer = connect(
        STABLE | {"topic.metadata.refresh.interval.ms": 50, "on_delivery": lambda *r: reports.append(r)}
    )
    producer.produce("stuck", partition=0)
    producer.prepare("orders")
    cluster.call("broker_set_rtt", 1, 1500)
    producer.produce("orders", "0", MOVES)
    size[0] = 3
    producer._Producer__watcher._on_reply(producer._Producer__watcher._topics["orders"], topics.Reply(3))
    for number in range(1, 200):
        producer.produce("orders", str(number), MOVES)
    assert producer.stats()["topics"]["orders"]["held"] == 199
    cluster.call("broker_set_rtt", 1, 0)
    wait_until(lambda: len(read_all(cluster.bootstrap_servers, "orders")) == 200)
    records = sorted(read_all(cluster.bootstrap_servers, "orders"), key=lambda record: record.partition())
    assert ([int(record.value()) for record in records], reports) == (list(range(200)), [])


def test_the_wait_is_bounded_and_bad_records_are_refused_at_once(grown):
    producer, topic = grown({"queue.buffering.max.messages": 3})
    with pytest.raises(TypeError):
        producer.produce(topic, 7, MOVES)
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        producer.produce(topic, bytes(2_000_000), MOVES)
    for _ in range(3):
        producer.produce(topic, "new", MOVES)
    with pytest.raises(BufferError):
        producer.produce(topic, "new", MOVES)
    assert producer.flush(30) == 0


def test_purge_reports_waiting_records(grown, broker):
    (producer, topic), reports = grown(), []
    producer.produce(topic, "purged", MOVES, on_delivery=lambda e, m: reports.append((e.code(), m.value())))
    producer.purge()
    # The stock call returns before librdkafka has purged, and would take the next record too.
    wait_until(lambda: producer.stats()["topics"][topic]["undelivered"] == 0)
    producer.produce(topic, "kept", MOVES)
    producer.close()
    assert (reports, on_new_partition(broker, topic)) == (
        [(KafkaError._PURGE_QUEUE, b"purged")],
        [(b"kept", HEADER)],
    )


@pytest.mark.parametrize("ending", ["commit", "abort while waiting", "abort once sent"])
def test_waiting_records_belong_to_their_transaction(grown, broker, ending):
    producer, topic = grown({"transactional.id": ending})
    producer.produce(topic, "first", MOVES)
    if ending == "abort once sent":
        producer.flush()
    producer.commit_transaction() if ending == "commit" else producer.abort_transaction()
    with producer.transaction():
        producer.produce(topic, "second", MOVES)
    expected = [(b"first", HEADER), (b"second", None)] if ending == "commit" else [(b"second", HEADER)]
    wait_until(lambda: on_new_partition(broker, topic) == expected)


def test_a_transaction_that_lost_a_waiting_record_cannot_commit(grown):
    producer, topic = grown({"transactional.id": "loses", "message.max.bytes": 1000})
    producer.produce(topic, bytes(990), MOVES)  # too large only with the header and the framing
    with pytest.raises(KafkaException) as raised:
        producer.commit_transaction()
    assert raised.value.args[0].txn_requires_abort()
    producer.abort_transaction()


def test_a_callback_cannot_carry_a_waiting_record_into_the_next_transaction(grown, broker):
    producer, topic = grown({"transactional.id": "retries"})

    def retry(error, message):
        with suppress(KafkaException):
            for _ in range(2):
                producer.produce(topic, "again", MOVES)
        reports.append(error.code())

    reports = []
    producer.produce(topic, "aborted", MOVES, on_delivery=retry)
    producer.abort_transaction()
    with producer.transaction():
        producer.produce(topic, "next", MOVES)
    assert reports == [KafkaError._PURGE_QUEUE]
    assert wait_until(lambda: on_new_partition(broker, topic)) == [(b"next", HEADER)]


def test_if_the_broker_refuses_the_first_record_the_next_has_the_header(grown, broker):
    producer, topic = grown({"message.max.bytes": 5_000_000})
    for value in (bytes(2_000_000), "1", "2"):
        producer.produce(topic, value, MOVES)
    producer.close()
    assert on_new_partition(broker, topic) == [(b"1", HEADER), (b"2", None)]


@pytest.mark.parametrize("is_a_retry", [False, True])
def test_a_record_that_is_placed_across_a_growth_is_waited_for(broker, is_a_retry):
    topic, placings, reports = broker.create_topic(3 if is_a_retry else 2), [], []

    def last_partition(key, partitions):
        """While it decides on the old count, the producer sees the growth, with nothing queued."""
        placings.append(partitions)
        if partitions == 2 and placings.count(2) == 1:
            refreshed = len(replies) + 2
            wait_until(lambda: len(replies) > refreshed)
            broker.grow_topic(topic, 4)
            wait_until(lambda: count_of(producer, topic) == 4)
            refreshed = len(replies) + 2
            wait_until(lambda: len(replies) > refreshed)
        elif partitions == 3:  # so librdkafka refuses partition 2, and the record is placed again
            broker.delete_topic(topic)
            broker.create_topic(2, topic)
            wait_until(lambda: len(producer.list_topics(topic, 10).topics[topic].partitions) == 2)
        return partitions - 1

    settings = {
        "bootstrap.servers": broker.bootstrap,
        "topic.metadata.refresh.interval.ms": 50,
        "log_level": 0,
    }
    settings |= {"partitioner": last_partition, "allow.auto.create.topics": False, "linger.ms": 20_000}
    real, replies = topics.partitions, []
    with pytest.MonkeyPatch.context() as patch, Producer(settings) as producer:
        patch.setattr(topics, "partitions", lambda *asked: replies.append(real(*asked)) or replies[-1])
        for _ in range(2):
            producer.produce(
                topic, key="k", on_delivery=lambda _, message: reports.append(message.partition())
            )
        assert producer.stats()["topics"][topic]["held"] == 1
    assert (placings[-3:], reports) == ([2, 2, 4], [1, 3])


def grow_with_keys_in_flight(broker, before, after, keys):
    """Return the records of a producer that sends each key before a growth under java, and after it."""
    topic = broker.create_topic(before)
    often = {"topic.metadata.refresh.interval.ms": 100, "linger.ms": 200}
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java", **often}) as producer:
        producer.prepare(topic)
        producer.produce_batch(topic, [{"key": str(key), "value": "old"} for key in range(keys)])
        broker.grow_topic(topic, after)
        wait_until(lambda: count_of(producer, topic) == after)
        producer.produce_batch(topic, [{"key": str(key), "value": "new"} for key in range(keys)])
    return read_all(broker.bootstrap, topic)


def test_keys_that_move_between_old_partitions_go_behind_one_fence_each(broker, caplog):
    records = grow_with_keys_in_flight(broker, 4, 6, 200)
    old = Counter(str(record.partition()) for record in records if record.value() == b"old")
    assert sorted(partition for partition, _ in fences(records)) == list(range(6))
    assert all(fence["after"][p] >= old[p] for _, fence in fences(records) for p in "0123")
    home = {record.key(): record.partition() for record in records if record.value() == b"old"}
    fenced_at = {r.partition(): r.offset() for r in records if r.headers()}
    moved = [record for record in records if record.partition() != home[record.key()]]
    assert len(moved) > 100
    assert all(record.offset() >= fenced_at[record.partition()] for record in moved)
    assert "also move between its old partitions" in caplog.text


def test_a_long_fence_is_sent_once_and_the_others_name_its_record(broker):
    records = grow_with_keys_in_flight(broker, 80, 81, 2000)
    [(lead, _)] = [(partition, fence) for partition, fence in fences(records) if len(fence["after"]) == 80]
    [offset] = [record.offset() for record in records if record.partition() == lead and record.headers()]
    others = [fence["after"] for partition, fence in fences(records) if partition != lead]
    assert others == [{str(lead): offset + 1}] * 80


def test_by_default_every_count_is_looked_at_in_one_request(broker, monkeypatch):
    names, asked, real = [broker.create_topic(2) for _ in range(5)], [], topics.describe
    with Producer({"bootstrap.servers": broker.bootstrap, **STABLE}) as producer:
        producer.prepare(*names)
        monkeypatch.setattr(
            topics, "describe", lambda side, what: asked.append(set(what)) or real(side, what)
        )
        refreshed, partitions = [], topics.partitions
        monkeypatch.setattr(
            topics, "partitions", lambda *what: refreshed.append(what[1]) or partitions(*what)
        )
        broker.grow_topic(names[3], 3)
        wait_until(lambda: count_of(producer, names[3]) == 3, 30)
    assert set(names) in asked
    # The producers that other tests left open refresh their topics too.
    assert set(refreshed) & set(names) == {names[3]}
