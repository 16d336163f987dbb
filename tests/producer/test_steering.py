"""Keyless records on three brokers that differ. Partition P is led by broker P % 3 + 1."""

from collections import Counter

import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import Producer, create
from partitioners.cluster import racks
from tests.support.broker import wait_until
from tests.support.clients import deliver
from tests.support.slow_node import SLOW, OneSlowNode, node_of

NOT_ADAPTIVE = {"partitioner.adaptive.partitioning.enable": False}
TIMEOUT = {"partitioner.availability.timeout.ms": 100}
RACK_AWARE = {"partitioner.rack.aware": True, "client.rack": "rack-3"}
TURN = bytes(16384)
ROUND = 6


@pytest.fixture
def striped(cluster):
    cluster.create_topic("logs", ROUND)
    for partition in range(ROUND):
        cluster.set_leader("logs", partition, node_of(partition))
    for broker in (1, 2, 3):
        cluster.call("broker_set_rack", broker, f"rack-{broker}".encode())
    cluster.call("set_controller_id", 1)  # with one, it answers the call that gives racks
    return cluster


def send(producer, turns, topic="logs"):
    """Return how many of these turns each broker got."""
    before = Counter(producer.partition_counts(topic))
    for _ in range(turns):
        producer.produce(topic, TURN)
    return Counter(map(node_of, (Counter(producer.partition_counts(topic)) - before).elements()))


def would_get(producer, turns=600, topic="logs"):
    """As `send`, but with no records, so the queues stay as they are."""
    strategy = producer.partitioner(topic)
    return Counter(node_of(strategy.partition(None, ROUND, value=TURN)) for _ in range(turns))


def connected(producer, topic="logs"):
    producer.prepare(topic)
    for partition in range(ROUND):
        producer.produce(topic, partition=partition)
    assert producer.flush(60) == 0
    return producer


def strand(cluster, producer, partitions, turns):
    """Leave records queued for a broker that takes none."""
    cluster.call("broker_set_down", SLOW)
    for partition in partitions * turns:
        producer.produce("logs", TURN, partition=partition)


def shares_under_load(producer, topic="logs", rounds=60):
    """Each round waits until the fast brokers have answered, however long this machine takes for that."""
    got, answers = Counter(), Counter()

    def count(error, message):
        answers[node_of(message.partition())] += 1

    for _ in range(rounds):
        for _ in range(ROUND):
            producer.produce(topic, TURN, on_delivery=count)
        got = Counter(map(node_of, Counter(producer.partition_counts(topic)).elements()))
        got.subtract(map(node_of, range(ROUND)))  # those of `connected`
        while answers[1] + answers[2] < got[1] + got[2]:
            producer.poll(0.01)
    return {broker: turns / got.total() for broker, turns in got.items()}


@pytest.mark.parametrize("strategy", ["java", "sticky"])
def test_a_slow_broker_gets_less(striped, connect, strategy):
    producer = connected(connect({"partitioner": strategy}))
    striped.call("broker_set_rtt", SLOW, 60_000)
    assert 0 < shares_under_load(producer)[SLOW] < 0.25


@pytest.mark.parametrize("settings", [NOT_ADAPTIVE, NOT_ADAPTIVE | TIMEOUT, {"partitioner": "round_robin"}])
def test_it_gets_its_third_when_not_steered(striped, connect, settings):
    producer = connected(connect(settings))
    striped.call("broker_set_rtt", SLOW, 60_000)
    assert shares_under_load(producer)[SLOW] == 1 / 3


def test_brokers_that_are_equally_far_behind_get_exactly_even_shares(striped, connect):
    producer = connected(connect())
    striped.delay_replies(60_000)
    got = Counter()
    for _ in range(20):
        got += send(producer, 9)
        producer.poll(0.015)
    assert got == {1: 60, 2: 60, 3: 60}


def test_a_batch_is_steered_and_its_keys_are_not(striped, connect):
    producer = connected(connect(TIMEOUT))
    strand(striped, producer, [2], 1)
    wait_until(lambda: SLOW not in would_get(producer))
    keys, before = [str(number) for number in range(60)], Counter(producer.partition_counts("logs"))
    producer.produce_batch("logs", [{"key": key} for key in keys] + [{"value": TURN} for _ in range(8)])
    got = Counter(producer.partition_counts("logs")) - before
    assert got == Counter(create("java").partition_many(keys, ROUND)) + Counter([0, 1, 3, 4] * 2)


def test_columns_are_steered(striped, connect):
    producer = connected(connect(TIMEOUT))
    strand(striped, producer, [2], 1)
    wait_until(lambda: SLOW not in would_get(producer))
    before = Counter(producer.partition_counts("logs"))
    assert producer.produce_columns("logs", value=[TURN] * 8) == 8
    got = Counter(producer.partition_counts("logs")) - before
    assert (got.total(), got[2], got[5]) == (8, 0, 0)


