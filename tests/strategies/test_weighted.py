from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.traffic import distinct_keys, moved


def weighted(weights):
    return create({"partitioner": "weighted", "partitioner.weights": weights})


def place(weights, keys=1_000_000):
    return weighted(weights).partition_many(distinct_keys(keys), len(weights))


def shares(weights, partitions):
    return [weight / sum(weights) for weight in weights] + [0] * (partitions - len(weights))


@pytest.mark.parametrize("weights", [[2] * 4 + [1] * 8, [1] * 100, [97, 1, 0, 1, 1], [0.5, 1.25, 3]])
def test_each_share_is_within_five_percent(weights):
    counts = Counter(place(weights))
    found = [counts[partition] / 1_000_000 for partition in range(len(weights))]
    assert found == pytest.approx(shares(weights, len(weights)), rel=0.05)


@pytest.mark.parametrize(
    ("before", "after"),
    [([1] * 12, [1] * 13), ([1] * 12, [3] + [1] * 11), ([2, 2, 1, 1], [2, 0, 1, 1]), ([1] * 200, [1] * 201)],
)
def test_a_change_moves_little_more_than_it_must(before, after):
    old, new = shares(before, len(after)), shares(after, len(after))
    least = sum(max(now - then, 0) for then, now in zip(old, new, strict=True))
    assert len(moved(place(before), place(after))) / 1_000_000 <= 1.1 * least


@settings(max_examples=12)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=20),
    st.floats(0, 50).map(lambda w: round(w, 2)),
    st.data(),
)
def test_keys_move_only_to_or_from_the_partition_that_changed(weights, weight, data):
    changed = data.draw(st.integers(0, len(weights)))
    after = [*weights[:changed], weight, *weights[changed + 1 :]]
    assert all(changed in move for move in moved(place(weights, 5000), place(after, 5000)))


@pytest.mark.parametrize(
    "weights",
    [
        "0-1=2; *=1",
        " *=1.0; 1,0 = 2 ;",
        "0-1=2, *=1",
        "2,2,1,1",
        "2; 2; 1; 1;",
        "2 2 1 1",
        "[2, 2, 1, 1]",
        (4, 4, 2, 2),
        ["2", 2.0, Decimal(1), 1],
        {"0-1": 2, 2: 1, "*": "1"},
        '{"0-1": 2, "*": 1}',
    ],
)
def test_each_way_to_write_it(weights):
    assert weighted(weights).partition_many(distinct_keys(5000), 4) == place([2, 2, 1, 1], 5000)


def test_keyless_records_follow_the_weights():
    partitioner = weighted([3, 0, 1])
    counts = Counter(partitioner.partition(None, 3, value=bytes(16384)) for _ in range(400))
    assert dict(counts) == pytest.approx({0: 300, 2: 100}, abs=4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "needs partitioner.weights"),
        ("0-3=0; *=0", "'0-3=0; \\*=0' makes all weights zero"),
        ("0=NaN; *=1", "'0=NaN'"),
        ([1, float("nan")], "'1=nan'"),
        ([1, float("inf")], "'1=inf'"),
        ([1, 10**400], "needs a weight"),
        ([1, True], "needs a weight"),
        ("0=-1; *=1", "'0=-1'"),
        ("0=1,5; *=1", "'0=1,5' needs a weight such as 2 or 1.5"),
        ("1,5; 2,5", "Write decimals as 1.5"),
        ("1,5 2,5", "Write decimals as 1.5"),
        ("1,,2", "empty place"),
        ("1;;2", "empty place"),
        (",1", "empty place"),
        ("0-3=2; 3=1", "shares partition 3"),
        ("*=1; *=2", "twice"),
        ("0=1; *", "needs a weight"),
        ("3-0=1", "reversed"),
    ],
)
def test_a_bad_entry_is_quoted_at_once(weights, message):
    with pytest.raises(ConfigError, match=message):
        weighted(weights)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1,1,1", "no weight to partition 3"),
        ("0-4=1", "names partition 4"),
        ("0-3=0; *=1", "all weights zero"),
    ],
)
def test_weights_that_do_not_fit_the_topic(weights, message):
    with pytest.raises(ConfigError, match=message):
        weighted(weights).partition("k", 4)
