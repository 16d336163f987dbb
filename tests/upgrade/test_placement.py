"""Both releases place keys alike. The keys are new in every run, so that no fixture can have missed them."""

import json
import pickle
import random

import pyarrow as pa
import pytest

from tests.support import json_texts
from tests.upgrade import jobs
from tests.upgrade.releases import FIRST, Process

# These promise no partition for a key.
UNORDERED = {"random", "round_robin", "sticky"}
PLAIN = "java single consistent consistent_random murmur2 murmur2_random fnv1a fnv1a_random sarama"
PLAIN += " sarama_reference kafkajs_legacy java_hashcode murmur3"
TENANTS = [b"BJ", b"SH", "são".encode(), b"acme"]


def rule(name, **own):
    return {"partitioner": name} | {f"partitioner.{k.replace('_', '.')}": v for k, v in own.items()}


BY_KEY = [
    *map(rule, PLAIN.split()),
    rule("stable", base=1),
    rule("stable", base=12),
    rule("region", regions="BJ=0-3; SH=4-6; *"),
    rule("region", regions="BJ=35%; são=12.5%; *"),
    rule("weighted", weights="0-3=2.5; 5=0; *=1"),
    rule("hot_key", hot_mode="isolate", hot_keys="acme=0; BJ=7", route_by="prefix"),
    rule("hot_key", hot_mode="subkey", hot_keys="acme=0-5; BJ", hot_subkey="key", route_by="prefix"),
    rule("java", partitions=7),
    rule("stable", base=3, route_by="prefix", separator="hex:3a"),
    rule("murmur3", route_by="skip:2"),
]
BY_RECORD = [
    rule("java", route_by="header:tenant"),
    rule("region", regions="BJ=0-3; *", region_from="header:tenant"),
    rule("hot_key", hot_mode="subkey", hot_keys="acme", hot_subkey="json:id", route_by="header:tenant"),
]


def label(settings):
    return " ".join(map(str, settings.values()))


@pytest.fixture(scope="module")
def first():
    with Process(FIRST) as process:
        yield process


@pytest.fixture
def seed():
    print("The seed is", drawn := random.SystemRandom().getrandbits(64))
    return drawn


def keys_from(chance):
    def tail():
        length = chance.randrange(chance.choice([8, 40, 300]))
        if chance.random() < 0.5:
            return chance.randbytes(length)
        return "".join(chance.choices("az09-:é中😀", k=length)).encode()

    return [chance.choice([chance.choice(TENANTS) + b":", chance.randbytes(2)]) + tail() for _ in range(2000)]


def test_no_strategy_is_left_out(first):
    assert first.call(jobs.strategy_names) == UNORDERED | {each["partitioner"] for each in BY_KEY}
    assert jobs.strategy_names() >= UNORDERED


@pytest.mark.parametrize("settings", BY_KEY, ids=label)
def test_keys_one_by_one_as_a_column_and_through_a_pickle(first, seed, settings):
    chance = random.Random(seed)
    keys = keys_from(chance)
    unpickled = pickle.loads(first.call(jobs.pickled, settings))
    # The table of `weighted` is slow to build for many partitions.
    for count in (12, chance.randrange(13, 30 if settings["partitioner"] == "weighted" else 3000)):
        records = [(key, None, None) for key in keys]
        expected = first.call(jobs.place, settings, records, count)
        assert jobs.place(settings, records, count) == expected
        assert jobs.place_many(settings, keys, count) == expected
        assert list(unpickled.partition_many(pa.array(keys), count)) == expected


@pytest.mark.parametrize("settings", BY_RECORD, ids=label)
def test_fields_beyond_the_key(first, seed, settings):
    chance = random.Random(seed)
    records = [
        (key, json.dumps({"id": chance.random()}), [("tenant", chance.choice([*TENANTS, key]))])
        for key in keys_from(chance)
    ]
    expected = first.call(jobs.place, settings, records, 24)
    assert set(expected) == set(range(24))
    assert jobs.place(settings, records, 24) == expected


@pytest.mark.parametrize("path", ["a", "a.b", "a.0", "0.a", "é.a"])
def test_whatever_json_the_first_release_took(first, seed, path):
    settings, writer = rule("java", route_by=f"json:{path}"), json_texts.Writer(seed)
    records = [("key", writer.text(path.split(".")), None) for _ in range(3000)]
    placed = first.call(jobs.place, settings, records, 1000), jobs.place(settings, records, 1000)
    taken = [(record, old, new) for record, old, new in zip(records, *placed, strict=True) if old is not None]
    assert len(taken) > 20
    assert [each for each in taken if each[1] != each[2]] == []


def test_spread_leaves_keys_that_come_once_where_they_were(first, seed):
    settings = rule("hot_key", hot_mode="spread")
    keys = list(set(keys_from(random.Random(seed))))
    assert jobs.place_many(settings, keys, 12) == first.call(jobs.place_many, settings, keys, 12)