def test_without_a_timeout_a_broker_that_is_down_keeps_a_small_share(striped, connect):
    producer = connected(connect())
    strand(striped, producer, [2, 5], 10)
    wait_until(lambda: 0 < would_get(producer)[SLOW] < 60)


def test_an_unavailable_broker_is_skipped_until_it_answers(striped, connect):
    producer = connected(connect(TIMEOUT | {"reconnect.backoff.max.ms": 100}))
    strand(striped, producer, [2], 1)
    wait_until(lambda: would_get(producer) == {1: 300, 2: 300})
    striped.call("broker_set_up", SLOW)
    assert producer.flush(60) == 0
    wait_until(lambda: would_get(producer) == {1: 200, 2: 200, 3: 200})


def test_a_timeout_that_has_not_passed_skips_nothing(striped, connect):
    producer = connected(connect({"partitioner.availability.timeout.ms": 3_600_000}))
    strand(striped, producer, [2], 10)
    # Its other partition keeps every turn.
    wait_until(lambda: 110 < would_get(producer)[SLOW] < 160)


def test_when_no_broker_is_available_all_are_used(striped, connect):
    producer = connected(connect(TIMEOUT))
    strand(striped, producer, [2], 1)
    wait_until(lambda: SLOW not in would_get(producer))
    striped.go_down()
    assert send(producer, 4) == {1: 2, 2: 2}
    wait_until(lambda: would_get(producer) == {1: 200, 2: 200, 3: 200})


@pytest.mark.parametrize("more", [{}, NOT_ADAPTIVE])
def test_from_the_first_record_only_leaders_in_the_rack_are_used(striped, connect, more):
    assert send(connect(RACK_AWARE | more), 20) == {3: 20}


def test_a_rack_alone_changes_nothing(striped, connect):
    assert would_get(connected(connect({"client.rack": "rack-3"}))) == {1: 200, 2: 200, 3: 200}


def test_another_rack_takes_over_from_an_unavailable_one(striped, connect):
    producer = connected(connect(RACK_AWARE | TIMEOUT))
    strand(striped, producer, [2], 1)
    wait_until(lambda: would_get(producer) == {1: 300, 2: 300})


def test_the_rack_follows_its_leaders(striped, connect, caplog):
    producer = connected(connect(RACK_AWARE | {"topic.metadata.refresh.interval.ms": 100}))
    striped.set_leader("logs", 2, -1)
    striped.set_leader("logs", 5, 1)
    wait_until(lambda: would_get(producer, 50) == {1: 20, 2: 20, 3: 10})
    wait_until(lambda: "no known leader in client.rack 'rack-3'" in caplog.text)
    striped.set_leader("logs", 0, 3)
    wait_until(lambda: would_get(producer) == {1: 600})  # partition 0


def test_a_rack_that_no_broker_has_is_logged(striped, connect, caplog):
    assert send(connect(RACK_AWARE | NOT_ADAPTIVE | {"client.rack": "rack3"}), 6) == {1: 2, 2: 2, 3: 2}
    wait_until(lambda: "racks are: 'rack-1', 'rack-2', 'rack-3'" in caplog.text)


def test_a_cluster_with_no_admin_calls_takes_the_same_settings(connect, caplog):
    assert len(set(deliver(connect(RACK_AWARE | NOT_ADAPTIVE), "orders", [None] * 12, value=TURN))) == 12
    wait_until(lambda: "racks are: not known" in caplog.text)


def test_records_do_not_wait_for_a_second_try_at_the_racks(striped, connect, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(racks, "of_brokers", lambda side: KafkaException(KafkaError(KafkaError._TIMED_OUT)))
        producer = connect(RACK_AWARE | NOT_ADAPTIVE | {"partitioner.max.block.ms": 3_600_000})
        assert send(producer, 6) == {1: 2, 2: 2, 3: 2}
    wait_until(lambda: would_get(producer) == {3: 600})


def test_on_real_brokers(jdk):
    def shares(settings):
        nodes.proxy.delay = 0  # first, since any node may be the one that is asked for the topic
        topic = nodes.create_striped_topic(ROUND)
        config = {"bootstrap.servers": nodes.fast_bootstrap, "partitioner": "java", **settings}
        with Producer(config) as producer:
            connected(producer, topic)
            nodes.proxy.delay = 20
            found = shares_under_load(producer, topic)
            producer.purge()
        return found

    with OneSlowNode() as nodes:
        assert shares(NOT_ADAPTIVE)[SLOW] == 1 / 3
        assert 0 < shares({})[SLOW] < 0.25
        assert shares(RACK_AWARE | {"client.rack": "rack-2"}) == {1: 0, 2: 1, 3: 0}
