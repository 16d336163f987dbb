import copy
from collections import Counter

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.serialization import IntegerSerializer

from partitioners import Partitioner, Producer, SerializingProducer, create
from tests.support.clients import deliver, read_all
from tests.support.recorded import java_placement

JAVA = java_placement(12)


def test_every_recorded_key_lands_where_java_put_it(connect):
    producer = connect()
    assert isinstance(producer, confluent_kafka.Producer)
    assert deliver(producer, "orders", JAVA) == list(JAVA.values())


@pytest.mark.parametrize("key", ["1234", b"1234", bytearray(b"1234"), memoryview(b"1234")])
def test_the_key_is_sent_as_given(connect, cluster, key):
    assert deliver(connect(), "orders", [key]) == [JAVA[b"1234"]]
    assert [record.key() for record in read_all(cluster.bootstrap_servers, "orders")] == [b"1234"]


def test_positional_arguments(connect, cluster):
    producer, reports = connect(), []
    producer.produce("orders", b"first", b"kafka")
    producer.produce("orders", b"second", b"kafka", -1, lambda *r: reports.append(r), None, 1234, {"h": b"v"})
    assert len(producer) == 2
    assert producer.flush() == 0
    first, second = read_all(cluster.bootstrap_servers, "orders")
    assert (first.value(), first.partition()) == (b"first", JAVA[b"kafka"])
    assert (second.value(), second.timestamp()[1], second.headers()) == (b"second", 1234, [("h", b"v")])
    assert len(reports) == 1


def test_each_way_to_give_a_callback(connect):
    called = []
    producer = connect({"on_delivery": lambda *_: called.append("default")})
    producer.produce("orders", key="k")
    producer.produce("orders", key="k", callback=lambda *_: called.append("callback"))
    producer.produce(topic="orders", key="k", on_delivery=lambda *_: called.append("on_delivery"))
    while len(called) < 3:
        producer.poll(timeout=0.1)
    assert called == ["default", "callback", "on_delivery"]


@pytest.mark.parametrize(("partition", "expected"), [(0, 0), (5, 5), (-1, JAVA[b""]), (None, JAVA[b""])])
def test_an_explicit_partition_wins(connect, partition, expected):
    assert deliver(connect(), "orders", [b""], partition=partition) == [expected]


def test_an_explicit_partition_beyond_the_topic_fails_as_before(connect):
    producer = connect()
    producer.prepare("orders")
    with pytest.raises(KafkaException) as raised:
        producer.produce("orders", partition=12)
    assert raised.value.args[0].code() == KafkaError._UNKNOWN_PARTITION


@pytest.mark.parametrize(
    ("settings", "record", "error"),
    [
        ({}, {"key": 7}, TypeError),
        ({}, {"key": 7, "partition": 0}, TypeError),
        ({}, {"key": "\ud800"}, UnicodeEncodeError),
        ({}, {"value": {}}, TypeError),
        ({"partitioner": lambda key, partitions: -1}, {}, ValueError),
        ({"partitioner.route.by": "header:tenant"}, {"key": "k"}, ValueError),
    ],
)
def test_nothing_is_sent_on_an_error(connect, settings, record, error):
    producer = connect(settings)
    with pytest.raises(error):
        producer.produce("orders", **record)
    assert len(producer) == 0


def test_a_full_queue_is_still_a_buffer_error(connect):
    producer = connect({"queue.buffering.max.messages": 1})
    producer.produce("orders")
    with pytest.raises(BufferError):
        producer.produce("orders")


def test_routing_by_a_field_leaves_the_key_alone(connect, cluster):
    deliver(connect({"partitioner.route.by": "header:t"}), "orders", ["own"], headers={"t": "kafka"})
    [record] = read_all(cluster.bootstrap_servers, "orders")
    assert (record.key(), record.partition()) == (b"own", JAVA[b"kafka"])


@pytest.mark.parametrize("partitioner", ["round_robin", create("round_robin")])
def test_keyless_state_is_per_topic(connect, partitioner):
    producer = connect({"partitioner": partitioner})
    landed = Counter()
    for _ in range(8):
        for topic in ("left", "right"):
            producer.produce(topic, on_delivery=lambda _, m: landed.update([(m.topic(), m.partition())]))
    producer.flush()
    assert list(landed.values()) == [2] * 8


def test_the_callers_mapping_is_not_changed(cluster):
    settings = {
        "bootstrap.servers": cluster.bootstrap_servers,
        "partitioner": "java",
        "default.topic.config": {"acks": "all"},
        "partitioner.topics": {"audit": {"partitioner": "single", "partitioner.max.block.ms": 5000}},
    }
    before = copy.deepcopy(settings)
    with Producer(settings) as producer:
        assert deliver(producer, "audit", ["a", "b", "c"]) == [0, 0, 0]
    assert settings == before


def test_settings_as_keywords(cluster):
    with Producer(
        {"partitioner": "single"}, partitioner="java", **{"bootstrap.servers": cluster.bootstrap_servers}
    ) as producer:
        assert deliver(producer, "orders", ["kafka"]) == [JAVA[b"kafka"]]


def test_your_own_class_is_built_once_per_topic_and_closed(connect):
    events = []

    class Last(Partitioner):
        def __init__(self, topic, settings):
            super().__init__(topic, settings)
            events.append(("built", topic))

        def partition(self, key, partitions):
            return partitions - 1

        def close(self):
            events.append(("closed", self.topic))

    with connect({"partitioner": Last}) as producer:
        assert deliver(producer, "orders", "ab") + deliver(producer, "small", "ab") == [11, 11, 3, 3]
    producer.close()
    assert sorted(events) == [
        (event, topic) for event in ("built", "closed") for topic in ("orders", "small")
    ]


def test_a_subclass_can_wrap_produce(connect):
    class Prefixing(Producer):
        _sender = "a name of its own"

        def produce(self, topic, key, **more):
            super().produce(topic, key="ka" + key, **more)

    assert deliver(connect(kind=Prefixing), "orders", ["fka"]) == [JAVA[b"kafka"]]


def test_the_serializing_producer_hashes_the_serialized_key(connect, cluster):
    serializers = {"key.serializer": IntegerSerializer(), "value.serializer": lambda value, _: value.upper()}
    with connect(serializers, kind=SerializingProducer[int, str]) as producer:
        assert isinstance(producer, confluent_kafka.SerializingProducer)
        producer.produce("orders", 1234, "paid")
    [record] = read_all(cluster.bootstrap_servers, "orders")
    assert (record.key(), record.value()) == (b"\0\0\x04\xd2", b"PAID")
    assert record.partition() == JAVA[record.key()]
