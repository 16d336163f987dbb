"""The planner of `balance`. Its pins are judged on later traffic, through the real partitioner."""

import itertools
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners import create
from partitioners.analysis.balance_packing import Packing, Piece
from partitioners.analysis.balance_traffic import Sighting
from partitioners.analysis.balancing import MOST_PINS, choose_pins
from tests.analysis.balance_trials import JAVA, equal, halves, judge, plan
from tests.support.traffic import zipf


def in_turn(keys, rounds=100):
    return [b"tenant%d" % number for number in range(keys)] * rounds


def with_share(key, share, keys, seed=0):
    draw = random.Random(seed)
    return [key if draw.random() < share else other for other in keys]


def users(count, records):
    return random.Random(count).choices([b"user%d" % number for number in range(count)], k=records)


def kinds(result):
    return {move.key: move.kind for move in result.moves}


@pytest.mark.parametrize(("keys", "partitions", "most"), [(60, 12, 5), (200, 48, 5), (24, 6, 4)])
def test_equal_keys_reach_the_best_level_with_about_the_fewest_moves(keys, partitions, most):
    homes = Counter(JAVA.partition_many(in_turn(keys, 1), partitions))
    result = plan(equal(keys, 1000 * keys), partitions)
    assert judge(in_turn(keys), partitions, result.pins) == most * partitions / keys
    fewest = sum(max(count - most, 0) for count in homes.values())
    assert 0 < fewest <= len(result.moves) <= 1.1 * fewest


@pytest.mark.parametrize(("exponent", "most"), [(0.7, 1.08), (1.0, 1.55)])
def test_skewed_traffic_gains_and_is_then_left_alone(exponent, most):
    earlier, later = halves(zipf(exponent, 120_000))
    pins = plan(earlier, 12).pins
    assert judge(later, 12, pins) < most < judge(later, 12)
    assert not plan(later, 12, pins).moves


@pytest.mark.parametrize("records", [700, 3000])
@pytest.mark.parametrize("burst", [1, 25])
def test_chance_moves_nothing(records, burst):
    for seed in range(10):
        keys = [key for key in equal(5000, records, seed) for _ in range(burst)][: 5 * records]
        assert not plan(keys, 12).moves


def test_a_small_sample_moves_nothing_however_skewed():
    result = plan(in_turn(6, 99), 12, {b"gone": (1,)})
    assert (result.verdict, result.moves, result.pins) == ("too_few", [], {b"gone": (1,)})
    assert plan([], 12).verdict == "too_few"


def test_a_burst_that_has_passed_moves_nothing():
    assert plan(in_turn(60), 12).moves
    assert plan(in_turn(60) + equal(50_000, 8000), 12).verdict == "unproved"


def test_where_one_key_dominates_it_says_so_and_moves_nothing():
    result = plan(with_share(b"acme", 0.7, equal(300, 20_000)), 12)
    assert (result.verdict, result.moves, result.dominant) == ("dominated", [], b"acme")
    assert result.dominant_share == pytest.approx(0.7, abs=0.01)


def test_a_heavy_key_has_its_neighbours_moved_away():
    keys = with_share(b"acme", 0.12, equal(40, 20_000))
    result = plan(keys, 12)
    alone = keys.count(b"acme") * 12 / len(keys)
    assert judge(keys, 12, result.pins) < 1.05 * alone < 0.9 * judge(keys, 12)


def test_records_that_no_pin_reaches_are_named_as_the_cause():
    records = [Sighting(None, partition) for partition in (0, 0, 1, 2)] * 500
    assert choose_pins(records, [dict.fromkeys(range(3), 1.0)]).verdict == "immovable"


def test_a_new_tenant_disturbs_few_of_the_pins():
    pins = plan(equal(60, 30_000), 12).pins
    keys = with_share(b"acme", 0.05, equal(60, 30_000, 1))
    result = plan(keys, 12, pins)
    assert 0 < len(result.moves) <= 3
    assert judge(keys, 12, result.pins) < 1.2 < judge(keys, 12, pins)


def test_idle_pins_go_with_the_next_change_unless_kept():
    idle = {b"gone": (1,), b"vip": (2,)}
    assert not plan(equal(50_000, 30_000), 12, idle).moves
    result = plan(equal(60, 30_000), 12, idle, keep=[b"vip"])
    assert result.pins[b"vip"] == (2,)
    assert kinds(result)[b"gone"] == "unpin"


def test_a_busy_key_keeps_a_pin_to_the_place_that_it_has_anyway():
    at_home = {b"tenant%d" % n: (JAVA.partition(f"tenant{n}", 12),) for n in range(60)}
    result = plan(equal(60, 30_000), 12, at_home)
    assert result.moves
    assert all(move.old != move.new for move in result.moves)
    assert result.pins.keys() == at_home.keys()


def test_pins_do_not_pile_up_as_tenants_come_and_go():
    pins = {}
    for generation in range(12):
        pins = plan([b"%d-%s" % (generation, key) for key in in_turn(40)], 12, pins).pins
        assert pins
        assert all(key.startswith(b"%d-" % generation) for key in pins)


