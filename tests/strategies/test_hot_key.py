import random
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.traffic import distinct_keys, max_over_mean, zipf

java = create("java")


def hot(mode, keys=None, subkey=None):
    settings = {"partitioner.hot.mode": mode, "partitioner.hot.keys": keys, "partitioner.hot.subkey": subkey}
    return create({"partitioner": "hot_key", **settings})


def mixed(shares, records, seed=0):
    """Uniform traffic, in which each key of `shares` has its share."""
    background = distinct_keys(100_000)
    weights = [*shares.values()] + [(1 - sum(shares.values())) / len(background)] * len(background)
    return random.Random(seed).choices([*shares, *background], weights, k=records)


def partitions_of(key, keys, placed):
    return Counter(partition for each, partition in zip(keys, placed, strict=True) if each == key)


def test_each_mode_has_its_order():
    modes = hot(" ISOLATE ", "a=0"), hot("subkey", "a", "header:h"), hot("Spread")
    assert [mode.order for mode in modes] == ["key", "subkey", "none"]


@given(st.binary(), st.integers(4, 60))
def test_isolate_moves_other_keys_only_off_reserved_partitions(key, partitions):
    isolate = hot("isolate", "acme=0; globex=3")
    found, home = isolate.partition(key, partitions), java.partition(key, partitions)
    assert (isolate.partition("acme", partitions), isolate.partition("globex", partitions)) == (0, 3)
    assert found not in (0, 3)
    assert found == home or home in (0, 3)


def test_isolate_keeps_keyless_records_off_reserved_partitions():
    isolate = hot("isolate", {"acme": 1})
    assert {isolate.partition(None, 4, value=bytes(16384)) for _ in range(8)} == {0, 2, 3}


def test_isolate_reserves_a_range_and_splits_its_key_as_subkey_does():
    isolate, subkey = (hot(mode, "acme=0-2,7; globex=4", "header:user") for mode in ("isolate", "subkey"))
    users = [{"user": str(user)} for user in range(300)]
    placed = [isolate.partition("acme", 12, headers=user) for user in users]
    assert placed == [subkey.partition("acme", 12, headers=user) for user in users]
    assert set(placed) == set(isolate.home_of(b"acme", 12).partitions) == {0, 1, 2, 7}
    assert isolate.partition("globex", 12) == 4
    with pytest.raises(ValueError, match="lacks the field header:user"):
        isolate.partition("acme", 12)
    others = {3, 5, 6, 8, 9, 10, 11}
    assert set(isolate.partition_many(distinct_keys(1000), 12)) == others == set(*isolate.zones(12))
    assert {isolate.partition(None, 12, value=bytes(16384)) for _ in range(50)} == others
    with pytest.raises(ConfigError, match="leaves none"):
        hot("isolate", "acme=0-3", "header:user").check_count(4)


def test_subkey_spreads_listed_keys_by_the_field_and_reads_it_for_no_others():
    subkey = hot("subkey", "acme=0-5; globex", "header:user")

    def place(key):
        return [subkey.partition(key, 12, headers={"user": str(user)}) for user in range(300)]

    assert (set(place("acme")), set(place("globex"))) == (set(range(6)), set(range(12)))
    assert place("acme") == place("acme")
    assert subkey.partition("TT0124", 15) == 10
    with pytest.raises(ValueError, match="lacks the field header:user"):
        subkey.partition("acme", 12)


@pytest.mark.parametrize(
    "settings",
    [("isolate", "acme=0; typo=1"), ("subkey", "acme; typo", "header:h"), ("spread", ["acme", "typo"])],
)
def test_hot_keys_shows_each_listed_keys_share(settings):
    partitioner = hot(*settings)
    assert partitioner.hot_keys() == {b"acme": 0, b"typo": 0}
    for key in mixed({b"acme": 0.3}, 100_000):
        partitioner.partition(key, 12, headers={"h": "1"})
    assert partitioner.hot_keys() == {b"acme": pytest.approx(0.3, abs=0.01), b"typo": 0}


def test_a_listed_key_is_spread_from_its_first_record():
    assert set(hot("spread", "acme").partition_many(["acme"] * 12, 12)) == set(range(12))


@pytest.mark.parametrize("exponent", [1.0, 1.3, 2.0])
def test_spread_balances_skewed_traffic_from_one_producer_or_five(exponent):
    keys = zipf(exponent, 2_000_000)
    for partitions in (12, 48):
        for producers in (1, 5):
            placed = []
            for first in range(producers):
                placed += hot("spread").partition_many(keys[first::producers], partitions)
            assert max_over_mean(placed, partitions) <= 1.05


