import dataclasses
import pickle
import threading

import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import ConfigError, MetadataError
from partitioners.cluster import topics as lookups
from tests.support.broker import wait_until
from tests.support.clients import METADATA_API, PRODUCE_API, deliver
from tests.support.recorded import java_placement

JAVA = dict(list(java_placement(12).items())[:200])
OFTEN = {"topic.metadata.refresh.interval.ms": 50, "metadata.max.age.ms": 60_000}


def refusal(producer, topic="orders"):
    with pytest.raises(MetadataError) as raised:
        producer.produce(topic, key="k")
    return raised.value


def goes_through(producer):
    try:
        producer.produce("orders", key="k")
    except MetadataError:
        return False
    return True


def test_no_request_is_made_per_record(connect, cluster):
    producer = connect()
    producer.prepare("orders")
    cluster.track_requests()
    deliver(producer, "orders", JAVA)
    assert cluster.count_requests(METADATA_API) < 10


def test_after_prepare_nothing_waits(connect, cluster):
    producer = connect()
    producer.prepare("orders", "other")
    cluster.go_down()
    producer.produce("orders", key="k")
    producer.produce("other", key="k")
    assert len(producer) >= 2


@pytest.mark.parametrize(
    ("code", "reason", "retriable"),
    [
        (KafkaError.UNKNOWN_TOPIC_OR_PART, "missing", True),
        (KafkaError.TOPIC_AUTHORIZATION_FAILED, "forbidden", False),
        (KafkaError.TOPIC_EXCEPTION, "invalid", False),
        (None, "unreachable", True),
    ],
)
def test_the_error_says_which_and_whether_to_retry(connect, cluster, code, reason, retriable):
    cluster.fail_topic("orders", code) if code else cluster.go_down()
    producer = connect({"partitioner.max.block.ms": 500})
    error = refusal(producer)
    assert isinstance(error, KafkaException)
    assert (error.topic, error.reason, error.retriable) == ("orders", reason, retriable)
    assert error.args[0].retriable() == retriable
    assert reason in str(error)
    assert pickle.loads(pickle.dumps(error)).reason == reason

    # Each call would take half a second if it waited again, and the test would time out.
    cluster.track_requests()
    for _ in range(2000):
        refusal(producer)
    assert cluster.count_requests(METADATA_API) < 50


@pytest.mark.parametrize("code", [KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED])
def test_a_topic_that_comes_right_needs_no_restart(connect, cluster, code):
    cluster.fail_topic("orders", code)
    producer = connect({"partitioner.max.block.ms": 300})
    refusal(producer)
    cluster.fail_topic("orders", KafkaError.NO_ERROR)
    wait_until(lambda: goes_through(producer))
    assert deliver(producer, "orders", JAVA) == list(JAVA.values())


def test_rights_that_are_taken_away(connect, cluster):
    producer = connect(OFTEN)
    producer.prepare("orders")
    cluster.fail_topic("orders", KafkaError.TOPIC_AUTHORIZATION_FAILED)
    wait_until(lambda: not goes_through(producer))
    assert refusal(producer).reason == "forbidden"


def test_the_first_wait_outlasts_a_topics_creation(connect, cluster):
    cluster.fail_topic("orders", KafkaError.UNKNOWN_TOPIC_OR_PART)
    threading.Timer(0.3, cluster.fail_topic, ["orders", KafkaError.NO_ERROR]).start()
    assert deliver(connect(), "orders", JAVA) == list(JAVA.values())


def test_a_slow_cluster_is_waited_for(connect, cluster):
    cluster.delay_replies(1200)
    producer = connect({"partitioner.max.block.ms": 30_000})
    producer.produce("orders", key="k")
    assert len(producer) == 1
    cluster.delay_replies(0)


