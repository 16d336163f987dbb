"""Schema Registry's bytes, where a partitioner sees nothing else."""

import confluent_kafka
import pyarrow as pa
import pytest

from partitioners import ConfigError, create, keys
from tests.support import registry
from tests.support.registry import AVRO_KEY, IN_HEADER, ProtoKey, serialized

REGIONS = {"partitioner": "region", "partitioner.regions": "BJ=0-3; SH=4-6; *"}
LONG = "n" * 200
NAMING = {
    "partitioner.regions": REGIONS,
    "partitioner.pins": {"partitioner": "java", "partitioner.pins": f"BJ:1=3; {LONG}=4"},
    "partitioner.hot.keys": {
        "partitioner": "hot_key",
        "partitioner.hot.mode": "isolate",
        "partitioner.hot.keys": "BJ:1=3",
    },
}
FORMATS = {
    "avro": lambda conf: (registry.avro(conf=conf), "BJ:1"),
    "avro record": lambda conf: (registry.avro(AVRO_KEY, conf), {"region": "BJ:1", "id": 1}),
    "json": lambda conf: (registry.json_schema(conf=conf), {"region": "BJ:1"}),
    "protobuf": lambda conf: (registry.protobuf(conf), ProtoKey(region="BJ:1")),
}


@pytest.mark.parametrize("conf", [None, IN_HEADER], ids=["frame", "header"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_name_that_the_encoding_hides_is_an_error(kind, conf):
    headers = []
    key = serialized(*FORMATS[kind](conf), headers)
    for setting, settings in NAMING.items():
        with pytest.raises(ConfigError, match=rf"names in {setting}\. Set partitioner\.read=objects"):
            create(settings).partition(key, 12, headers=headers)


def test_columns_long_names_and_skipped_frames_are_checked_too():
    key = serialized(registry.avro(), "BJ:1")
    for column in ([key], pa.array([key])):
        with pytest.raises(ConfigError, match="read=objects"):
            create(REGIONS).partition_many(column, 12)
    pinned = NAMING["partitioner.pins"]
    with pytest.raises(ConfigError, match="read=objects"):
        create(pinned | {"partitioner.route.by": "skip:5"}).partition(key, 12)
    with pytest.raises(ConfigError, match="read=objects"):
        create(pinned).partition(serialized(registry.avro(), LONG), 12)


def test_keys_that_are_placed_rightly_stay_where_they_are():
    framed, other = (serialized(registry.avro(), key) for key in ("BJ:1", "XX:1"))
    # The first is also Avro's "BJ" under schema 1.
    for key in (keys.int64(0x0104424A), keys.int32(7), bytes(16), other):
        assert create("java").partition(key, 12) == confluent_kafka.murmur2(key, 12)
        assert create({"partitioner": "java", "partitioner.pins": "BJ=3"}).partition(key, 12) == (
            confluent_kafka.murmur2(key, 12)
        )
        assert create(REGIONS).partition(key, 12) >= 7
    own_layout = create(
        {"partitioner": "java", "partitioner.route.by": "skip:4", "partitioner.pins": "123=3"}
    )
    assert own_layout.partition(keys.int32(7) + b"5123", 12) == confluent_kafka.murmur2(b"5123", 12)
    assert own_layout.partition(keys.int32(7) + b"5\x03123", 12) == confluent_kafka.murmur2(b"5\x03123", 12)
    binary = create({"partitioner": "java", "partitioner.pins": "hex:ff=3"})
    assert binary.partition(bytes(8) + b"\x01\xff", 12) == confluent_kafka.murmur2(bytes(8) + b"\x01\xff", 12)
    for field, name in (("key", framed), ("skip:5", framed[5:]), ("skip:6", b"BJ:1")):
        pins = {"partitioner.pins": {name: 11, b"BJ:1": 11}, "partitioner.route.by": field}
        assert create({"partitioner": "java"} | pins).partition(framed, 12) == 11


@pytest.mark.parametrize("conf", [None, IN_HEADER], ids=["frame", "header"])
def test_json_fields_read_framed_json(conf):
    value = serialized(registry.json_schema(conf=conf), {"a": {"b": "TT0124"}}, [])
    by_field = create({"partitioner": "java", "partitioner.route.by": "json:a.b"})
    assert by_field.partition("k", 15, value=value) == confluent_kafka.murmur2(b"TT0124", 15)
    with pytest.raises(ValueError, match=r"not JSON.*read=objects"):
        by_field.partition("k", 15, value=serialized(registry.avro(), "text"))


def test_a_split_keeps_framed_values_where_it_has_always_put_them():
    split = create({"partitioner": "java", "partitioner.pins": "k=4-7", "partitioner.pins.subkey": "json:a"})
    values = [serialized(registry.json_schema(), {"a": number}) for number in range(20)]
    assert {split.partition("k", 12, value=value) for value in values} == {4}
    assert {split.partition("k", 12, value=value[5:]) for value in values} == {4, 5, 6, 7}
