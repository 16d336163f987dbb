"""Three producers and a group of three with a backlog, while a topic grows from 4 to 6 to 9."""

import contextlib
import logging
import threading
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from partitioners import Producer, admin, create
from tests.guarantees import naive
from tests.guarantees.checker import AT_LEAST_ONCE, EXACTLY_ONCE, check
from tests.guarantees.group import Group
from tests.guarantees.writers import STABLE, Writer, finish, streaming, writers_for
from tests.support.broker import wait_until

SLOW = {"workers": 2, "pause": 0.003, "commit_interval": 0.1}
NEVER = 3_600_000


def grow_under_traffic(broker, topic, writers, between=lambda count: None):
    for writer in writers:
        writer.burst(15)
    for count in (6, 9):
        broker.grow_topic(topic.name, count)
        between(count)
        with streaming(writers, 0.05):
            wait_until(lambda count=count: all(writer.knows(count) for writer in writers))
        for writer in writers:
            writer.burst(3)


def join_three(group, topic):
    group.start(3)
    group.wait(lambda: min(topic.committed()) >= 0, "the first commits")


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("eager", {}),
        ("KIP-848", {"config": {"auto.offset.reset": "latest"}}),
        ("cooperative", {"max_buffered_records": 20}),
    ],
    ids=["eager", "KIP-848 under latest", "cooperative with a small buffer"],
)
@pytest.mark.matrix
def test_no_inversion_where_a_plain_consumer_has_some(broker, new_topic, protocol, options):
    topic = new_topic(4)
    writers = writers_for(topic)
    with Group(topic, protocol, **SLOW, **options) as group:
        join_three(group, topic)
        grow_under_traffic(broker, topic, writers)
        sent = finish(writers)
        group.verify(sent, AT_LEAST_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


def test_keys_that_move_between_old_partitions_stay_in_order_and_nothing_stalls(broker, new_topic):
    topic, replayed = new_topic(4), []
    writers = writers_for(topic, settings={"partitioner": "java", "partitioner.base": None})
    with Group(topic, "cooperative", **SLOW) as group:
        join_three(group, topic)
        grow_under_traffic(broker, topic, writers)
        sent = finish(writers)
        group.verify(sent, AT_LEAST_ONCE)
    topic.consumer(recording(replayed), {"group.id": f"{topic.name}-later"}).run(until_end=True)
    check(sent, replayed, EXACTLY_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


def test_a_producer_restarts_and_a_waiting_consumer_is_killed(broker, new_topic):
    topic = new_topic(4)
    writers = writers_for(topic, (100, 400, NEVER))
    with Group(topic, **SLOW) as group:

        def disturb(count):
            writers[2].restart()
            writers[2].burst()
            topic.partitions = count
            group.wait(lambda: topic.committed()[-1] >= 0, "the new partition to be assigned, and wait")
            group.kill()
            group.join()

        join_three(group, topic)
        grow_under_traffic(broker, topic, writers, disturb)
        sent = finish(writers)
        group.verify(sent, AT_LEAST_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


def test_the_whole_group_is_down_during_both_growths(broker, new_topic):
    topic, latest = new_topic(4), {"auto.offset.reset": "latest"}
    first = topic.start(print, latest)
    wait_until(lambda: min(topic.committed()) >= 0)
    first.finish()
    # With every producer restarted there is no header, so the group's own metadata must tell it.
    writers = writers_for(topic, [NEVER] * 3)
    grow_under_traffic(broker, topic, writers, lambda _: [writer.restart() for writer in writers])
    sent = finish(writers)
    with Group(topic, config=latest, **SLOW) as group:
        join_three(group, topic)
        group.verify(sent, AT_LEAST_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_with_the_store(broker, new_topic, engine):
    topic = new_topic(4)
    writers = writers_for(topic)
    with Group(topic, store=engine, batch_size=10, **SLOW) as group:
        join_three(group, topic)
        grow_under_traffic(broker, topic, writers, lambda _: (group.kill(), group.join()))
        sent = finish(writers)
        group.verify(sent, AT_LEAST_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)


def recording(handled, wait=lambda message: None):
    def handler(message):
        wait(message)
        handled.append((message.key().decode(), int(message.value())))

    return handler


@pytest.mark.parametrize("learns_from", ["headers", "grow", "the setting", "the records"])
@pytest.mark.matrix
def test_a_new_group_replays_from_the_start(broker, new_topic, learns_from):
    topic, handled = new_topic(4), []
    writers = writers_for(topic)
    if learns_from == "headers":
        grow_under_traffic(broker, topic, writers)
    else:
        for count in (6, 9, None):
            for writer in writers:
                writer.burst(5)
                writer.restart()
            if count and learns_from == "grow":
                admin.grow(admin.plan_growth(topic.name, count, topic.servers | STABLE), topic.servers)
                broker.wait_for_size(topic.name, count)
            elif count:
                broker.grow_topic(topic.name, count)
    sent = finish(writers)
    options = {"grown_from": {topic.name: 4}} if learns_from == "the setting" else {}
    slow_on_old = recording(handled, lambda message: message.partition() < 4 and time.sleep(0.002))
    topic.consumer(slow_on_old, **options).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)
    naive.assert_a_plain_loop_reorders(topic, sent)

    handled.clear()
    commit_as_another_client(topic, dict.fromkeys(range(9), 0))  # as a reset to the start does
    topic.consumer(slow_on_old, **options).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)


def commit_as_another_client(topic, offsets):
    with contextlib.closing(Consumer(topic.config)) as plain:
        plain.commit(
            offsets=[TopicPartition(topic.name, *each) for each in offsets.items()], asynchronous=False
        )


def test_a_producer_that_switches_after_the_settling_time(broker, new_topic, caplog):
    caplog.set_level(logging.INFO)
    topic, handled, release = new_topic(4), [], threading.Event()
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
    assert handled == []
    on_old = sum(
        count for partition, count in late.producer.partition_counts(topic.name).items() if partition < 4
    )
    assert consumer.stats()["buffered"] == on_old
    assert f"{topic.name} [4] has come to a fence, and waits" in caplog.text
    release.set()
    wait_until(lambda: len(handled) >= sum(map(len, sent.values())))
    consumer.finish()
    check(sent, handled, EXACTLY_ONCE)


def test_an_open_transaction_holds_new_partitions_but_idle_empty_and_expired_ones_do_not(broker, new_topic):
    topic, handled, stable = new_topic(4), [], create(STABLE)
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
    used = {f"{topic.name} [{n}]" for n in {stable.partition(key, 9) for key in sent} - {0}}
    wait_until(lambda: used <= consumer.stats()["waiting"].keys(), what="each new partition to be held")
    assert all(0 in waits for waits in consumer.stats()["waiting"].values())
    # A record that is fetched, handled and committed meanwhile gives the held ones their chance.
    topic.send(["probe"], partition=2)
    wait_until(lambda: topic.committed()[2] == 1)
    assert handled.pop() == ("probe", 0)
    assert handled == []
    other.abort_transaction()
    wait_until(lambda: len(handled) >= sum(map(len, sent.values())))
    consumer.finish()
    check(sent, handled, EXACTLY_ONCE)