def test_a_waiting_topic_does_not_hold_up_another(connect, cluster):
    cluster.fail_topic("absent", KafkaError.UNKNOWN_TOPIC_OR_PART)
    producer = connect({"partitioner.max.block.ms": 3_600_000})
    waiter = threading.Thread(target=pytest.raises, args=(RuntimeError, producer.produce, "absent"))
    waiter.start()
    assert deliver(producer, "orders", JAVA) == list(JAVA.values())
    producer.close()
    waiter.join()


def test_an_outage_keeps_the_count_and_produce_goes_on(connect, cluster, monkeypatch):
    real, replies = lookups.partitions, []
    monkeypatch.setattr(lookups, "partitions", lambda *asked: replies.append(real(*asked)) or replies[-1])
    producer = connect(OFTEN | {"partitioner.max.block.ms": 1000, "reconnect.backoff.max.ms": 100})
    producer.prepare("orders")
    cluster.go_down()
    wait_until(lambda: any(reply.error for reply in replies))
    landed = {}
    for key in JAVA:
        producer.produce("orders", key=key, on_delivery=lambda _, m: landed.update({m.key(): m.partition()}))
    cluster.come_up()
    assert producer.flush(60) == 0
    assert landed == JAVA


def test_a_reply_with_too_few_partitions_is_not_believed(connect, monkeypatch, caplog):
    producer = connect(OFTEN)
    producer.prepare("orders")
    real, short_replies = lookups.partitions, []

    def shortened(*arguments):
        short_replies.append(dataclasses.replace(real(*arguments), count=5))
        return short_replies[-1]

    monkeypatch.setattr(lookups, "partitions", shortened)
    wait_until(lambda: len(short_replies) > 5)
    assert deliver(producer, "orders", JAVA) == list(JAVA.values())
    producer.close()
    assert caplog.text.count("keeping 12") == 1


def test_only_keyless_records_avoid_a_partition_with_no_leader(connect, cluster):
    home = JAVA[b""]
    cluster.set_leader("orders", home, -1)
    producer = connect({"partitioner.sticky.bytes": 0})
    assert sorted(deliver(producer, "orders", [None] * 22)) == sorted([*(set(range(12)) - {home})] * 2)
    threading.Timer(0.2, cluster.set_leader, ["orders", home, 1]).start()
    assert deliver(producer, "orders", [b""]) == [home]
    wait_until(lambda: home in deliver(producer, "orders", [None] * 12))


def test_settings_that_do_not_fit_the_topic(connect):
    with pytest.raises(ConfigError, match=r"'orders'.*has only 12"):
        connect({"partitioner.partitions": 13}).prepare("orders")


@pytest.mark.parametrize(
    ("topic", "error"), [(b"orders", TypeError), ("a\0b", MetadataError), ("x" * 600, MetadataError)]
)
def test_a_bad_topic_name(connect, topic, error):
    with pytest.raises(error, match="topic"):
        connect().produce(topic)


def test_prepare_waits_even_where_produce_may_not(connect):
    producer = connect({"partitioner.max.block.ms": 0})
    producer.prepare("orders")
    assert deliver(producer, "orders", JAVA) == list(JAVA.values())


def test_each_prepared_topic_has_a_wait_of_its_own(connect, cluster):
    producer = connect()
    producer.prepare("orders")
    cluster.delay_replies(50)
    topics = [f"topic-{number}" for number in range(40)]
    producer.prepare(*topics, timeout=1)
    assert all(len(producer.partition_counts(topic)) == 4 for topic in topics)


def test_a_failed_delivery_brings_the_refresh_forward(connect, cluster, monkeypatch):
    producer, real, replies = connect(), lookups.partitions, []
    producer.prepare("orders")
    monkeypatch.setattr(lookups, "partitions", lambda *asked: replies.append(real(*asked)) or replies[-1])
    cluster.fail_requests(PRODUCE_API, KafkaError.INVALID_RECORD)
    producer.produce("orders", key="k")
    wait_until(lambda: replies)
