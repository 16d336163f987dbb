"""What a topic's records are taken to show. Placements here come from confluent-kafka's own hashes."""

import random

import pytest
from confluent_kafka import consistent, fnv1a, murmur2

from partitioners import create
from partitioners.moves import inference
from partitioners.moves.inference import Growth, Seen, Suspect

KEYS = [b"key-%d" % number for number in range(200)]
DRAW, STABLE = random.Random(1), create({"partitioner": "stable", "partitioner.base": 4}).partition
GREW_AT_100 = Suspect(range(4, 5), 0, 100)


def placed(rule, count, at_ms, keys=KEYS):
    return [Seen(at_ms, rule(key, count), key) for key in keys]


@pytest.mark.parametrize(
    ("firsts", "expected"),
    [
        ([3, 1, 2, 1], []),
        ([None, None], []),
        ([0, 1, 500, 501], [(range(2, 3), 1, 500)]),
        ([0, 1, None, None], [(range(2, 4), 1, None)]),
        ([0, None, 900, 500], [(range(1, 4), 0, 500)]),
        ([0, 500, 900], [(range(1, 2), 0, 500), (range(2, 3), 500, 900)]),
        ([900, 500, 0], []),
    ],
)
def test_only_a_late_or_empty_suffix_is_suspect(firsts, expected):
    assert inference.suspects(firsts) == expected


@pytest.mark.parametrize("rule", [murmur2, consistent, fnv1a])
def test_a_hash_tells_a_safe_growth_from_another_though_no_key_is_seen_twice(rule):
    early = placed(rule, 4, 50, KEYS[:100])
    assert inference.growth(GREW_AT_100, [8], early + placed(rule, 8, 100, KEYS[100:])) == Growth(4, ())
    assert inference.growth(GREW_AT_100, [6], early + placed(rule, 6, 100, KEYS[100:])) == Growth(4, [100])


def test_stable_is_known_after_retention_has_removed_its_first_growth():
    rule = create({"partitioner": "stable", "partitioner.base": 3}).partition
    assert inference.growth(Suspect(range(4, 9), 0, None), [9], placed(rule, 6, 50)) == Growth(6, ())


@pytest.mark.parametrize("first", [2, 3])
def test_a_partition_that_began_late_by_chance_takes_no_blame_for_a_later_growth(first):
    suspect, later = (
        Suspect(range(first, first + 1), 0, 100),
        placed(murmur2, 4, 100) + placed(murmur2, 6, 900),
    )
    by_chance = [each for each in placed(murmur2, 4, 50) if each.partition < first]
    for keys in (9, 40):
        assert inference.growth(suspect, [4, 6], by_chance[:keys] + later) is None
    assert inference.growth(suspect, [4, 6], placed(murmur2, first, 50) + later).before == first


def test_each_producers_switch_gets_a_time_of_its_own():
    first, second = KEYS[:100], KEYS[100:]
    sample = placed(murmur2, 4, 50) + placed(murmur2, 6, 100, first)
    sample += placed(murmur2, 4, 150, second) + placed(murmur2, 6, 200, second)
    assert inference.growth(GREW_AT_100, [6], sample) == Growth(4, [100, 200])


@pytest.mark.parametrize("rule", [murmur2, STABLE, lambda *_: DRAW.randrange(8)])
def test_retention_that_took_more_from_the_last_partitions_is_no_growth(rule):
    early = [each for at_ms in range(10) for each in placed(rule, 8, at_ms) if each.partition < 4]
    assert inference.growth(GREW_AT_100, [8], early + placed(rule, 8, 100)) is None