@pytest.mark.parametrize("partitions", [3, 12, 48, 500])
def test_keys_just_under_the_floor_never_leave_home(partitions):
    keys = random.Random(partitions).choices(distinct_keys(51 * partitions), k=1_000_000)
    spread = hot("spread")
    assert spread.partition_many(keys, partitions) == java.partition_many(keys, partitions)
    assert spread.hot_keys() == {}


def test_keyless_records_count_as_traffic():
    keys = ([None] * 999 + ["rare"]) * 1000
    assert list(partitions_of("rare", keys, hot("spread").partition_many(keys, 12))) == [
        java.partition("rare", 12)
    ]


def test_a_cold_key_with_a_hot_keys_hash_stays_home():
    seen = {}
    for key, full_hash in zip(
        distinct_keys(1_000_000), java.partition_many(distinct_keys(1_000_000), 2**31 - 1), strict=True
    ):
        seen.setdefault(full_hash, []).append(key)
    for first, second in [twins[:2] for twins in seen.values() if len(twins) > 1][:10]:
        keys = ([first] * 999 + [second]) * 50
        assert len(partitions_of(second, keys, hot("spread").partition_many(keys, 12))) == 1


@pytest.mark.parametrize("partitions", [3, 12, 48, 1000])
def test_a_key_is_spread_soon_after_it_heats_and_goes_home_after_it_cools(partitions):
    spread = hot("spread")
    for _ in range(30):
        spread.partition_many(distinct_keys(100_000), partitions)
    heating = mixed({b"viral": 0.3}, 5000)
    used = partitions_of(b"viral", heating, spread.partition_many(heating, partitions))
    assert len(used) >= min(partitions, 48) * 0.4
    assert spread.hot_keys() == {b"viral": pytest.approx(0.3, abs=0.05)}
    spread.partition_many(mixed({b"viral": 0.3}, 300_000), partitions)
    spread.partition_many(mixed({b"viral": 1 / (60 * partitions)}, 500_000), partitions)
    assert spread.hot_keys() == {}
    assert spread.partition(b"viral", partitions) == java.partition(b"viral", partitions)


def test_memory_is_fixed_and_long_keys_do_not_crowd_out_a_hot_one():
    long_keys = [key.ljust(2000) for key in distinct_keys(400)]
    tracemalloc.start()
    spread = hot("spread")
    spread.partition_many((b"%d" % number for number in range(300_000)), 48)
    spread.partition_many(long_keys * 120, 48)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 500_000 < held < 2**20
    viral = b"viral".ljust(5000)
    spread.partition_many([viral, b"a", b"b"] * 1000, 48)
    assert viral in spread.hot_keys()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ((None,), "is required.*isolate.*keeps every key's order.*subkey.*spread.*keeps no order"),
        (("salt",), "cannot be 'salt'"),
        (("isolate",), "needs partitioner.hot.keys"),
        (("isolate", "acme"), "'acme' needs its partitions"),
        (("isolate", "acme=0-1"), "exactly one partition, or split it"),
        (("isolate", "acme=0-3; globex=3", "header:h"), "shares partition 3"),
        (("isolate", "acme=0-3", "key"), "would spread nothing"),
        (("isolate", "acme=0; globex=0"), "shares partition 0"),
        (("isolate", "acme=0; acme=1"), "'acme=1' gives a name twice"),
        (("isolate", "acme=0", "key"), "hot.subkey is not used"),
        (("subkey", "acme"), "needs partitioner.hot.subkey"),
        (("subkey", "acme", "key"), "would spread nothing"),
        (("spread", "acme=0-3"), "cannot have partitions"),
        (("spread", "acme, globex"), "may not name what it seems"),
        (("spread", ["acme;globex"]), "may not name what it seems"),
        (("subkey", "a:1", "prefix"), "would spread nothing"),
        (("spread", [1234]), "must be text"),
        (("spread", "*"), "not a key"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        hot(*settings)


@pytest.mark.parametrize(
    ("keys", "message"), [("a=2", "'a=2' names partition 2"), ("a=0; b=1", "leaves none")]
)
def test_keys_that_do_not_fit_the_topic(keys, message):
    with pytest.raises(ConfigError, match=message):
        hot("isolate", keys).partition("a", 2)
