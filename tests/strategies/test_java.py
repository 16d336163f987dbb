import inspect
import uuid

import confluent_kafka
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partitioners
from partitioners._native.rules import rule
from tests.support import recorded

java = partitioners.create("java")


def test_the_rule_is_compiled():
    assert rule.__file__.endswith((".so", ".pyd"))
    assert isinstance(java, rule.Rule)
    assert isinstance(java, partitioners.Partitioner)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_every_recorded_case(kind):
    cases = 0
    for row in recorded.rows("java"):
        for partitions, expected in recorded.placements(row).items():
            assert java.partition(kind(bytes.fromhex(row["key"])), partitions) == expected, row
            cases += 1
    assert cases >= 10_000


def test_the_hash_is_javas():
    for row in recorded.rows("java"):
        assert java.partition(bytes.fromhex(row["key"]), 2**31 - 1) == (int(row["murmur2"]) & 0x7FFFFFFF) % (
            2**31 - 1
        )


def test_text_is_hashed_as_javas_string_serializer_writes_it():
    for row in recorded.rows("java"):
        if row["serializer"] == "string":
            text = bytes.fromhex(row["input"]).decode("utf-16-be", "surrogatepass")
            assert java.partition(key=text, partitions=997) == java.partition(text, 997) == int(row["997"])


def test_many_keys_at_once():
    expected = recorded.java_placement(50)
    found = java.partition_many(iter(expected), 50)
    assert (found.typecode, list(found)) == ("i", list(expected.values()))


@given(st.binary(), st.integers(1, 2**31 - 1))
def test_agrees_with_librdkafka(key, partitions):
    assert java.partition(key, partitions) == confluent_kafka.murmur2(key, partitions)


def test_a_strided_view_is_its_bytes():
    assert java.partition(memoryview(b"T-T-0-1-2-4-")[::2], 15) == 10


@pytest.mark.parametrize("key", [1234, uuid.UUID(int=1), 1.5, True, ("a",)])
def test_a_key_with_no_obvious_bytes_points_to_the_serializers(key):
    with pytest.raises(TypeError, match=r"partitioners\.keys"):
        java.partition(key, 12)


@pytest.mark.parametrize("name", ["java", "single", "round_robin", "sticky"])
@pytest.mark.parametrize("partitions", [0, -1, 2**31, 2**64 + 12, -(2**70)])
def test_an_impossible_count_is_refused(name, partitions):
    with pytest.raises(ValueError, match="partition count"):
        partitioners.create(name).partition(b"key", partitions)


@pytest.mark.parametrize("partitions", [12.0, "12", None, True])
def test_a_count_must_be_an_int(partitions):
    with pytest.raises(TypeError, match="partition count"):
        java.partition(b"key", partitions)


def test_the_signature_is_visible():
    assert str(inspect.signature(java.partition)) == "(key, partitions, *, value=None, headers=None)"
