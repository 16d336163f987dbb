"""SerializingProducer with the real Avro, Protobuf and JSON Schema serializers."""

import dataclasses
import threading

import confluent_kafka
import pytest
from confluent_kafka import KafkaError
from confluent_kafka.error import ValueSerializationError

from partitioners import ConfigError, SerializingProducer, create, install
from partitioners._native.rules.spans import to_bytes
from tests.producer.test_managed import Topic, rule
from tests.support import registry
from tests.support.broker import wait_until
from tests.support.clients import deliver, read_all
from tests.support.registry import AVRO_KEY, IN_HEADER, ProtoKey, serialized

OBJECTS = {"partitioner.read": "objects"}
REGIONS = {"partitioner": "region", "partitioner.regions": "BJ=0-3; SH=4-6; *"}
BY_ID = OBJECTS | {"partitioner.route.by": "key:id"}
POOLS = {"BJ": {0, 1, 2, 3}, "SH": {4, 5, 6}, "XX": {7, 8, 9, 10, 11}}


@dataclasses.dataclass
class Key:
    region: str
    id: int


def java(key, count=12):
    return confluent_kafka.murmur2(str(key).encode(), count)


FORMATS = {
    "avro": lambda conf: (registry.avro(AVRO_KEY, conf, to_dict=lambda key, _: vars(key)), Key),
    "json": lambda conf: (registry.json_schema(conf=conf), dict),
    "protobuf": lambda conf: (registry.protobuf(conf), ProtoKey),
}


@pytest.mark.parametrize("conf", [None, IN_HEADER], ids=["frame", "header"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_composite_key_goes_to_its_region_and_is_sent_as_the_serializer_wrote_it(
    cluster, connect, kind, conf
):
    serializer, make = FORMATS[kind](conf)
    settings = REGIONS | BY_ID | {"partitioner.region.from": "key:region", "key.serializer": serializer}
    producer, expected = connect(settings, SerializingProducer), {}
    for region in POOLS:
        for number in range(40):
            key, headers = make(region=region, id=number), [("own", b"1")]
            producer.produce("orders", key, region, headers=list(headers))
            expected[serialized(serializer, key, headers)] = headers
    assert producer.flush(30) == 0
    records = read_all(cluster.bootstrap_servers, "orders")
    assert {record.key(): record.headers() for record in records} == expected
    assert {r: {each.partition() for each in records if each.value() == r.encode()} for r in POOLS} == POOLS


def test_a_text_key_is_refused_as_bytes_and_placed_as_plain_text_as_an_object(connect):
    keys = [f"{region}:{number}" for region in POOLS for number in range(10)]
    settings = REGIONS | {"key.serializer": registry.avro()}
    as_bytes = connect(settings, SerializingProducer)
    for key in ("BJ:1", "BJ", "XX:1"):
        with pytest.raises(ConfigError, match=r"partitioner\.regions\. Set partitioner\.read=objects"):
            as_bytes.produce("orders", key)
    assert deliver(as_bytes, "orders", ["BJ:1"], partition=9) == [9]
    as_objects = connect(settings | OBJECTS, SerializingProducer)
    assert deliver(as_objects, "orders", keys) == deliver(connect(REGIONS), "orders", keys)


def test_a_number_that_its_encoding_hides_is_refused(connect):
    settings = {"partitioner.pins": "42=3", "key.serializer": registry.avro("long", IN_HEADER)}
    with pytest.raises(ConfigError, match=r"partitioner\.pins"):
        connect(settings, SerializingProducer).produce("orders", 42, headers=[])
    assert deliver(connect(settings | OBJECTS, SerializingProducer), "orders", [42], headers=[]) == [3]


def test_names_that_are_written_for_framed_bytes_still_work(connect):
    serializer = registry.avro()
    hot, other = serialized(serializer, "acme"), serialized(serializer, "globex")
    producer = connect(
        {"partitioner.pins": f"hex:{hot.hex()}=11", "key.serializer": serializer}, SerializingProducer
    )
    assert deliver(producer, "orders", ["acme", "globex"]) == [11, confluent_kafka.murmur2(other, 12)]


def test_each_topic_reads_as_its_own_settings_say(cluster, connect):
    cluster.create_topic("audit", 12)
    serializer, keys = registry.avro("long"), range(20)
    producer = connect(
        OBJECTS | {"partitioner.topics": {"audit": "java"}, "key.serializer": serializer}, SerializingProducer
    )
    assert deliver(producer, "orders", keys) == [java(key) for key in keys]
    assert deliver(producer, "audit", keys) == [
        confluent_kafka.murmur2(serialized(serializer, key), 12) for key in keys
    ]


def test_a_stock_serializing_producer_reads_objects_under_install(cluster):
    cluster.create_topic("other", 12)
    serializer, keys = registry.avro("long"), range(20)
    with install({"partitioner.topics": {"orders": {"partitioner": "java"} | OBJECTS}}):
        producer = confluent_kafka.SerializingProducer(
            {"bootstrap.servers": cluster.bootstrap_servers, "key.serializer": serializer}
        )
    with producer:
        assert deliver(producer, "orders", keys) == [java(key) for key in keys]
        assert deliver(producer, "other", keys) == [
            confluent_kafka.consistent(serialized(serializer, key), 12) for key in keys
        ]


def test_fields_are_read_before_a_serializer_changes_the_object(connect):
    def encrypt(key, _):
        key["id"] = "secret"
        return b"secret"

    producer = connect(BY_ID | {"key.serializer": encrypt}, SerializingProducer)
    assert deliver(producer, "orders", [{"id": n} for n in range(9)]) == [java(n) for n in range(9)]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "partitioner.route.by": "header:h",
            "partitioner.pins": "x=0-3",
            "partitioner.pins.subkey": "json:a",
        },
    ],
)
def test_a_producer_that_sees_only_bytes_refuses(connect, settings):
    with pytest.raises(ConfigError, match="SerializingProducer"):
        connect(OBJECTS | settings).produce("orders", b"{}", b"k", headers={"h": "x"})


