"""Three producers and a group of three with a backlog, while a topic grows from 4 to 6 to 9."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from itertools import pairwise

import pytest
from confluent_kafka import Consumer, TopicPartition

from partitioners import Producer, analysis, create
from tests.support.broker import wait_until
from tests.support.member import Group

STABLE = {"partitioner": "stable", "partitioner.base": 4}
KEYS = 60
SLOW = {"workers": 2, "pause": 0.003, "commit_interval": 0.1}


class Writer:
    """Sends numbered records for keys of its own, in bursts."""

    def __init__(self, topic, name, refresh_ms, settings=None):
        self.topic, self.sent = topic, defaultdict(list)
        self.keys = [f"{name}{number}" for number in range(KEYS)]
        self.settings = {
            **topic.servers,
            **STABLE,
            "topic.metadata.refresh.interval.ms": refresh_ms,
            "linger.ms": 20,
        }
        self.settings |= settings or {}
        self.producer = Producer(self.settings)

    def burst(self, rounds=1):
        for key in self.keys * rounds:
            self.sent[key].append(len(self.sent[key]))
            self.producer.produce(self.topic.name, str(self.sent[key][-1]), key)
        self.producer.poll(0)

    def knows(self, count):
        return len(self.producer.partition_counts(self.topic.name)) == count

    def restart(self):
        self.producer.close()
        self.producer = Producer(self.settings)


def writers_for(topic, *refreshes):
    return [Writer(topic, name, ms) for name, ms in zip("abc", refreshes or (100, 400, 900), strict=False)]


def grow_under_traffic(broker, topic, writers, between=lambda count: None):
    for writer in writers:
        writer.burst(15)
    for count in (6, 9):
        broker.grow_topic(topic.name, count)
        between(count)

        def all_know(count=count):
            for writer in writers:
                writer.burst()
            time.sleep(0.05)
            return all(writer.knows(count) for writer in writers)

        wait_until(all_know)
        for writer in writers:
            writer.burst(3)


def finish(writers):
    for writer in writers:
        writer.producer.close()
    return {key: numbers for writer in writers for key, numbers in writer.sent.items()}


def handled_by(group, sent):
    total = sum(map(len, sent.values()))
    wait_until(lambda: group.count() >= total and sum(map(len, group.first_handled().values())) == total, 90)
    return group.first_handled()


def join_three(group, topic):
    for _ in range(3):
        group.join()
    wait_until(lambda: min(topic.committed()) >= 0)


def inversions(handled):
    return sum(later < earlier for numbers in handled.values() for earlier, later in pairwise(numbers))


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("eager", {}),
        ("KIP-848", {"config": {"auto.offset.reset": "latest"}}),
        ("cooperative", {"max_buffered_records": 20}),
    ],
    ids=["eager", "KIP-848 under latest", "cooperative with a small buffer"],
)
def test_no_inversion_where_a_plain_consumer_has_some(broker, new_topic, tmp_path, protocol, options):
    topic, plain = new_topic(4), defaultdict(list)
    writers, done = writers_for(topic), threading.Event()

    def read_plainly():
        config = topic.config | {"group.id": f"{topic.name}-plain", "auto.offset.reset": "earliest"}
        # Its backlog stays on the broker, as one too large to prefetch would.
        config |= {"max.partition.fetch.bytes": 1000, "queued.min.messages": 50, "fetch.queue.backoff.ms": 10}
        with contextlib.closing(Consumer(config)) as consumer:
            consumer.subscribe([topic.name])
            while not done.is_set():
                if (message := consumer.poll(0.1)) is not None and not message.error():
                    plain[message.key()].append(int(message.value()))
                    time.sleep(0.002)

    reader = threading.Thread(target=read_plainly, daemon=True)
    with (
        Group(broker, topic.name, tmp_path, protocol, **SLOW, **options) as group,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(done.set)
        join_three(group, topic)
        reader.start()
        grow_under_traffic(broker, topic, writers)
        sent = finish(writers)
        assert handled_by(group, sent) == sent
        wait_until(lambda: inversions(plain), what="the plain consumer to show an inversion")


def test_a_producer_restarts_and_a_waiting_consumer_is_killed(broker, new_topic, tmp_path):
    topic = new_topic(4)
    writers = writers_for(topic, 100, 400, 3_600_000)
    with Group(broker, topic.name, tmp_path, **SLOW) as group:

        def disturb(count):
            writers[2].restart()
            writers[2].burst()
            topic.partitions = count
            wait_until(lambda: topic.committed()[-1] >= 0)  # it has been assigned, and waits
            group.kill()
            group.join()

        join_three(group, topic)
        grow_under_traffic(broker, topic, writers, disturb)
        sent = finish(writers)
        assert handled_by(group, sent) == sent


def test_the_whole_group_is_down_during_both_growths(broker, new_topic, tmp_path):
    topic, latest = new_topic(4), {"auto.offset.reset": "latest"}
    first = topic.start(print, latest)
    wait_until(lambda: min(topic.committed()) >= 0)
    first.finish()
    # With every producer restarted there is no header, so the group's own metadata must tell it.
    writers = writers_for(topic, *[3_600_000] * 3)
    grow_under_traffic(broker, topic, writers, lambda _: [writer.restart() for writer in writers])
    sent = finish(writers)
    with Group(broker, topic.name, tmp_path, config=latest, **SLOW) as group:
        join_three(group, topic)
        assert handled_by(group, sent) == sent


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_with_the_store(broker, new_topic, tmp_path, engine):
    topic = new_topic(4)
    writers = writers_for(topic)
    with Group(broker, topic.name, tmp_path, store=str(engine.url), batch_size=10, **SLOW) as group:
        join_three(group, topic)
        grow_under_traffic(broker, topic, writers, lambda _: (group.kill(), group.join()))
        sent = finish(writers)
        assert handled_by(group, sent) == sent
        expected = sorted(number for numbers in sent.values() for number in numbers)
        wait_until(lambda: len(engine.effects(topic.name)) >= len(expected))
    assert engine.effects(topic.name) == expected


def recording(handled, wait=lambda message: None):
    def handler(message):
        wait(message)
        handled[message.key().decode()].append(int(message.value()))

    return handler


@pytest.mark.parametrize("learns_from", ["headers", "grow", "the setting"])
def test_a_new_group_replays_from_the_start(broker, new_topic, learns_from):
    topic, handled = new_topic(4), defaultdict(list)
    writers = writers_for(topic)
    if learns_from == "headers":
        grow_under_traffic(broker, topic, writers)
    else:
        for count in (6, 9, None):
            for writer in writers:
                writer.burst(5)
                writer.restart()
            if count and learns_from == "grow":
                analysis.grow(analysis.plan_growth(topic.name, count, topic.servers | STABLE), topic.servers)
                time.sleep(0.3)
            elif count:
                broker.grow_topic(topic.name, count)
    sent = finish(writers)
    options = {"grown_from": {topic.name: 4}} if learns_from == "the setting" else {}
    slow_on_old = recording(handled, lambda message: message.partition() < 4 and time.sleep(0.002))
    topic.consumer(slow_on_old, **options).run(until_end=True)
    assert handled == sent

    handled.clear()
    commit_as_another_client(topic, dict.fromkeys(range(9), 0))  # as a reset to the start does
    topic.consumer(slow_on_old, **options).run(until_end=True)
    assert handled == sent


def commit_as_another_client(topic, offsets):
    with contextlib.closing(Consumer(topic.config)) as plain:
        plain.commit(
            offsets=[TopicPartition(topic.name, *each) for each in offsets.items()], asynchronous=False
        )


def test_after_another_clients_commits_no_partition_is_skipped_under_latest(new_topic):
    topic = new_topic(4)
    topic.send("a", 7, partition=2)
    commit_as_another_client(topic, {0: 0, 1: 0, 3: 0})
    assert topic.drain({"auto.offset.reset": "latest"}) == [7]


def test_a_producer_that_switches_after_the_settling_time(broker, new_topic, caplog):
    caplog.set_level(logging.INFO)
    topic, handled, release = new_topic(4), defaultdict(list), threading.Event()
    late = Writer(topic, "a", 5000)
    consumer = topic.start(
        recording(handled, lambda m: m.partition() < 4 and release.wait()), settling_time=0.1
    )
    wait_until(lambda: min(topic.committed()) >= 0)
    late.producer.prepare(topic.name)
    broker.grow_topic(topic.name, 6)
    wait_until(lambda: f"{topic.name} [5] has settled" in caplog.text)
    assert late.knows(4)
    late.burst(3)
    wait_until(lambda: late.knows(6))
    late.burst(3)
    sent = finish([late])
    wait_until(lambda: len(consumer.stats()["waiting"]) == 2)
    assert handled == {}
    on_old = sum(
        count for partition, count in late.producer.partition_counts(topic.name).items() if partition < 4
    )
    assert consumer.stats()["buffered"] == on_old
    assert f"{topic.name} [4] is new, and waits" in caplog.text
    release.set()
    wait_until(lambda: handled == sent)


def test_an_open_transaction_holds_new_partitions_but_idle_empty_and_expired_ones_do_not(broker, new_topic):
    topic, handled, stable = new_topic(4), defaultdict(list), create(STABLE)
    writer, other = (
        Writer(topic, "a", 100),
        Producer({**topic.servers, **STABLE, "transactional.id": topic.name}),
    )
    writer.keys = [key for key in writer.keys if stable.partition(key, 4) == 0]
    topic.send(["gone"], partition=1)
    for done in broker.admin.delete_records([TopicPartition(topic.name, 1, 1)]).values():
        done.result()
    consumer = topic.start(recording(handled))
    wait_until(lambda: min(topic.committed()) >= 0)
    other.init_transactions()
    other.begin_transaction()
    other.produce(topic.name, "0", "aborted", partition=0)
    other.flush()
    writer.burst()  # acknowledged, but behind the open transaction
    broker.grow_topic(topic.name, 9)
    wait_until(lambda: writer.knows(9))
    writer.burst()
    sent = finish([writer])
    assert all(0 in waits for waits in wait_until(lambda: consumer.stats()["waiting"]).values())
    time.sleep(1)
    assert handled == {}
    other.abort_transaction()
    wait_until(lambda: handled == sent)
