"""The side client: how many there are, and what it survives."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException

import partitioners
from partitioners import ConfigError, MetadataError, Producer
from partitioners.analysis.growing import plan_growth
from partitioners.cluster import offsets, retry, samples, side, topics
from partitioners.cluster.side import SideClient
from partitioners.cluster.tokens import SharedToken
from partitioners.consumer import OrderedConsumer, SqlStore
from tests.support.broker import wait_until
from tests.support.clients import deliver

OFFSET_FETCH_API = 9


@pytest.fixture
def admins(monkeypatch):
    """The settings of each admin client that is made."""
    made, real = [], side.AdminClient
    monkeypatch.setattr(side, "AdminClient", lambda config: made.append(config) or real(config))
    return made


def test_a_coordinator_that_moves_while_a_new_partition_waits_crashes_nothing(cluster):
    script = f"""
from confluent_kafka import KafkaError
from partitioners import Producer
from partitioners.consumer import OrderedConsumer
from tests.support.clients import FaultyCluster

cluster, seen = FaultyCluster(3), []
cluster.create_topic("orders", 2)
servers = {{"bootstrap.servers": cluster.bootstrap_servers}}
with Producer(servers | {{"partitioner": "java"}}) as producer:
    producer.produce("orders", "old", partition=0)
    producer.produce("orders", "new", partition=1)
moved = lambda *_: cluster.fail_requests({OFFSET_FETCH_API}, *[KafkaError.NOT_COORDINATOR] * 2)
options = {{"grown_from": {{"orders": 1}}, "on_assign": moved}}
OrderedConsumer(servers | {{"group.id": "g"}}, ["orders"], seen.append, **options).run(until_end=True)
assert [message.value() for message in seen] == [b"old", b"new"]
"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], timeout=90).returncode
        == 0
    )


def test_no_code_makes_the_call_that_crashes():
    sources = Path(partitioners.__file__).parent.rglob("*.py")
    assert [path for path in sources if "list_consumer_group_offsets" in path.read_text()] == []


@pytest.mark.parametrize("has_store", [False, True])
def test_a_consumer_of_ten_topics_has_one_side_client(broker, admins, has_store, tmp_path):
    names, seen = [broker.create_topic(2) for _ in range(10)], []
    servers = {"bootstrap.servers": broker.bootstrap}
    with Producer(servers | {"partitioner": "round_robin"}) as producer:
        for name in names:
            producer.produce(name, "v", "k")
    assert len(admins) == 1
    store = SqlStore(f"sqlite:///{tmp_path}/db") if has_store else None
    consumer = OrderedConsumer(
        servers | {"group.id": names[0]}, names, lambda *m: seen.append(m), store=store
    )
    consumer.run(until_end=True)
    assert (len(seen), len(admins)) == (10, 2)


def test_a_token_is_fetched_again_only_once_it_is_half_spent(monkeypatch):
    now, fetched = [1000.0], []
    monkeypatch.setattr(time, "time", lambda: now[0])
    token = SharedToken(lambda config: fetched.append(config) or (f"token-{len(fetched)}", now[0] + 100))
    for now[0], expected in [(1000, "token-1"), (1049, "token-1"), (1080, "token-2"), (1081, "token-2")]:
        assert token("scope=x")[0] == expected
    assert fetched == ["scope=x"] * 2


def test_keyed_records_wait_for_a_slow_answer_on_compaction(broker, monkeypatch):
    topic, answer = broker.create_topic(2, config={"cleanup.policy": "compact"}), threading.Event()
    real = topics.are_compacted
    monkeypatch.setattr(topics, "are_compacted", lambda *asked: answer.wait() and real(*asked))
    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "round_robin"}
    with Producer(settings | {"partitioner.max.block.ms": 3000}) as producer:
        with pytest.raises(MetadataError, match="cleanup policy") as raised:
            producer.produce(topic, "v", "k")
        assert (raised.value.retriable, len(producer)) == (True, 0)
        answer.set()
        producer.prepare(topic)

        def is_refused():
            with pytest.raises((MetadataError, ConfigError)) as raised:
                producer.produce(topic, "v", "k")
            return "is compacted" in str(raised.value)

        wait_until(is_refused)


