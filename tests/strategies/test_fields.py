import pytest

from partitioners import ConfigError, create
from tests.support.recorded import java_placement

JAVA = java_placement(997)
HOME = JAVA[b"TT0124"]


def tenant(key, value, headers):
    return dict(headers).get("tenant")


def routed(field, **more):
    return create({"partitioner": "java", "partitioner.route.by": field, **more})


@pytest.mark.parametrize(
    ("field", "record", "order"),
    [
        ("key", {"key": "TT0124"}, "key"),
        ("prefix", {"key": "TT0124:a:b"}, "key"),
        (" Prefix ", {"key": "TT0124"}, "key"),
        ("skip:5", {"key": b"\0\0\0\0\7TT0124"}, "key"),
        ("SKIP : 0", {"key": "TT0124"}, "key"),
        ("header:Tenant", {"key": "k", "headers": {"Tenant": "TT0124", "tenant": "other"}}, "subkey"),
        ("header:t", {"key": "k", "headers": [("t", b"first"), ("t", b"TT0124")]}, "subkey"),
        ("header:t", {"key": None, "headers": [("t", b"TT0124")]}, "subkey"),
        ("json:a.id", {"key": "k", "value": '{"a": {"id": "TT\\u0030124"}}'}, "subkey"),
        ("json:$.a.1", {"key": "k", "value": b'{"a": ["x", "TT0124"]}'}, "subkey"),
        (tenant, {"key": "k", "headers": {"tenant": "TT0124"}}, "subkey"),
        (f"call:{__name__}:tenant", {"key": "k", "headers": {"tenant": "TT0124"}}, "subkey"),
    ],
)
def test_the_field_is_hashed_in_place_of_the_key(field, record, order):
    assert routed(field).partition(partitions=997, **record) == HOME
    assert routed(field).order == order


@pytest.mark.parametrize(
    ("separator", "key"),
    [("|", "TT0124|a:b"), ("--", "TT0124--a"), (" ", "TT0124 a"), ("hex:00", b"TT0124\0a")],
)
def test_other_separators(separator, key):
    assert routed("prefix", **{"partitioner.separator": separator}).partition(key, 997) == HOME


def test_an_empty_field_is_a_key_like_any_other():
    assert routed("prefix").partition(":rest", 997) == routed("skip:2").partition("ab", 997) == JAVA[b""]


def test_a_json_number_is_its_text():
    assert routed("json:id").partition("k", 997, value=b'{"id": 1234}') == JAVA[b"1234"]


def test_a_callable_sees_serialized_bytes():
    seen = []
    routed(lambda *record: seen.append(record) or b"x").partition("é", 3, value="v", headers={"h": "1"})
    assert seen == [("é".encode(), b"v", [("h", b"1")])]


@pytest.mark.parametrize(
    ("field", "record", "message"),
    [
        ("header:t", {}, "lacks the field header:t"),
        ("header:t", {"headers": {"t": None}}, "lacks the field header:t"),
        ("skip:5", {}, "lacks the field skip:5"),
        ("json:id", {"value": None}, "tombstone lacks the field json:id"),
        ("json:id", {"value": b'{"id": null}'}, "lacks the field"),
        ("json:a.b", {"value": b'{"a": 1}'}, "lacks the field"),
        ("json:id", {"value": b'{"id": {}}'}, "object or array"),
        ("json:id", {"value": b"\0\0\0\0\1avro"}, "not JSON"),
        ("json:id", {"value": b"[" * 100_000}, "not JSON"),
    ],
)
def test_a_keyed_record_without_the_field_is_an_error(field, record, message):
    with pytest.raises(ValueError, match=message):
        routed(field).partition("k", 12, **record)


def test_a_record_with_neither_key_nor_field_is_spread():
    partitioner = routed("header:t", **{"partitioner.sticky.bytes": 0})
    assert set(partitioner.partition_many([None] * 12, 12)) == set(range(12))


def test_a_callable_must_return_bytes_or_text():
    with pytest.raises(TypeError, match=r"the field call:.*not int"):
        routed(lambda key, value, headers: 7).partition("k", 12)


@pytest.mark.parametrize(
    "field", ["", "value", "skip", "skip:-1", "header:", "json:a..b", "call:nowhere:f", "call:os:sep", 5]
)
def test_a_bad_field_is_refused(field):
    with pytest.raises(ConfigError, match=r"partitioner\.route\.by"):
        routed(field)
