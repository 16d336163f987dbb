import gzip
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from partitioners import keys
from partitioners.analysis import count_file

KEYS = ["007", "1e5", "NA", "null", "7", "007", "北京", "it's", "a b"]
EXPECTED = {key.encode(): KEYS.count(key) for key in KEYS}
ROWS = [f"{number},{key},x" for number, key in enumerate(KEYS)]
CSV = "\n".join(["id,key,note", *ROWS]) + "\n"
JSON_LINES = "".join(json.dumps({"id": 1, "Key": key}) + "\n" for key in KEYS)


def counted(source, **options):
    with count_file(source, **options) as counts:
        return dict(counts.top(100)), counts.keyless


def read(tmp_path, content, name="keys [1]*'.dat", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return counted(tmp_path / name, **options)


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


LINES = {
    "plain": "\n".join(KEYS),
    "Windows": "\ufeff" + "\r\n".join(KEYS) + "\r\n",
    "blank lines": "\n \n" + "\n\n\t\n".join(KEYS),
    "mixed endings": "\r\n".join(KEYS[:3]) + "\n" + "\n".join(KEYS[3:]),
    "gzip": gzip.compress("\n".join(KEYS).encode()),
}
TABLES = {
    "plain": CSV,
    "Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "padded": CSV.replace(",", " , "),
    "title": "Orders by key, May\n\nkey\n,,\n" + CSV.replace("key", "KEY"),
    "padded title": "Key,,\n" + CSV,
    "title of two lines": '"Orders\nin May",,\n' + CSV,
    "mixed endings": "Orders\r\n" + CSV,
    "blank rows": CSV.replace("x\n", "x\n\n,,\n \n"),
    "quotes": "\n".join(
        '"' + row.replace(",", '","').replace("x", 'x,""y""\nz') + '"' for row in CSV.splitlines()
    ),
    "one column": "Key\n" + "\n".join(KEYS),
    "gzip": gzip.compress(CSV.encode()),
    "JSON Lines": JSON_LINES,
    "JSON Lines from Windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "Parquet": as_parquet(KEY=KEYS),
    "binary Parquet, gzipped": gzip.compress(as_parquet(key=[key.encode() for key in KEYS])),
}


@pytest.mark.parametrize("form", LINES)
def test_one_key_a_line(tmp_path, form):
    assert read(tmp_path, LINES[form]) == (EXPECTED, 0)


@pytest.mark.parametrize("form", TABLES)
def test_a_column(tmp_path, form):
    assert read(tmp_path, TABLES[form], column="key") == (EXPECTED, 0)


def test_a_line_is_one_key_whatever_it_holds():
    lines = [' "a", b;c\t', "#d", "\\n", '"']
    assert counted(io.BytesIO("\n".join(lines).encode())) == ({line.encode(): 1 for line in lines}, 0)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("key;N\na;2\nb; 3 \na;1.0\nc;0\n;4\n", ("key", "n")),
        ('{"key": "a", "n": 3}\n{"key": "b", "n": "3"}\n{"n": 4}', ("key", "n")),
        (as_parquet(key=["a", "b", None], n=[3.0, 3.0, 4.0]), ("key", "n")),
        (",4\na,1\nb,3\na,2\n", ("1", "2")),
    ],
    ids=["CSV", "JSON Lines", "Parquet", "no header"],
)
def test_counted_keys_and_keyless_records(tmp_path, content, columns):
    assert read(tmp_path, content, column=columns[0], count_column=columns[1]) == ({b"a": 3, b"b": 3}, 4)


@pytest.mark.parametrize(
    ("key_type", "text", "expected"),
    [
        ("int32", "-2", keys.int32(-2)),
        ("int64", "-2", keys.int64(-2)),
        ("int64", "1234", keys.int64(1234)),
        ("hex", "00FF", b"\0\xff"),
        ("uuid", "123E4567-E89B-12D3-A456-426614174000", b"123e4567-e89b-12d3-a456-426614174000"),
    ],
)
def test_key_types(tmp_path, key_type, text, expected):
    assert read(tmp_path, text, key_type=key_type) == ({expected: 1}, 0)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CSV, {"name": "keys.csv"}, "--column"),
        (CSV, {"column": "user"}, "no column 'user'. The columns are 'id', 'key', 'note'"),
        ("Key,KEY\na,b\n", {"column": "key"}, "2 columns are named 'key'"),
        ("key,n\na,1\nb,c,1\n", {"column": "key"}, "b,c,1.*2 columns"),
        ('key\tv\na\t"stray\n' + "b\t1\n" * 500, {"column": "key"}, "quote"),
        ('key,v\n"a"b,1\n', {"column": "key"}, "quote"),
        ("By,key\nkey,n\na,1\n", {"column": "key"}, "could each be the header"),
        ("a\nb\n".encode("utf-16-le"), {}, "not UTF-8"),
        ("n,key\n1,a\nTotal\n", {"column": "key"}, "Total.*2 columns"),
        ("key;n\na;1,234\n", {"column": "key", "count_column": "n"}, "'1,234' has two readings"),
        ("key,n\na,1.000\n", {"column": "key", "count_column": "n"}, "1.000"),
        ("key,n\na,-1\n", {"column": "key", "count_column": "n"}, "-1"),
        ("key,n\na,\n", {"column": "key", "count_column": "n"}, "whole number"),
        ('{"key": 1e5}', {"column": "key"}, "exact text is lost"),
        (as_parquet(key=[1.5]), {"column": "key"}, "DOUBLE"),
        ("1.5", {"key_type": "int32"}, "whole number"),
        ("abc", {"key_type": "hex"}, "odd length"),
        (b"a\n" * 100_000 + b"\xe9\n", {}, "not UTF-8"),
        (gzip.compress(b"a\n" * 100_000)[:-20], {}, "damaged"),
        ("k" * 3_000_000, {}, "which is the limit"),
        ("\n", {"column": "key"}, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, **options)
