"""The scanner behind `json:` must give and refuse just what the standard library's parser does."""

import itertools

import pytest

from partitioners._native.rules.object_fields import carry, read_fields
from partitioners.settings.fields import parse_field
from tests.support.json_texts import compare, compare_many, pair


def test_seeded_texts_come_out_as_the_standard_library_has_them():
    ways = compare_many(seed=1, count=20_000)
    assert min(ways[way] for way in ("scanned", "refused", "absent")) > 1000
    assert 0 < ways["parsed"] < ways["scanned"] / 3


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a", b'{"a": 1, "a": 2}', b"2"),
        ("a", b'{"a": 1, "\\u0061": 2}', b"2"),
        ("a.b", b'{"a": {"b": 1}, "a": {"c": 2}}', None),
        ("a", b'{"a": {}, "b": {"a": 3}, "a": ""}', b""),
        ("a", b'{"a": -1.50E+03}', b"-1.50E+03"),
        ("a", b'{"a": NaN}', b"NaN"),
        ("a", b'{"a": "\\ud83d\\ude00\\/\\u0000"}', "😀/\0".encode()),
        ("a", b'{"a": "\\ud83d."}', b"?."),
        ("a", b'{"a": "' + b"\\t" * 600 + b'"}', b"\t" * 600),
        ("a", b'\xef\xbb\xbf {"a": false}\r\n', b"false"),
        ("a", b'\0\0\0\0\7{"a": 1}', b"1"),
        ("a", b'{"b": ' + b"[" * 200 + b"]" * 200 + b', "a": 1}', b"1"),
        ("a", b'"a"', None),
        ("a", '{"a": "é"}', "é".encode()),
        ("a", memoryview(b'{"a": 1}}')[:-1], b"1"),
    ],
    ids=lambda given: repr(given)[:40] if not isinstance(given, memoryview) else "memoryview",
)
@pytest.mark.parametrize("of_objects", [False, True])
def test_what_a_path_finds(path, text, expected, of_objects):
    field = parse_field("route.by", f"json:{path}", of_objects=of_objects)
    if of_objects:
        assert (
            field.read(b"k", None, carry(read_fields(b"k", text, None, (field.carried,), True), None))
            == expected
        )
    else:
        assert field.read(b"k", text) == expected


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b'{"a": 1} {"a": 1}',
        b'{"a": 1, "b": [01]}',
        b'{"a": 1, "b": [1,]}',
        b'{"a": 1, "b": "\n"}',
        b'{"a": 1, "b": "\xed\xa0\x80"}',
        b'{"a": 1, "b": {}',
        b'\xef\xbb\xbf\xef\xbb\xbf{"a": 1}',
        '{"a": 1}'.encode("utf-16"),
        b'{"a": 1, "b": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    ],
    ids=lambda text: repr(text)[:40],
)
def test_a_fault_after_the_field_is_still_refused(text):
    with pytest.raises(ValueError, match="the record's value is not JSON"):
        parse_field("route.by", "json:a").read(b"k", text)


def test_every_edge_of_utf8():
    definition, scanner = pair("a")
    edges = bytes.fromhex("41 80 8f 90 9f a0 bf c2")
    for lead, size in itertools.product(range(0x80, 0x100), (0, 1, 2, 3)):
        for rest in itertools.product(edges, *[b"A\x80\xc2"] * size):
            compare(definition, scanner, b'{"a":"%c%s"}' % (lead, bytes(rest)))


@pytest.mark.parametrize(
    "piece",
    [
        b'\\"',
        b"\\\\",
        b'\\\\\\"',
        b"\\u00e9",
        *[b"\\ug0e9", b"\\u0:e9", b"\\u00@9", b"\\u00eg"],
        b"\\\n",
        b"\x1f",
        "😀".encode(),
        b"\xf0\x9f\x98",
        b"\x80",
    ],
)
def test_each_place_in_a_block(piece):
    definition, scanner = pair("a")
    for lead, before, after in itertools.product((b"", b"\\n"), range(200), (0, 1, 15, 70, 140)):
        compare(definition, scanner, b'{"a":"%s"}' % (lead + b"x" * before + piece + b"x" * after))
