import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.recorded import java_placement
from tests.support.traffic import distinct_keys, max_over_mean, moved


def stable(base):
    return create({"partitioner": "stable", "partitioner.base": base})


@pytest.mark.parametrize("base", [1, 12, 997])
def test_at_its_base_it_is_java(base):
    expected = java_placement(base)
    assert list(stable(base).partition_many(expected, base)) == list(expected.values())


def test_from_12_to_16_a_quarter_moves_where_java_moves_three():
    keys = distinct_keys(200_000)
    for partitioner, share in [(create("java"), 0.75), (stable(12), 0.25)]:
        before, after = (partitioner.partition_many(keys, count) for count in (12, 16))
        assert len(moved(before, after)) / len(keys) == pytest.approx(share, abs=0.005)
        assert max_over_mean(after, 16) < 1.03


@given(st.binary(), st.integers(1, 100), st.integers(0, 100), st.integers(1, 100))
def test_a_key_moves_only_onto_a_new_partition(key, base, grown, more):
    before, after = (stable(base).partition(key, base + grown + extra) for extra in (0, more))
    assert after == before or base + grown <= after < base + grown + more


@pytest.mark.parametrize("key", ["k", None])
def test_a_topic_below_the_base_is_refused(key):
    with pytest.raises(ConfigError, match="base is 12, but the topic has only 8"):
        stable(12).partition(key, 8)


def test_the_base_is_required():
    with pytest.raises(ConfigError, match=r"needs partitioner\.base"):
        create("stable")
