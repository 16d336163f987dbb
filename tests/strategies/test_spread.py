import tracemalloc
from collections import Counter
from itertools import product

import pytest

from partitioners import create
from partitioners.adapters import for_aiokafka
from tests.support.traces import SPREAD, edits_by_page, edits_by_user, page_views, spread
from tests.support.traffic import distinct_keys, max_over_mean, mixed, zipf

java = create("java")


def partitions_of(key, keys, placed):
    return Counter(partition for each, partition in zip(keys, placed, strict=True) if each == key)


def test_a_listed_key_is_spread_from_its_first_record():
    assert set(create(SPREAD | {"partitioner.hot.keys": "acme"}).partition_many(["acme"] * 12, 12)) == set(
        range(12)
    )


@pytest.mark.parametrize("exponent", [1.0, 1.3, 2.0])
def test_steady_skew_is_levelled_from_one_producer_or_five(exponent):
    keys = zipf(exponent, 300_000)
    for partitions, producers in product((12, 48), (1, 5)):
        load, moved = spread(keys, partitions, producers)
        assert load <= 1.01
        assert moved <= 0.05


@pytest.mark.parametrize("trace", [page_views, edits_by_user, edits_by_page])
def test_short_bursty_streams_are_levelled_by_moving_few_keys(trace):
    keys = trace(40_000)
    assert max_over_mean(java.partition_many(keys, 48), 48) > 1.1
    assert len(set(keys)) > 10_000
    for partitions, producers in product((12, 48), (1, 5)):
        load, moved = spread(keys, partitions, producers)
        assert load <= 1.05
        # Each producer picks keys of its own while it warms up.
        assert moved <= (0.09 if (trace, partitions, producers) == (edits_by_user, 48, 5) else 0.05)


def test_lukewarm_keys_that_share_a_home_are_relieved():
    """Each has 1/100 of a partition's share, so spreading only hot keys would do nothing."""
    crowd = [key for key in distinct_keys(1000) if java.partition(key, 12) == 5][:50]
    keys = mixed(dict.fromkeys(crowd, 1 / 1200), 200_000)
    partitioner = create(SPREAD)
    assert max_over_mean(java.partition_many(keys, 12), 12) > 1.4
    assert max_over_mean(partitioner.partition_many(keys, 12), 12) <= 1.05
    assert partitioner.hot_keys() == {}


def test_hundreds_of_partitions_are_levelled():
    keys = page_views(200_000)
    assert max_over_mean(java.partition_many(keys, 384), 384) > 5
    assert spread(keys, 384)[0] <= 1.05
    assert spread(keys, 384, 5)[0] <= 1.05


def test_a_record_leaves_only_a_home_that_is_above_the_mean():
    keys, loads = edits_by_user(10_000), Counter()
    placed = create(SPREAD).partition_many(keys, 12)
    for sent, (home, found) in enumerate(zip(java.partition_many(keys, 12), placed, strict=True)):
        assert found == home or loads[home] > sent / 12 >= loads[found]
        loads[found] += 1


def test_hot_keys_that_load_the_topic_evenly_stay_home():
    one_each = list({java.partition(key, 12): key for key in distinct_keys(200)}.values())
    partitioner = create(SPREAD)
    assert partitioner.partition_many(one_each * 9000, 12) == java.partition_many(one_each * 9000, 12)
    assert set(partitioner.hot_keys()) == set(one_each)


@pytest.mark.parametrize("partitions", [3, 48, 500])
def test_keys_that_never_repeat_stay_home(partitions):
    keys = distinct_keys(100_000)
    assert create(SPREAD).partition_many(keys, partitions) == java.partition_many(keys, partitions)


def test_cold_keys_stay_home_once_a_hot_key_is_enough_to_level_the_topic():
    keys = mixed({b"viral": 0.3}, 100_000)
    homes, placed = java.partition_many(keys, 12), create(SPREAD).partition_many(keys, 12)
    assert {keys[row] for row in range(5000, len(keys)) if placed[row] != homes[row]} == {b"viral"}


def test_partitions_with_no_leader_make_no_others_look_busy_and_are_not_flooded_later():
    hook, twelve = for_aiokafka(SPREAD), list(range(12))
    keys = mixed({b"viral": 0.5}, 60_000)
    placed = [hook(key, twelve, twelve[4:]) for key in keys]
    homes = java.partition_many(keys, 12)
    assert set(partitions_of(b"viral", keys[5000:], placed[5000:])) == set(twelve[4:])
    assert {keys[row] for row in range(5000, len(keys)) if placed[row] != homes[row]} == {b"viral"}
    assert max_over_mean([hook(key, twelve, twelve) for key in keys[:2400]], 12) < 1.1


def test_keyless_records_count_as_traffic():
    keys = ([None] * 999 + ["rare"]) * 1000
    assert list(partitions_of("rare", keys, create(SPREAD).partition_many(keys, 12))) == [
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
        assert len(partitions_of(second, keys, create(SPREAD).partition_many(keys, 12))) == 1


@pytest.mark.parametrize("partitions", [3, 12, 48, 1000])
def test_a_key_is_spread_soon_after_it_heats_and_goes_home_after_it_cools(partitions):
    partitioner = create(SPREAD)
    for _ in range(30):
        partitioner.partition_many(distinct_keys(100_000), partitions)
    heating = mixed({b"viral": 0.3}, 5000)
    used = partitions_of(b"viral", heating, partitioner.partition_many(heating, partitions))
    assert len(used) >= min(partitions, 48) * 0.4
    assert partitioner.hot_keys() == {b"viral": pytest.approx(0.3, abs=0.05)}
    partitioner.partition_many(mixed({b"viral": 0.3}, 300_000), partitions)
    partitioner.partition_many(mixed({b"viral": 1 / (60 * partitions)}, 500_000), partitions)
    assert partitioner.hot_keys() == {}
    assert partitioner.partition(b"viral", partitions) == java.partition(b"viral", partitions)


def test_memory_is_fixed_and_long_keys_do_not_crowd_out_a_hot_one():
    long_keys = [key.ljust(2000) for key in distinct_keys(400)]
    tracemalloc.start()
    partitioner = create(SPREAD)
    partitioner.partition_many((b"%d" % number for number in range(300_000)), 48)
    partitioner.partition_many(long_keys * 120, 48)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 500_000 < held < 2**20
    viral = b"viral".ljust(5000)
    partitioner.partition_many([viral, b"a", b"b"] * 1000, 48)
    assert viral in partitioner.hot_keys()
