import contextlib
import logging
import threading
import time
import traceback

import confluent_kafka
import pytest
from confluent_kafka import admin

from partitioners import MetadataError, Producer
from tests.support import java
from tests.support.broker import PASSWORD, USER, wait_until
from tests.support.clients import deliver, partitions_by_key, read_all
from tests.support.recorded import java_placement

KEYS = list(java_placement(12))
SOME = KEYS[:100]
OFTEN = {"topic.metadata.refresh.interval.ms": 200}


def connect(broker, settings=None):
    return Producer(
        {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "log_level": 0} | (settings or {})
    )


def where_java_puts(keys, partitions):
    return [java_placement(partitions)[key] for key in keys]


def test_java_and_python_agree_on_one_topic(broker):
    topic = broker.create_topic(15)
    from_java = java.produce(broker.bootstrap, topic, KEYS)
    with connect(broker) as producer:
        assert deliver(producer, topic, KEYS) == from_java
    records = read_all(broker.bootstrap, topic)
    assert len(records) == 2 * len(KEYS)
    assert all(len(partitions) == 1 for partitions in partitions_by_key(records).values())
    stock = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap})
    assert deliver(stock, topic, SOME) != from_java[: len(SOME)]


def test_growth_is_followed_unless_the_count_is_pinned(broker):
    topic = broker.create_topic(3)
    with connect(broker, OFTEN) as free, connect(broker, OFTEN | {"partitioner.partitions": 3}) as pinned:
        assert deliver(free, topic, SOME) == deliver(pinned, topic, SOME) == where_java_puts(SOME, 3)
        broker.grow_topic(topic, 12)
        wait_until(lambda: deliver(free, topic, SOME) == where_java_puts(SOME, 12))
        assert deliver(pinned, topic, SOME) == where_java_puts(SOME, 3)


def recreate_smaller(broker, producer):
    topic = broker.create_topic(50)
    assert deliver(producer, topic, SOME) == where_java_puts(SOME, 50)
    wait_until(lambda: producer._Producer__watcher._topics[topic].view.topic_id)
    broker.delete_topic(topic)
    return broker.create_topic(3, topic)


def test_a_topic_recreated_smaller_is_found_by_the_refresh(broker, caplog):
    with connect(broker, broker.sasl | OFTEN | {"allow.auto.create.topics": False}) as producer:
        topic = recreate_smaller(broker, producer)
        wait_until(lambda: "from 50 to 3" in caplog.text)
        assert deliver(producer, topic, SOME) == where_java_puts(SOME, 3)


@pytest.mark.parametrize("call", ["produce", "produce_batch"])
def test_a_topic_recreated_smaller_is_found_when_librdkafka_refuses_a_partition(broker, call):
    # Nothing tells a lone `produce` of the change until it picks a partition that is gone.
    keys = sorted(SOME, key=java_placement(50).get, reverse=call == "produce")
    with connect(broker, {"allow.auto.create.topics": False}) as producer:
        topic = recreate_smaller(broker, producer)
        producer.list_topics(topic, 10)
        if call == "produce":
            deliver(producer, topic, keys)
        else:
            assert producer.produce_batch(topic, [{"key": key} for key in keys]) == len(keys)
    expected = {key: {java_placement(3)[key]} for key in keys}
    assert partitions_by_key(read_all(broker.bootstrap, topic)) == expected


def test_a_missing_topic_is_created_only_if_the_settings_allow(broker):
    settings = {"allow.auto.create.topics": False, "partitioner.max.block.ms": 1000}
    with connect(broker, settings) as producer, pytest.raises(MetadataError, match="missing"):
        producer.produce("not-there")
    with connect(broker) as producer:
        assert deliver(producer, "not-there", ["k"]) == [0]


def test_a_forbidden_topic(broker):
    topic = broker.create_topic(3)
    resource = admin.ResourceType.TOPIC, topic, admin.ResourcePatternType.LITERAL
    denial = admin.AclBinding(
        *resource, f"User:{USER}", "*", admin.AclOperation.ALL, admin.AclPermissionType.DENY
    )
    broker.admin.create_acls([denial])[denial].result()
    anyone = None, None, admin.AclOperation.ANY, admin.AclPermissionType.ANY
    wait_until(lambda: broker.admin.describe_acls(admin.AclBindingFilter(*resource, *anyone)).result())
    with connect(broker, broker.sasl) as producer, pytest.raises(MetadataError, match="forbidden"):
        producer.produce(topic)


def test_no_error_or_log_shows_a_credential(broker, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    wrong = PASSWORD + "-mistyped"
    settings = broker.sasl | {"sasl.password": wrong, "partitioner.max.block.ms": 1000, "log_level": 7}
    shown = []
    for mistake in [
        {},
        {"acks": 1},
        {"partitioner": None},
        {"partitioner.password": wrong},
        {"partitioner.topics": {"a": {"partitioner": "java", "sasl.password": wrong}}},
        {"partitioner.topics": f'{{"a": {{"sasl.password": "{wrong}"'},
    ]:
        with (
            pytest.raises((MetadataError, ValueError)) as raised,
            connect(broker, settings | mistake) as producer,
        ):
            producer.produce("orders")
        shown += traceback.format_exception(raised.value)
    assert PASSWORD not in "".join([*shown, caplog.text, *capfd.readouterr()])


@pytest.mark.own_broker
def test_a_killed_broker_loses_doubles_and_reorders_nothing(broker):
    topic, reports, sent = broker.create_topic(12), [], 0
    restart = threading.Thread(target=lambda: (broker.kill(), broker.start()))
    settings = OFTEN | {"linger.ms": 1, "batch.num.messages": 50, "reconnect.backoff.max.ms": 500}
    with connect(broker, settings) as producer:

        def stream_until(condition):
            nonlocal sent
            while not condition():
                with contextlib.suppress(BufferError):
                    for _ in range(20):
                        key = SOME[sent % len(SOME)]
                        producer.produce(
                            topic, str(sent), key, on_delivery=lambda error, _: reports.append(error)
                        )
                        sent += 1
                producer.poll(0)
                time.sleep(0.002)

        stream_until(lambda: len(reports) > 3000)
        restart.start()
        stream_until(lambda: not restart.is_alive())
        queued_in_outage = sent
        stream_until(lambda: len(reports) > queued_in_outage)
    assert reports == [None] * sent
    numbers = {key: [] for key in SOME}
    for record in read_all(broker.bootstrap, topic):
        assert record.partition() == java_placement(12)[record.key()]
        numbers[record.key()].append(int(record.value()))
    assert numbers == {key: list(range(first, sent, len(SOME))) for first, key in enumerate(SOME)}


def test_a_batch_that_goes_one_by_one_is_placed_again_when_the_topic_proves_smaller(broker):
    keys = [key for key in SOME if java_placement(50)[key] >= 3]
    with connect(broker, {"allow.auto.create.topics": False}) as producer:
        topic = recreate_smaller(broker, producer)
        producer.list_topics(topic, 10)
        assert producer.produce_batch(topic, [{"key": key, "timestamp": 1} for key in keys]) == len(keys)
    assert partitions_by_key(read_all(broker.bootstrap, topic)) == {k: {java_placement(3)[k]} for k in keys}
