"""A rule places a batch by other code than one key. Both must agree, on every kernel and in every form."""

import random
from collections import defaultdict

import nanoarrow
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from partitioners import ConfigError, create
from partitioners._native.columns import kernels
from tests.support import recorded
from tests.support.traffic import zipf

HOT = {"partitioner": "hot_key", "route.by": "prefix"}
PINS = {"pins": "acme=1-3,9; a-tenant-with-a-long-name=4; SH=5; hex:=0", "pins.subkey": "key"}
SETTINGS = [
    *({"partitioner": name} for name in ("java", "single", "murmur3", "java_hashcode", "kafkajs_legacy")),
    *({"partitioner": name} for name in ("consistent", "consistent_random", "fnv1a", "sarama", "murmur2")),
    {"partitioner": "java", "route.by": "prefix", "partitions": 11},
    {"partitioner": "java", "route.by": "prefix", "separator": ":a"},
    {"partitioner": "java", "route.by": "prefix", "separator": "hex:00"},
    {"partitioner": "java", "route.by": "prefix"} | PINS,
    {"partitioner": "consistent", "route.by": "prefix"} | PINS | {"pins.subkey": "skip:6"},
    {"partitioner": "java", "route.by": "prefix"} | PINS | {"pins.subkey": "header:user"},
    {"partitioner": "stable", "base": 5},
    {"partitioner": "stable", "base": 12, "route.by": "prefix"} | PINS,
    {"partitioner": "weighted", "weights": "0=5; 1=0; *=1"},
    {"partitioner": "region", "regions": "BJ=0-3; SH=5; a-tenant-with-a-long-name=6,8; *"},
    {"partitioner": "region", "regions": "BJ=35%; *", "region.from": "key", "route.by": "prefix"},
    HOT | {"hot.mode": "isolate", "hot.keys": "BJ=0; globex=7"},
    HOT | {"hot.mode": "isolate", "hot.keys": "BJ=0,2,6; globex=7", "hot.subkey": "key"},
    HOT | {"hot.mode": "subkey", "hot.keys": "BJ=0-3; globex", "hot.subkey": "key"},
    HOT | {"hot.mode": "subkey", "hot.keys": "BJ=0-3; globex", "hot.subkey": "key"} | PINS,
]
PREFIXES = [b"", b":", b"BJ:", b"BJ", b"SH:", b"acme:", b"globex:", "北京:".encode(), b"\0\0\0"]
PREFIXES += [b"a-tenant-with-a-long-name:", b"a-tenant-with-a-long-game:"]


def stretches():
    """Runs of each kind of key, long enough to fill a batch, since a batch of one kind takes its own way."""
    generator = random.Random(16)

    def run(shortest, longest, prefixes=PREFIXES, letters=range(256), count=300):
        sizes = (generator.randint(shortest, longest) for _ in range(count))
        return [generator.choice(prefixes) + bytes(generator.choices(letters, k=size)) for size in sizes]

    keys = run(0, 5, PREFIXES[:7]) + run(13, 70) + run(36, 36, [b""], b"abcdef-") + run(0, 9, letters=b"ab:")
    keys += run(190, 260, letters=range(59, 128)) + run(0, 40, count=99) + run(900, 1200, count=40)
    return keys + [None if number % 5 == 0 else key for number, key in enumerate(keys[:700])] + run(1, 30)


KEYS = stretches()
FORMS = {
    "list": list,
    "iterator": iter,
    "binary": lambda keys: pa.array(keys, pa.binary()),
    "large": lambda keys: pa.array([b"cut off", *keys], pa.large_binary())[1:],
    "views": lambda keys: pl.Series(keys, dtype=pl.Binary),
    "dictionary": lambda keys: pa.array(keys, pa.binary()).dictionary_encode(),
    "null in the dictionary": lambda keys: pa.array(keys, pa.binary()).dictionary_encode("encode"),
    "category": lambda keys: pd.Series(keys, dtype="category"),
    "object": lambda keys: pd.Series(keys, dtype=object),
    "nanoarrow": lambda keys: nanoarrow.Array(pa.chunked_array([keys[:77], keys[77:]], pa.binary())),
}


@pytest.fixture(params=kernels.names())
def kernel(request):
    kernels.use(request.param)
    yield
    kernels.use(kernels.names()[-1])


def built(settings):
    return create(
        {name if name == "partitioner" else f"partitioner.{name}": v for name, v in settings.items()}
    )


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: " ".join(map(str, settings.values())))
@pytest.mark.parametrize("count", [12, 300])
def test_a_column_is_placed_and_counted_as_its_keys_are(settings, count, kernel):
    alone, twin = built(settings), built(settings)
    # A full batch each time, so that a key which is spread moves on.
    fixed = [len({twin.partition(key, count, value=bytes(16384)) for _ in range(3)}) == 1 for key in KEYS]
    expected = np.array([alone.partition(key, count) for key in KEYS])
    assert np.mean(fixed) > 0.9
    for form, make in FORMS.items():
        together = built(settings)
        found = np.asarray(together.partition_many(make(KEYS), count, threads=1 + (form == "large")))
        assert found[fixed].tolist() == expected[fixed].tolist(), form
        assert 0 <= found.min() <= found.max() < count
        assert together.hot_keys() == alone.hot_keys(), form


