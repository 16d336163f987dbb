"""Which bytes of an object are hashed. Placement is stored data, so these never change."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pickle
import uuid

import confluent_kafka
import pydantic
import pytest

from partitioners import ConfigError, Partitioner, create
from partitioners.strategies import Placement
from tests.support.registry import ProtoKey

COUNT = 1_000_003
OBJECTS = {"partitioner": "java", "partitioner.read": "objects"}
ID = "123e4567-e89b-12d3-a456-426614174000"
Region = enum.Enum("Region", {"BEIJING": "BJ"})
Tier = enum.IntEnum("Tier", {"GOLD": 1})
Pair = collections.namedtuple("Pair", "region id")


@dataclasses.dataclass
class Box:
    inner: object


class Model(pydantic.BaseModel):
    region: Region = pydantic.Field(alias="Region")


def by(field):
    return create(OBJECTS | {"partitioner.route.by": field})


def java(text):
    return confluent_kafka.murmur2(text, COUNT)


@pytest.mark.parametrize(
    ("given", "hashed"),
    [
        ("北京", b"\xe5\x8c\x97\xe4\xba\xac"),
        ("", b""),
        (bytearray(b"\0\xff"), b"\0\xff"),
        (1234, b"1234"),
        (-(2**70), b"-1180591620717411303424"),
        (True, b"true"),
        (False, b"false"),
        (uuid.UUID(ID.upper()), ID.encode()),
        (Region.BEIJING, b"BJ"),
        (Tier.GOLD, b"GOLD"),
    ],
)
def test_the_bytes_of_each_type(given, hashed):
    assert by("key").partition(given, COUNT) == java(hashed)
    assert list(by("key").partition_many([given], COUNT)) == [java(hashed)]
    assert by("key:inner").partition(Box(given), COUNT) == java(hashed)
    assert by("value:a").partition("k", COUNT, value={"a": given}) == java(hashed)
    assert by(lambda key, value, headers: key.inner).partition(Box(given), COUNT) == java(hashed)


@pytest.mark.parametrize("given", [1.0, decimal.Decimal(1), datetime.date.min, {"a": 1}, [1], ProtoKey()])
def test_a_type_with_several_spellings_is_refused(given):
    with pytest.raises(TypeError, match=r"route\.by=key:id"):
        by("key").partition(given, COUNT)
    with pytest.raises(ValueError, match=f"key:inner cannot be hashed: it is a {type(given).__name__}"):
        by("key:inner").partition(Box(given), COUNT)


@pytest.mark.parametrize(
    ("field", "key", "hashed"),
    [
        ("prefix", "BJ:1", b"BJ"),
        ("skip:2", 1234, b"34"),
        ("key:a.1.inner", {"a": [0, Box("x")]}, b"x"),
        ("key:7", {7: "int", "8": "text"}, b"int"),
        ("key:7", {7: "int", "7": "text"}, b"text"),
        ("key:items", {"items": 3}, b"3"),
        ("key:region", Pair("BJ", 1), b"BJ"),
        ("key:region", Model(Region="BJ"), b"BJ"),
        ("key:id", '{"id": 1.50}', b"1.50"),
        ("key:parent.id", ProtoKey(parent=ProtoKey(id=7)), b"7"),
        ("key:id", ProtoKey(), b"0"),
        ("key:tier", ProtoKey(), b"FREE"),
        ("key:tier", ProtoKey(tier=9), b"9"),
        ("key:past.0", ProtoKey(past=[1]), b"GOLD"),
        ("key:tiers.5", ProtoKey(tiers={5: 1}), b"GOLD"),
    ],
)
def test_what_a_field_finds(field, key, hashed):
    assert by(field).partition(key, COUNT) == java(hashed)


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("a", {"a": None}),
        ("a", collections.defaultdict(int)),
        ("a.2", {"a": [0]}),
        ("a.0", {"a": "text"}),
        ("other", Box(1)),
        ("__class__.__name__", Box(1)),
        ("parent.id", ProtoKey()),
        ("tiers.5", ProtoKey()),
        ("tiers.x", ProtoKey()),
    ],
)
def test_a_missing_field_is_an_error_and_the_object_is_unchanged(path, key):
    before = repr(key)
    with pytest.raises(ValueError, match=f"keyed record lacks the field key:{path}"):
        by(f"key:{path}").partition(key, COUNT)
    assert repr(key) == before


def test_a_tombstone_has_its_key_but_no_value():
    assert by("key:id").partition({"id": 1}, COUNT) == java(b"1")
    with pytest.raises(ValueError, match="tombstone"):
        by("json:id").partition("k", COUNT)
    assert (by("key:id").order, by("json:id").order) == ("key", "subkey")


def test_a_split_key_with_no_subkey_goes_to_its_lowest_partition():
    split = {"partitioner.route.by": "key:a", "partitioner.pins": "x=4-7", "partitioner.pins.subkey": "key:b"}
    rule = create(OBJECTS | split)
    assert {rule.partition({"a": "x", "b": b}, 12) for b in range(50)} == {4, 5, 6, 7}
    assert {rule.partition({"a": "x", "b": b}, 12) for b in (None, 1.5, {})} == {4}


def test_serialized_bytes_are_never_taken_for_the_object():
    with pytest.raises(ValueError, match="serialized bytes"):
        by("key").partition(b"\0\0\0\0\1\2k", COUNT)


def test_the_setting_is_stored_in_one_spelling():
    placement = Placement({**OBJECTS, "partitioner.route.by": " Value: $.a"}, 3)
    assert placement == Placement(
        {**OBJECTS, "partitioner.read": " Objects", "partitioner.route.by": "json:a"}, 3
    )
    assert '"partitioner.read":"objects","partitioner.route.by":"json:a"' in placement.to_json()
    assert Placement.from_json(placement.to_json()).build().reads_objects
    assert (
        Placement(OBJECTS | {"partitioner.read": "bytes"}, 3) == Placement("java", 3) != Placement(OBJECTS, 3)
    )
    assert pickle.loads(pickle.dumps(by("key"))).partition(7, COUNT) == java(b"7")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (OBJECTS | {"partitioner.read": True}, "'bytes' or 'objects'"),
        (OBJECTS | {"partitioner": "sticky"}, "not used by sticky"),
        ({"partitioner": "java", "partitioner.route.by": "key:id"}, "needs partitioner.read=objects"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        create(settings)


def test_a_users_own_rule_gets_the_fields_bytes_and_may_keep_a_setting_of_that_name():
    class Own(Partitioner):
        takes = ("read",)

        def partition(self, key, partitions):
            return int(self.settings["read"])

    assert create({"partitioner": Own, "partitioner.read": "3"}).partition(b"k", 5) == 3
    assert create(OBJECTS | {"partitioner": lambda key, _: len(key)}).partition(1234, 5) == 4