@pytest.mark.parametrize("read", ["bytes", "objects"])
def test_a_batch_is_serialized(cluster, connect, read):
    serializer = registry.json_schema(conf=IN_HEADER)
    settings = {"partitioner.read": read, "partitioner.route.by": "json:id", "value.serializer": serializer}
    producer, shared = connect(settings | {"message.max.bytes": 2000}, SerializingProducer), []
    messages = [{"key": "k", "value": {"id": n}, "headers": shared, "_error": "old"} for n in range(9)]
    with pytest.raises(ValueSerializationError) as refusal:
        producer.produce_batch("orders", [*messages, {"value": 1, "headers": []}])
    assert (refusal.value.__notes__, len(producer)) == (["in the message at index 9"], 0)
    large = {"value": {"id": "x" * 3000}, "headers": shared}
    assert producer.produce_batch("orders", [*messages, large]) == 9
    assert large["_error"].code() == KafkaError.MSG_SIZE_TOO_LARGE
    assert messages == [{"key": "k", "value": {"id": n}, "headers": []} for n in range(9)]
    expected = {serialized(serializer, {"id": n}, []): (java(n), 1) for n in range(9)}
    assert producer.close(30) == 0
    records = read_all(cluster.bootstrap_servers, "orders")
    assert {record.value(): (record.partition(), len(record.headers())) for record in records} == expected


def test_a_record_that_a_growth_holds_keeps_the_fields_that_it_was_produced_with(broker):
    stable = {"partitioner": "stable", "partitioner.base": 2}
    moves, stays = (next(n for n in range(99) if create(stable).partition(str(n), 3) == p) for p in (2, 0))
    topic = broker.create_topic(2)
    settings = {"bootstrap.servers": broker.bootstrap, "key.serializer": registry.avro(AVRO_KEY)}
    settings |= {"topic.metadata.refresh.interval.ms": 100, "log_level": 0, "linger.ms": 20_000}
    with SerializingProducer(settings | stable | BY_ID) as producer:
        key = {"region": "BJ", "id": moves}
        producer.produce(topic, key, "old")
        broker.grow_topic(topic, 3)
        wait_until(lambda: producer.stats()["topics"][topic]["placement"]["partitions"] == 3)
        producer.produce(topic, key, "held")
        key["id"] = stays
        assert producer.stats()["topics"][topic]["held"] == 1
    assert [r.partition() for r in read_all(broker.bootstrap, topic) if r.value() == b"held"] == [2]