@pytest.mark.parametrize("client", ["librdkafka", "sarama", "franz-go", "kafkajs", "guava", "rules"])
def test_columns_agree_with_the_real_clients(client, kernel):
    rows = [row for row in recorded.rows(client) if row["key"] != "-"]
    for column in list(rows[0])[1:]:
        count, _, rule = column.partition(" ")
        name, *own = (rule if client == "rules" else rule.split()[0]).split("|")
        settings = {"partitioner": name} | dict(setting.split("=", 1) for setting in own)
        partitioner = built({"partitioner": "stable", "base": 1} if name == "jump" else settings)
        cases = [(bytes.fromhex(row["key"]), int(row[column])) for row in rows if row[column].isdigit()]
        keys, expected = zip(*cases, strict=True)
        assert tuple(partitioner.partition_many(pa.array(keys), int(count))) == expected, column


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("settings", "bad", "error"),
    [
        ({"partitioner": "region", "regions": "BJ=0-3"}, b"XX:1", "XX"),
        ({"partitioner": "region", "regions": "BJ=0-3; *"}, b"\0\0\0\0\1\x08BJ:1", "read=objects"),
        (HOT | {"hot.mode": "subkey", "hot.keys": "BJ=0", "hot.subkey": "skip:4"}, b"BJ:", "lacks"),
    ],
)
def test_one_bad_key_among_good_ones_is_refused(settings, bad, error, form):
    with pytest.raises((ValueError, ConfigError), match=error):
        built(settings).partition_many(FORMS[form]([b"BJ:1"] * 400 + [bad] + [b"BJ:2"] * 200), 12)


def test_a_category_that_no_row_uses_is_not_judged():
    column = pd.Series(pd.Categorical(["BJ:1"] * 9, categories=["XX:1", "BJ:1"]))
    assert set(built({"partitioner": "region", "regions": "BJ=3"}).partition_many(column, 12)) == {3}


@pytest.mark.parametrize("form", FORMS)
def test_sticky_counts_each_key_s_bytes_in_row_order(form):
    found = built({"partitioner": "sticky", "sticky.bytes": 500}).partition_many(FORMS[form](KEYS), 10_000)
    sizes = defaultdict(list)
    for key, partition in zip(KEYS, found, strict=True):
        sizes[partition].append(max(len(key or b""), 8))
    assert all(sum(each[:-1]) < 500 <= sum(each) for each in list(sizes.values())[:-1])


@pytest.mark.parametrize("form", FORMS)
def test_spread_learns_from_a_column_what_it_would_from_its_keys(form):
    keys = KEYS + zipf(1.2, 20_000) + KEYS
    alone, together = (built({"partitioner": "hot_key", "hot.mode": "spread"}) for _ in range(2))
    for key in keys:
        alone.partition(key, 12)
    loads = np.bincount(together.partition_many(FORMS[form](keys), 12), [key is not None for key in keys])
    assert together.hot_keys() == alone.hot_keys() != {}
    assert loads.max() < 1.1 * loads.mean() < np.bincount(create("java").partition_many(keys, 12)).max()


def test_a_function_of_your_own_sees_every_row_of_a_dictionary():
    seen = []
    own = create(lambda key, partitions: seen.append(key) or 0)
    own.partition_many(pa.array(["a", "b", "a"] * 2).dictionary_encode(), 3)
    assert seen == [b"a", b"b", b"a"] * 2


@pytest.mark.parametrize("form", ["list", "object", "category"])
def test_a_subclass_of_str_is_placed_by_its_text(form):
    class Shouted(str):
        def encode(self):
            return self.upper().encode()

    keys, java = [Shouted("acme")] * 3, create("java")
    column = pd.Series(pd.Categorical.from_codes([0] * 3, pd.Index(keys[:1], dtype=object)))
    found = java.partition_many(column if form == "category" else FORMS[form](keys), 1000)
    assert set(found) == {java.partition("acme", 1000)} != {java.partition("ACME", 1000)}


@pytest.mark.parametrize(
    ("column", "key_type", "error"),
    [
        (pd.MultiIndex.from_arrays([["a"], ["b"]]), None, "one column"),
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), None, "run-end"),
        (pa.array(pd.Series(pd.period_range("2020", periods=2))), "int64", "extension type"),
        (pl.Series([1], dtype=pl.Int128), "int64", "128-bit"),
    ],
)
def test_a_column_that_only_resembles_keys_is_refused_by_name(column, key_type, error):
    with pytest.raises(TypeError, match=error):
        create("java").partition_many(column, 12, key_type=key_type)
