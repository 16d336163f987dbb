from collections import Counter

import pytest

from partitioners import create
from partitioners.analysis import KeyCounts, plan
from tests.support.recorded import java_placement
from tests.support.traffic import distinct_keys, max_over_mean, zipf


def planned(keys, *arguments, **options):
    with KeyCounts.of(keys) as counts:
        return plan(counts, *arguments, **options)


def test_the_load_is_javas():
    result, expected = planned(java_placement(12).keys(), 12), Counter(java_placement(12).values())
    assert result.strategies["java"].load == [expected[partition] for partition in range(12)]
    assert (result.recommended, result.best_ordered) == ("java", 1)


def test_the_suggestion_does_what_it_says_even_with_awkward_keys():
    awkward = [b"a;b=c", b"\xff\0", b"*", b" x", b"hex:00", b"$(y)"]
    keys = [key for key in awkward for _ in range(3000)] + distinct_keys(20_000) + [b""]
    result = planned(keys, 12)
    best = result.strategies[result.recommended]
    assert result.recommended == "isolate"
    assert max_over_mean(create(best.settings).partition_many(keys, 12), 12) == pytest.approx(
        best.max_over_mean
    )
    assert result.best_ordered <= best.max_over_mean < result.strategies["java"].max_over_mean


def test_the_estimate_for_spread_is_close_to_a_run_where_no_key_is_hot():
    keys = zipf(0.0, 200_000, keys=2000)
    result = planned(keys, 24).strategies
    run = max_over_mean(create(result["spread"].settings).partition_many(keys, 24), 24)
    assert result["java"].max_over_mean > 1.1
    assert result["spread"].max_over_mean == pytest.approx(run, abs=0.03)


def test_the_estimate_for_spread_is_close_to_a_run():
    keys = zipf(1.2, 500_000)
    result = planned(keys, 12)
    run = max_over_mean(create(result.strategies["spread"].settings).partition_many(keys, 12), 12)
    assert result.strategies["spread"].max_over_mean == pytest.approx(run, abs=0.02)
    assert sum(result.strategies["spread"].load) == len(keys)
    assert result.best_ordered == pytest.approx(keys.count(b"key-0") * 12 / len(keys))


def test_region_shares_come_from_the_data():
    keys = [
        f"{city}|{n}" for city, share in [("BJ", 35), ("SH", 25)] for n in range(share * 100)
    ] + distinct_keys(4000)
    result = planned(keys, 20, {"partitioner.region.from": "prefix", "partitioner.separator": "|"})
    assert result.strategies[result.recommended].settings == {
        "partitioner": "region",
        "partitioner.regions": "BJ=35%; SH=25%; *=40%",
        "partitioner.region.from": "prefix",
        "partitioner.separator": "|",
    }


def test_routing_applies_to_every_strategy_and_to_the_top_keys():
    result = planned([f"TT0124:{number}" for number in range(50)], 15, {"partitioner.route.by": "prefix"})
    assert (result.strategies["java"].load[10], result.strategies["consistent_random"].load[9]) == (50, 50)
    assert [(top.key, top.share) for top in result.top_keys] == [(b"TT0124", 1)]


def test_what_moves_when_the_topic_grows():
    result = planned(distinct_keys(100_000), 12, grow_to=16)
    assert result.recommended == "stable"
    moved = [result.strategies[name].moved.keys for name in ("java", "stable")]
    assert moved == pytest.approx([0.75, 0.25], abs=0.01)


def test_what_moves_in_a_change_of_strategy():
    # Over 15 partitions, Java and CRC-32 disagree on TT0124. `single` moves whatever is not on 0.
    result = planned({"TT0124": 3, "": 1}, 15, {"partitioner": "single"}, moved_from="consistent")
    assert result.current == "single"
    assert (result.strategies["single"].moved.keys, result.strategies["single"].moved.traffic) == (0.5, 0.75)


def test_growth_is_measured_from_the_strategy_in_use():
    result = planned(
        distinct_keys(20_000), 12, {"partitioner": "stable", "partitioner.base": "6"}, grow_to=16
    )
    assert result.strategies[result.recommended].settings["partitioner.base"] == "6"
    assert result.strategies["stable"].moved.keys > 0.5


def test_no_partition_is_left_idle_for_regions_that_do_not_exist():
    keys = [f"{region}:{number}" for region in ("eu", "us") for number in range(2000)]
    assert planned(keys, 4, {"partitioner.region.from": "prefix"}).strategies["region"].max_over_mean < 1.1