def test_with_no_right_to_see_the_policy_it_warns_once_and_sends(broker, monkeypatch, caplog):
    topic, asked = broker.create_topic(2), []
    refusal = KafkaException(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED))
    monkeypatch.setattr(
        topics, "are_compacted", lambda _, names: asked.append(1) or dict.fromkeys(names, refusal)
    )
    monkeypatch.setattr("partitioners.producer.describer._LIFETIME", 0)
    often = {"topic.metadata.refresh.interval.ms": 50}
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "round_robin", **often}) as producer:
        assert sorted(deliver(producer, topic, ["k", "k"])) == [0, 1]
        wait_until(lambda: len(asked) > 3)
    assert caplog.text.count("Grant this client DescribeConfigs") == 1


def test_a_broker_with_no_topic_ids_is_not_believed_to_have_them(broker, monkeypatch):
    from confluent_kafka import Uuid
    from confluent_kafka.admin import TopicDescription

    real = TopicDescription.__init__
    monkeypatch.setattr(
        TopicDescription, "__init__", lambda self, **fields: real(self, **fields | {"topic_id": Uuid(0, 0)})
    )
    topic, keys = broker.create_topic(8), [str(number) for number in range(20)]
    with SideClient({"bootstrap.servers": broker.bootstrap}) as client:
        topics.existing(client, topic)
        assert topics.describe(client, [topic]) == {topic: topics.Description("", 8)}
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "partitioner": "java",
        "allow.auto.create.topics": False,
    }
    with Producer(settings | {"topic.metadata.refresh.interval.ms": 100, "log_level": 0}) as producer:
        deliver(producer, topic, keys)
        broker.delete_topic(topic)
        broker.create_topic(2, topic)
        wait_until(lambda: len(producer.list_topics(topic, 10).topics[topic].partitions) == 2)
        assert deliver(producer, topic, keys) == list(partitioners.create("java").partition_many(keys, 2))


def test_the_watermarks_of_a_partition_with_no_leader_are_an_error_that_names_it(cluster):
    with SideClient({"bootstrap.servers": cluster.bootstrap_servers}) as client:
        assert offsets.high_watermarks(client, "orders", [0, 3]) == {0: 0, 3: 0}
        cluster.set_leader("orders", 3, -1)
        with pytest.raises(KafkaException):
            offsets.high_watermarks(client, "orders", [0, 3])
        with pytest.raises(KafkaException, match=r"orders \[3\] has no leader"):
            offsets.high_watermarks(client, "orders", [0, 3])
        cluster.set_leader("orders", 3, 2)
        assert offsets.high_watermarks(client, "orders", [0, 3]) == {0: 0, 3: 0}


def test_spans_that_do_not_all_come_are_an_error(cluster, connect, monkeypatch):
    producer, spans = connect(), {0: range(1), 3: range(1)}
    for number in spans:
        producer.produce("orders", "v", partition=number)
    producer.flush()
    with SideClient({"bootstrap.servers": cluster.bootstrap_servers}) as client:
        assert len(list(samples.read(client, "orders", spans))) == 2
        cluster.set_leader("orders", 3, -1)
        monkeypatch.setattr(samples, "TIMEOUT", 1)
        with pytest.raises(KafkaException, match="of 'orders' did not give its records"):
            list(samples.read(client, "orders", spans))


@pytest.mark.parametrize("look_up", ["describe", "are_compacted"])
def test_a_growth_is_planned_though_a_broker_does_not_answer_at_first(broker, monkeypatch, look_up):
    topic, real = broker.create_topic(2), getattr(topics, look_up)
    silences = [{topic: KafkaException(KafkaError(KafkaError._TIMED_OUT))}] * 2
    monkeypatch.setattr(
        topics,
        look_up,
        lambda side, names: silences.pop() if silences and topic in names else real(side, names),
    )
    growth = plan_growth(topic, 4, {"bootstrap.servers": broker.bootstrap, "partitioner": "java"})
    assert (growth.after, growth.is_compacted, silences) == (4, False, [])


def test_only_errors_that_may_pass_are_retried_and_only_for_so_long():
    errors = [LookupError(), LookupError(), ValueError(), LookupError()]

    def fail():
        raise errors.pop(0)

    def is_passing(error):
        return isinstance(error, LookupError)

    with pytest.raises(ValueError):  # noqa: PT011
        retry.retrying(fail, 60, is_passing)
    with pytest.raises(LookupError):
        retry.retrying(fail, 0, is_passing)
    assert [retry.pause(failures) for failures in (1, 2, 3, 10**6)] == [0.05, 0.1, 0.2, 1]
