import ctypes
import mmap
import sys
import threading
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import create
from partitioners._native.columns import arrow, bulk, chunks, kernels
from tests.support import recorded
from tests.support.traffic import distinct_keys, zipf

JAVA = recorded.java_placement(997)
BINARY = list(JAVA)
TEXT = [
    bytes.fromhex(row["key"]).decode()
    for row in recorded.rows("java")
    if row["serializer"] in ("string", "uuid")
]
java = create("java")


@pytest.fixture(params=kernels.names())
def kernel(request):
    kernels.use(request.param)
    yield
    kernels.use(kernels.names()[-1])


def expected(keys):
    return [JAVA[key.encode() if isinstance(key, str) else key] for key in keys]


class OnlyCapsules:
    """An Arrow column that is not pyarrow's, and cannot be iterated."""

    def __init__(self, column):
        self._column = column

    def __arrow_c_array__(self, requested_schema=None):
        return self._column.__arrow_c_array__()


def dictionary(keys, index_type, value_type):
    return pa.array(keys, value_type).dictionary_encode().cast(pa.dictionary(index_type, value_type))


FORMS = {
    **{
        str(kind): (BINARY, lambda keys, kind=kind: pa.array(keys, kind))
        for kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    },
    **{
        str(kind): (TEXT, lambda keys, kind=kind: pa.array(keys, kind))
        for kind in (pa.string(), pa.large_string(), pa.string_view())
    },
    **{
        f"dictionary {kind}": (TEXT[:100] * 5, lambda keys, kind=kind: dictionary(keys, kind, pa.string()))
        for kind in (
            pa.int8(),
            pa.uint8(),
            pa.int16(),
            pa.uint16(),
            pa.int32(),
            pa.uint32(),
            pa.int64(),
            pa.uint64(),
        )
    },
    "fixed": ([key for key in BINARY if len(key) == 36], lambda keys: pa.array(keys, pa.binary(36))),
    "chunks": (BINARY, lambda keys: pa.chunked_array([keys[:1], [], keys[1:700], keys[700:]], pa.binary())),
    "polars": (TEXT, pl.Series),
    "polars binary": (BINARY, pl.Series),
    "polars categorical": (TEXT, lambda keys: pl.Series(keys, dtype=pl.Categorical)),
    "polars object": (TEXT, lambda keys: pl.Series(keys, dtype=pl.Object)),
    "pandas object": (BINARY, lambda keys: pd.Series(keys, dtype=object)),
    "pandas python": (TEXT, lambda keys: pd.Series(keys, dtype="string[python]")),
    "pandas": (TEXT, pd.Series),
    "pandas category": (TEXT, lambda keys: pd.Series(keys, dtype="category")),
    "pandas index": (TEXT, pd.Index),
    "numpy object": (BINARY, lambda keys: np.array(keys, object)),
    "list": (BINARY + TEXT, list),
    "tuple": (TEXT, tuple),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_whole_sliced_and_with_nulls(form, kernel):
    keys, make = FORMS[form]
    assert list(java.partition_many(make(keys), 997)) == expected(keys)
    assert list(java.partition_many(make(keys)[:0], 997)) == []

    with_nulls = [None if number % 7 == 0 else key for number, key in enumerate(keys)]
    each_in_turn = create({"partitioner": "java", "partitioner.sticky.bytes": 0})
    found = list(zip(with_nulls[3:-2], each_in_turn.partition_many(make(with_nulls)[3:-2], 997), strict=True))
    assert [p for key, p in found if key is not None] == expected(
        k for k in with_nulls[3:-2] if k is not None
    )
    assert all(b == (a + 1) % 997 for a, b in pairwise(p for key, p in found if key is None))


@pytest.mark.parametrize("dtype", ["U", "S", np.dtypes.StringDType()])
def test_numpy_strings(dtype):
    keys = [key for key in TEXT if key.isascii()]
    assert list(java.partition_many(np.array(keys, dtype)[::-1], 997)) == expected(keys)[::-1]


@pytest.mark.parametrize("dtype", ["U", ">U"])
def test_numpy_text_that_is_not_ascii(dtype):
    keys = TEXT * 3 + ["a\0b", "\ud800"]
    assert java.partition_many(np.array(keys, dtype), 997) == java.partition_many(
        np.array(keys).tolist(), 997
    )


def test_pandas_without_pyarrow(monkeypatch):
    series = pd.Series(["kafka", None, float("nan")], dtype=object)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert java.partition_many(series, 997)[0] == JAVA[b"kafka"]


def test_pandas_bytes_are_not_cut_at_a_zero():
    assert list(java.partition_many(pd.Series(np.array([b"a\0b"])), 997)) == [JAVA[b"a\0b"]]


def test_threads_share_many_small_chunks_of_a_stream():
    column = pa.chunked_array([pa.array(BINARY)] * 150)

    class Unsized:
        __arrow_c_stream__ = column.__arrow_c_stream__

    assert list(java.partition_many(Unsized(), 997, threads=3)) == expected(BINARY) * 150


def test_all_nulls_and_all_empty():
    assert len(set(java.partition_many(pa.nulls(300), 12))) == 1
    assert set(java.partition_many(pa.array([""] * 300), 997)) == {JAVA[b""]}


def test_a_reader_that_reuses_its_buffer():
    def read():
        buffer = bytearray()
        for key in BINARY:
            buffer[:] = key
            yield buffer

    assert list(java.partition_many(read(), 997)) == expected(BINARY)


@given(st.lists(st.binary(max_size=150), min_size=1, max_size=20), st.integers(1, 2**31 - 1))
def test_any_keys_and_count(keys, partitions):
    one_by_one = [java.partition(key, partitions) for key in keys] * 100
    assert list(java.partition_many(pa.array(keys * 100, pa.binary()), partitions)) == one_by_one
    assert list(java.partition_many(keys * 100, partitions)) == one_by_one


@pytest.mark.parametrize(
    "settings",
    [
        *({"partitioner": name} for name in ("java", "single", "consistent", "murmur3", "java_hashcode")),
        {"partitioner": "java", "partitioner.route.by": "skip:2", "partitioner.partitions": 7},
        {"partitioner": "java", "partitioner.route.by": lambda key, value, headers: key[-2:]},
        {"partitioner": "stable", "partitioner.base": 5},
        {"partitioner": "region", "partitioner.regions": "key=0-3; *", "partitioner.separator": "-"},
        {"partitioner": "weighted", "partitioner.weights": "0=5; *=1"},
        {"partitioner": "hot_key", "partitioner.hot.mode": "isolate", "partitioner.hot.keys": "key-1=0"},
        {"partitioner": lambda key, partitions: len(key)},
    ],
    ids=lambda settings: str(settings["partitioner"])[:10],
)
def test_every_strategy_gives_what_single_calls_give(settings):
    keys, partitioner = distinct_keys(70_000), create(settings)
    one_by_one = [partitioner.partition(key, 12) for key in keys]
    for threads in (1, 3):
        assert list(partitioner.partition_many(pa.array(keys), 12, threads=threads)) == one_by_one


@pytest.mark.parametrize(("name", "key"), [("round_robin", "k"), ("java", None)])
def test_threads_take_turns_in_row_order(name, key):
    settings = {"partitioner": name} | ({"partitioner.sticky.bytes": 0} if name == "java" else {})
    found = create(settings).partition_many(pa.array([key] * 200_000, pa.string()), 13, threads=4)
    assert all(later == (earlier + 1) % 13 for earlier, later in pairwise(found))


def test_spread_learns_from_a_column():
    spread = create({"partitioner": "hot_key", "partitioner.hot.mode": "spread"})
    spread.partition_many(pa.array(zipf(2.0, 100_000)), 12, threads=2)
    assert spread.hot_keys()[b"key-0"] == pytest.approx(0.61, abs=0.01)


@pytest.mark.parametrize("make", [list, pa.array])
def test_a_key_that_cannot_be_placed_is_pointed_out(make):
    with pytest.raises(ValueError, match=r"(?s)lacks the field skip:2.*index 300"):
        create({"partitioner": "java", "partitioner.route.by": "skip:2"}).partition_many(
            make(["abc"] * 300 + ["a"]), 3
        )


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ("key", "put this one in a list"),
        (b"key", "put this one in a list"),
        ([1], "partitioners.keys"),
        (np.arange(3), "partitioners.keys"),
        (pa.array([1.5]), "not decimals.*cast numbers to text"),
        (pl.Series([uuid.uuid4()]), "partitioners.keys"),
        (pd.Series([1, "a"]), "partitioners.keys"),
        (["a", float("nan")], "Use None"),
        (pl.Series([1]), "partitioners.keys"),
        (pd.Series([1], dtype="category"), "partitioners.keys"),
        (pa.array([uuid.uuid4().bytes], pa.uuid()), "partitioners.keys"),
        (pa.table({"key": ["a"]}), "one column"),
        (np.array([["a"]]), "one column"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_a_column_of_keys_says_what_to_do(keys, cure):
    with pytest.raises(TypeError, match=cure):
        java.partition_many(keys, 12)


@pytest.mark.parametrize(("kind", "dtype"), [(pa.binary(), np.int32), (pa.large_binary(), np.int64)])
@pytest.mark.parametrize("bad", [-1, 5, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("name", ["java", "sarama"])
def test_bad_offsets_are_an_error(kind, dtype, bad, name):
    offsets = np.arange(0, 4004, 4, dtype)
    column = pa.Array.from_buffers(kind, 1000, [None, pa.py_buffer(offsets), pa.py_buffer(bytes(4000))])
    offsets[300] = bad
    with pytest.raises(ValueError, match=r"bad offset.*row 299"):
        create(name).partition_many(OnlyCapsules(column), 12)
    offsets[300], offsets[-1] = 1200, 2**30
    with pytest.raises(ValueError, match=r"(?i)offset"):
        create(name).partition_many(column, 12)


@pytest.mark.parametrize(
    "view", [(20, 0, 1, 0), (20, 0, 0, 90), (20, 0, 0, -1), (-1, 0, 0, 0), (20, 0, -1, 0)]
)
def test_a_bad_view_is_an_error(view):
    buffers = [None, pa.py_buffer(np.array(view, np.int32)), pa.py_buffer(bytes(100))]
    with pytest.raises(ValueError, match="bad offset"):
        java.partition_many(OnlyCapsules(pa.Array.from_buffers(pa.binary_view(), 1, buffers)), 12)


@pytest.mark.parametrize("index", [-1, 1])
def test_a_bad_dictionary_index_is_an_error(index):
    with pytest.raises(ValueError, match="bad offset or index"):
        java.partition_many(pa.DictionaryArray.from_arrays([index], ["a"], safe=False), 12)


def test_keys_that_end_at_a_page_that_cannot_be_read(kernel):
    pages = mmap.mmap(-1, 9 * mmap.PAGESIZE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + 8 * mmap.PAGESIZE
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    for first in range(0, 700, 7):
        keys = BINARY[first : first + 128]
        _, offsets, data = pa.array(keys).buffers()
        ctypes.memmove(end - data.size, data.address, data.size)
        column = pa.Array.from_buffers(
            pa.binary(), 128, [None, offsets, pa.foreign_buffer(end - data.size, data.size)]
        )
        assert list(java.partition_many(column, 997)) == expected(keys)


def test_nothing_but_the_result_is_allocated_and_the_column_is_released():
    before = pa.total_allocated_bytes()
    column = pa.chunked_array([pa.array(distinct_keys(1_000_000))])
    tracemalloc.start()
    java.partition_many(column, 12)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del column
    assert peak < 4_100_000
    assert pa.total_allocated_bytes() <= before


def test_the_gil_is_released_on_arrow_input():
    column, inside, seen = pa.array(distinct_keys(1_000_000)), [False], threading.Event()
    [chunk] = arrow.array_chunks(*column.__arrow_c_array__(), "keys")
    placer = chunks.ChunkPlacer(bulk.ColumnPlacer(java, 12), chunk)

    def watch():
        while not seen.wait(0.0001):
            if inside[0]:
                seen.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the watcher runs only when this thread lets go
    try:
        inside[0] = True
        for _ in range(200):
            placer.fill(0, len(column), True)
        was_seen = seen.is_set()
    finally:
        sys.setswitchinterval(interval)
        seen.set()
        watcher.join()
    assert was_seen


def test_threads_without_the_gil_lose_no_turn():
    shared, column = create("round_robin"), pa.nulls(120_000)
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda _: shared.partition_many(column, 12), range(8)))
    assert list(np.bincount(np.concatenate(parts))) == [80_000] * 12