def test_there_is_a_limit_to_their_number_and_length():
    kept = {b"kept%d" % number: (0,) for number in range(MOST_PINS - 5)}
    assert len(plan(in_turn(60), 12, kept, keep=kept).pins) <= MOST_PINS
    assert not plan([key * 40 for key in in_turn(60)], 12).moves


def test_with_more_keys_than_pins_the_right_ones_are_moved():
    keys = in_turn(1500, 200)
    assert judge(keys, 300, plan(keys, 300).pins) < 1.25 < 2 < judge(keys, 300)


def test_at_the_limit_the_lightest_pins_make_room_for_heavy_keys():
    light = [b"light%d" % number for number in range(MOST_PINS)]
    pins = {key: ((JAVA.partition(key, 12) + 1) % 12,) for key in light}
    keys = (in_turn(60, 30) + light) * 8
    result = plan(keys, 12, pins)
    assert len(result.pins) <= MOST_PINS
    assert judge(keys, 12, result.pins) < 1.15 < 1.4 < judge(keys, 12, pins)


@pytest.mark.parametrize(("share", "partitions"), [(0.2, 12), (0.6, 12), (0.3, 48)])
def test_a_key_too_heavy_for_one_partition_is_split_and_joined_when_it_cools(share, partitions):
    keys, later = halves(with_share(b"acme", share, equal(300, 80_000)))
    subkeys = users(2000, len(keys))
    result = plan(keys, partitions, subkeys=subkeys)
    assert [key for key, kind in kinds(result).items() if kind == "split"] == [b"acme"]
    assert result.after == pytest.approx(judge(keys, partitions, result.pins, subkeys))
    assert judge(later, partitions, result.pins, subkeys[::-1]) < 1.25 < 2.4 < judge(later, partitions)
    assert not plan(later, partitions, result.pins, subkeys[::-1]).moves

    cooled = with_share(b"acme", 0.3 / partitions, equal(300, len(keys)))
    assert kinds(plan(cooled, partitions, result.pins, subkeys))[b"acme"] == "join"
    assert plan(cooled, partitions, result.pins).pins[b"acme"] == result.pins[b"acme"]


def test_between_the_two_marks_a_key_is_neither_split_nor_joined():
    keys, subkeys = with_share(b"acme", 0.8 / 12, equal(300, 40_000)), users(2000, 40_000)
    assert len(plan(keys, 12, subkeys=subkeys).pins.get(b"acme", ())) <= 1
    assert len(plan(keys, 12, {b"acme": (1, 2, 3)}, subkeys).pins[b"acme"]) > 1


@pytest.mark.parametrize("subkey", [None, b"the only user"])
def test_a_key_is_not_split_by_a_field_that_would_not_divide_it(subkey):
    result = plan(with_share(b"acme", 0.7, equal(300, 20_000)), 12, subkeys=[subkey] * 20_000)
    assert (result.verdict, result.moves) == ("dominated", [])


@pytest.mark.parametrize(
    ("rule", "allowed", "expected"),
    [
        (
            {"partitioner": "region", "partitioner.regions": "BJ=0-1; *"},
            lambda key: {0, 1} if key.startswith(b"BJ") else {2, 3, 4},
            [12, 12, 8, 8, 8],
        ),
        (
            {"partitioner": "weighted", "partitioner.weights": "3,1,0,1,1"},
            lambda key: {0, 1, 3, 4},
            [24, 8, 0, 8, 8],
        ),
        (
            {"partitioner": "hot_key", "partitioner.hot.mode": "isolate", "partitioner.hot.keys": "acme=1"},
            lambda key: {0, 2, 3, 4},
            [12, 0, 12, 12, 12],
        ),
    ],
)
def test_regions_weights_and_reserved_partitions_are_respected(rule, allowed, expected):
    strategy, keys = create(rule), [b"%s:%d" % (city, n) for city in (b"BJ", b"SH") for n in range(24)]
    records = list(map(Sighting, keys, strategy.partition_many(keys, 5))) * 500
    pins = choose_pins(records, strategy.zones(5)).pins
    placed = create(rule | {"partitioner.pins": pins}).partition_many(keys, 5)
    assert pins
    assert all(partition in allowed(key) for key, partition in zip(keys, placed, strict=True))
    assert [placed.count(partition) for partition in range(5)] == expected


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 2)), min_size=1, max_size=6),
    st.tuples(*[st.integers(0, 20)] * 3),
)
def test_packing_keeps_its_word_and_is_near_the_best_of_all_ways(keys, fixed):
    def peak(seats):
        return max(fixed[p] + sum(k[0] for k, s in zip(keys, seats, strict=True) if s == p) for p in range(3))

    pieces = [Piece(load, b"%d" % number, home) for number, (load, home) in enumerate(keys)]
    packing = Packing(dict.fromkeys(range(3), 1.0), dict(enumerate(fixed)), pieces, most_moves=6)
    level = packing.lowest_level
    moves = packing.moves_to(level)
    assert peak([moves.get(piece.key, piece.partition) for piece in pieces]) <= level + 1e-6
    assert level <= 1.34 * min(map(peak, itertools.product(range(3), repeat=len(keys))))
    assert packing.moves_to(peak([home for _, home in keys])) == {}
