import nanoarrow
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from partitioners import create, keys
from tests.support import recorded
from tests.support.clients import read_all

java = create("java")
FORMS = {
    "list": list,
    "iterator": iter,
    "numpy": lambda numbers: np.array(numbers, np.int64),
    "numpy, strided and big-endian": lambda numbers: np.repeat(np.array(numbers, ">i8"), 2)[::2],
    "numpy object": lambda numbers: np.array(numbers, object),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas category": lambda numbers: pd.Series(numbers, dtype="category"),
}
NULLABLE = {
    "list": list,
    "arrow": lambda numbers: pa.array([1, 2, 3, *numbers], pa.int64())[3:],
    "chunks": lambda numbers: pa.chunked_array([numbers[:5], [], numbers[5:]], pa.int64()),
    "nanoarrow": lambda numbers: nanoarrow.Array(pa.chunked_array([numbers[:5], numbers[5:]], pa.int64())),
    "polars": pl.Series,
    "pandas Int64": lambda numbers: pd.Series(numbers, dtype="Int64"),
    "pandas on Arrow": lambda numbers: pd.Series(numbers, dtype="int64[pyarrow]"),
    "numpy masked": lambda numbers: np.ma.array([n or 0 for n in numbers], mask=[n is None for n in numbers]),
}


def from_java(serializer, count=997):
    rows = [row for row in recorded.rows("java") if row["serializer"] == serializer]
    return [int(row["input"]) for row in rows], [int(row[str(count)]) for row in rows]


@pytest.mark.parametrize("form", FORMS | NULLABLE)
@pytest.mark.parametrize("key_type", ["int16", "int32", " Int64", keys.int64])
def test_integers_go_where_javas_serializers_put_them(key_type, form):
    numbers, expected = from_java("int64" if callable(key_type) else key_type.strip().lower())
    assert list(java.partition_many((FORMS | NULLABLE)[form](numbers), 997, key_type=key_type)) == expected


@pytest.mark.parametrize("form", NULLABLE)
@pytest.mark.parametrize("key_type", ["int64", "text"])
def test_a_null_is_no_key_in_a_long_column(key_type, form):
    numbers = [None if row % 11 == 0 else number for row, number in enumerate(from_java("int64")[0] * 90)]
    assert len(numbers) > 2**14
    in_turn = create({"partitioner": "java", "partitioner.sticky.bytes": 0})
    found = in_turn.partition_many(NULLABLE[form](numbers), 997, key_type=key_type, threads=2)
    serialize = keys.int64 if key_type == "int64" else str
    assert [p for n, p in zip(numbers, found, strict=True) if n is not None] == [
        java.partition(serialize(n), 997) for n in numbers if n is not None
    ]
    assert set(np.diff(found[::11]) % 997) == {1}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("make", [np.asarray, pa.array])
def test_every_width_as_text(dtype, make):
    numbers = np.array([np.iinfo(dtype).min, 0, 9, 10, np.iinfo(dtype).max] * 20, dtype)
    assert java.partition_many(make(numbers), 997, key_type="text") == java.partition_many(
        numbers.astype(str), 997
    )


@pytest.mark.parametrize("make", [np.asarray, pa.array, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("number", "dtype", "key_type"),
    [(2**15, "i4", "int16"), (-(2**31) - 1, "i8", "int32"), (2**63, "u8", "int64")],
)
def test_a_number_that_does_not_fit_is_pointed_out(number, dtype, key_type, make):
    with pytest.raises(ValueError, match=rf"(?s){number} does not fit keys.{key_type}.*index 20000"):
        java.partition_many(make(np.array([1] * 20_000 + [number], dtype)), 12, key_type=key_type)


@pytest.mark.parametrize(
    "column",
    [
        ["7"],
        [True],
        [7.0],
        pa.array(["7"]),
        pa.array([7], pa.timestamp("s")),
        pd.Series([7, None]),
        np.array([True]),
    ],
)
def test_key_type_takes_only_integers(column):
    with pytest.raises(TypeError, match="key_type"):
        java.partition_many(column, 12, key_type="int64")


def test_integers_are_never_guessed_at():
    with pytest.raises(TypeError, match="key_type='int64'"):
        java.partition_many(np.arange(3), 12)
    with pytest.raises(ValueError, match="'int16', 'int32', 'int64' or 'text', not 'long'"):
        java.partition_many(np.arange(3), 12, key_type="long")


@pytest.mark.parametrize("make", [list, np.array, pa.array])
def test_produce_columns_sends_what_java_would(connect, cluster, make):
    numbers, expected = from_java("int32", 12)
    producer = connect()
    with pytest.raises(ValueError, match="does not fit"):
        producer.produce_columns("orders", key=make([*numbers, 2**31]), key_type="int32")
    assert producer.produce_columns("orders", key=make(numbers), key_type="int32") == len(numbers)
    found = [(m.key(), m.partition()) for m in read_all(cluster.bootstrap_servers, "orders")]
    assert sorted(found) == sorted(zip((n.to_bytes(4, signed=True) for n in numbers), expected, strict=True))
