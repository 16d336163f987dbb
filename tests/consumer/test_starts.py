"""Where a group starts, and which topics a run takes in."""

import json
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition

from partitioners import ConfigError, Producer, admin
from partitioners.consumer import OrderedConsumer, patterns, starts
from partitioners.consumer.starts import Starts
from tests.support.broker import wait_until

LATEST = {"auto.offset.reset": "latest"}
KIP_848 = {"group.protocol": "consumer", "session.timeout.ms": None, "heartbeat.interval.ms": None}


def commit_as_another_client(config, topic, offsets, **more):
    with closing(Consumer(config)) as plain:
        plain.commit(
            offsets=[TopicPartition(topic, *each, **more) for each in offsets.items()], asynchronous=False
        )


def fill(topic, partitions, first=0):
    for partition in partitions:
        topic.send("kk", first + 10 * partition, partition=partition)


def test_a_group_that_moves_over_under_latest_reads_what_the_plain_consumer_would(new_topic, broker):
    topic = new_topic(3)
    fill(topic, range(3))
    commit_as_another_client(topic.config, topic.name, {0: 1})
    with closing(Consumer(topic.config | LATEST | {"enable.auto.commit": False})) as plain:
        plain.assign([TopicPartition(topic.name, partition) for partition in range(3)])
        plainly = [int(message.value()) for message in plain.consume(6, 2)]
    assert topic.drain(LATEST) == plainly == [1]
    broker.grow_topic(topic.name, 4)
    fill(topic, [1, 3], 100)
    assert sorted(topic.drain(LATEST)) == [110, 111, 130, 131]


def test_but_a_partition_that_grow_recorded_is_read_from_its_start(new_topic):
    topic = new_topic(2)
    admin.grow(admin.plan_growth(topic.name, 4, topic.servers | {"partitioner": "java"}), topic.servers)
    wait_until(
        lambda: len(Consumer(topic.config).list_topics(topic.name, 10).topics[topic.name].partitions) == 4
    )
    fill(topic, range(4))
    assert topic.drain(LATEST | {"group.id": f"{topic.name}-new"}) == []
    commit_as_another_client(topic.config, topic.name, {0: 1})
    assert topic.drain(LATEST) == [1, 20, 21, 30, 31]


def test_under_error_a_partition_with_no_commit_is_an_error(new_topic):
    topic = new_topic(2)
    commit_as_another_client(topic.config, topic.name, {0: 0})
    with pytest.raises(KafkaException, match=r"\[1\] has no committed offset"):
        topic.drain({"auto.offset.reset": "error"})


@pytest.fixture
def without_history(cluster, monkeypatch):
    """The settings of a group on the embedded cluster, where `partitioners-growth` has no leader."""
    monkeypatch.setattr(starts, "_HISTORY_PATIENCE", 0.2)
    cluster.create_topic("partitioners-growth", 1)
    cluster.set_leader("partitioners-growth", 0, -1)
    with Producer({"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java"}) as producer:
        for partition in (2, 1, 0):
            producer.produce("orders", str(partition), partition=partition)
    return {"bootstrap.servers": cluster.bootstrap_servers, "group.id": "g"}


def test_with_no_history_a_new_group_names_it_and_goes_on_in_the_safe_order(without_history):
    seen, errors = [], []

    def handler(message):
        time.sleep(0.1 * (2 - message.partition()))
        seen.append(message.partition())

    options = {"on_error": lambda error, _: errors.append(str(error)), "commit_interval": 0.05}
    OrderedConsumer(without_history, ["orders"], handler, **options).run(until_end=True)
    assert seen == [0, 1, 2]
    assert any("'partitioners-growth' cannot be read: it has no leader" in error for error in errors)


def test_where_the_history_decides_the_start_it_is_waited_for(without_history, cluster):
    seen = []
    commit_as_another_client(without_history, "orders", {0: 0})

    def on_error(error, _):
        if "partitioners-growth" in str(error):
            cluster.set_leader("partitioners-growth", 0, 1)
            entry = {"version": 1, "topic": "orders", "topic_id": "", "from": 2, "to": 12, "at": 0}
            with Producer(
                {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "single"}
            ) as producer:
                producer.produce("partitioners-growth", json.dumps(entry))

    consumer = OrderedConsumer(without_history | LATEST, ["orders"], seen.append, on_error=on_error)
    consumer.run(until_end=True)
    assert [message.partition() for message in seen] == [0, 2]