def test_a_held_record_meets_a_later_rule_as_it_was_when_produced(broker):
    def by(field):
        return rule("java", **OBJECTS, **{"partitioner.route.by": field})

    topic, errors = Topic(broker), []
    topic.cut(by("key:id"))
    regions = [f"r{n}" for n in range(30) if java(f"r{n}", 4) not in (java(1, 4), java("later", 4))]
    serializers = {
        "key.serializer": lambda key, _: key["region"],
        "value.serializer": lambda v, _: to_bytes(v),
    }
    with SerializingProducer(topic.settings | serializers) as producer:
        producer.prepare(topic.name)
        topic.propose(by("key:region"))
        topic.wait_until_ready()
        for region in regions:
            key = {"id": 1, "region": region, "shop": region}
            producer.produce(topic.name, key, region)
            key["shop"] = "later"
        uncopyable = {"id": 1, "region": regions[0], "shop": "x", "lock": threading.Lock()}
        producer.produce(topic.name, uncopyable, "lost", on_delivery=lambda error, _: errors.append(error))
        key = {"id": 1, "region": regions[0], "shop": regions[0]}
        producer.produce(topic.name, key, memoryview(regions[0].encode()))
        regions.append(regions[0])
        assert topic.stats(producer)["held"] == len(regions) + 1
        topic.cut(by("key:shop"))
    assert [record[:2] for record in topic.records()] == sorted((r.encode(), java(r, 4)) for r in regions)
    assert "could not be copied" in errors[0].str()


def test_a_managed_topics_first_record_need_not_be_copyable(broker):
    topic = Topic(broker)
    topic.cut(rule("java", **BY_ID))
    with SerializingProducer(topic.settings | {"key.serializer": lambda *_: b"k"}) as producer:
        assert deliver(producer, topic.name, [{"id": 7, "lock": threading.Lock()}]) == [java(7, 4)]


def test_the_next_rule_reads_a_field_as_it_was_before_the_serializer(broker):
    def encrypt(key, _):
        key["shop"] = "secret"
        return b"secret"

    topic, by_shop = Topic(broker), rule("java", **OBJECTS, **{"partitioner.route.by": "key:shop"})
    topic.cut(rule("java", **BY_ID))
    shops = [f"s{n}" for n in range(30) if java(f"s{n}", 4) != java(1, 4)]
    with SerializingProducer(topic.settings | {"key.serializer": encrypt}) as producer:
        producer.prepare(topic.name)
        topic.propose(by_shop)
        topic.wait_until_ready()
        for shop in shops:
            producer.produce(topic.name, {"id": 1, "shop": shop}, shop)
        topic.cut(by_shop)
    assert [record[:2] for record in topic.records()] == sorted((s.encode(), java(s, 4)) for s in shops)


def test_a_prefix_that_the_encoding_would_split_is_refused(connect):
    by_prefix, keys = {"partitioner.route.by": "prefix"}, [f"acme:{10**n}" for n in range(5)]
    avro = by_prefix | {"key.serializer": registry.avro()}
    naive = create({"partitioner": "java"} | by_prefix)
    assert len({naive.partition(serialized(registry.avro(), key), 12) for key in keys}) > 1
    protobuf = by_prefix | {"key.serializer": registry.protobuf()}
    for settings, key in ((avro, keys[0]), (protobuf, ProtoKey(region=keys[0]))):
        with pytest.raises(ConfigError, match=r"spread one prefix.*read=objects"):
            connect(settings, SerializingProducer).produce("orders", key)
    assert set(deliver(connect(avro | OBJECTS, SerializingProducer), "orders", keys)) == {java("acme")}
    in_json = connect(
        by_prefix | {"key.serializer": registry.json_schema({"type": "string"})}, SerializingProducer
    )
    assert len(set(deliver(in_json, "orders", keys))) == 1


def test_a_composite_key_is_refused_by_the_setting_that_cannot_read_it():
    with pytest.raises(TypeError, match=r"partitioner\.region\.from=key:"):
        create(REGIONS | BY_ID).partition({"id": 1}, 12)