def test_another_clients_commit_metadata_may_be_any_bytes(new_topic):
    from partitioners.cluster import offsets

    class Foreign:
        topic, partition, offset, leader_epoch, error = "t", 0, 7, None, None
        metadata = property(lambda _: b"\xff".decode())

    class Client:
        def committed(self, *_):
            return [Foreign()]

    assert offsets.committed(Client(), [("t", 0)]) == {("t", 0): (7, None, None)}


@pytest.fixture
def family(new_topic, broker):
    """A topic whose name has no dot, and two more with that name in front. Each has one record."""
    topic = new_topic()
    with Producer({**topic.servers, "partitioner": "java"}) as producer:
        for name in (topic.name, *(broker.create_topic(2, f"{topic.name}.{end}") for end in ("eu", "7"))):
            producer.produce(name, name.removeprefix(topic.name))

    def drain(pattern, config, **options):
        seen = []
        config = topic.config | config
        consumer = OrderedConsumer(
            config, [f"^{topic.name}{pattern}"], lambda m: seen.append(m.value()), **options
        )
        consumer.run(until_end=True)
        return sorted(seen)

    drain.topic = topic
    return drain


@pytest.mark.parametrize(
    ("pattern", "config", "expected"),
    [
        ("", {}, [b"", b".7", b".eu"]),
        ("", KIP_848, [b""]),
        (r"\.[[:alpha:]]+", {}, [b".eu"]),
        (r"\.[[:alpha:]]+", KIP_848, [b".eu"]),
        (r"\.[[:alpha:]]+", {"partition.assignment.strategy": "cooperative-sticky"}, [b".eu"]),
        ("-none", {}, []),
    ],
)
def test_until_end_takes_the_topics_that_the_client_subscribed_to(family, pattern, config, expected):
    assert family(pattern, config) == expected


def test_a_pattern_that_the_broker_matches_with_nothing_ends_with_a_warning(family, monkeypatch, caplog):
    monkeypatch.setattr(patterns, "_BROKERS_TIME", 1)
    assert family(r"\.e", KIP_848) == []
    assert "must match a whole name" in caplog.text


def test_a_pattern_on_the_embedded_cluster(cluster):
    config, seen = {"bootstrap.servers": cluster.bootstrap_servers, "group.id": "g"}, []
    with Producer({"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java"}) as producer:
        producer.produce("orders", "1")
    OrderedConsumer(config, ["^or[[:alpha:]]+"], seen.append).run(until_end=True)
    assert len(seen) == 1


def test_any_pattern_that_takes_in_the_dead_letters_is_refused(family):
    topic = family.topic
    consumer = OrderedConsumer(
        topic.config, [rf"^{topic.name}\.[[:alpha:]]+"], print, dead_letter=f"{topic.name}.eu"
    )
    with pytest.raises(ConfigError, match="own dead_letter"):
        consumer.run()


def test_a_stop_between_two_runs_ends_the_second(new_topic):
    topic, seen = new_topic(), []
    topic.send("a")
    consumer = topic.consumer(seen.append)
    consumer.run(until_end=True)
    topic.send("b", 1)
    consumer.stop()
    assert consumer.stats()["handled"] == 1
    consumer.run()
    assert len(seen) == 1
    consumer.run(until_end=True)
    assert len(seen) == 2


def test_a_growth_during_an_eager_assignment_leaves_no_partition_held_twice(new_topic, broker, monkeypatch):
    """librdkafka then joins the group again with no revocation."""
    topic, held, real = new_topic(2), [], Starts.open

    def assigned_by_the_group():
        group = broker.admin.describe_consumer_groups([topic.name])[topic.name].result()
        return sum(len(member.assignment.topic_partitions) for member in group.members)

    def open_as_it_grows(self, places):
        if len(places) == 2 and topic.partitions == 2:
            broker.grow_topic(topic.name, 3)
            topic.partitions = 3
            wait_until(lambda: assigned_by_the_group() == 3)
        return real(self, places)

    monkeypatch.setattr(Starts, "open", open_as_it_grows)
    hooks = {
        "on_assign": lambda _, given: held.extend(each.partition for each in given),
        "on_revoke": lambda _, given: [held.remove(each.partition) for each in given],
    }
    consumer = topic.start(print, **hooks)
    wait_until(lambda: 2 in held)
    assert sorted(held) == [0, 1, 2]
    consumer.finish()
