"""The choice itself, with ranks and queues given by hand."""

from collections import Counter
from itertools import groupby, pairwise

import pytest

from partitioners import create
from partitioners._native.rules.guide import Guide
from partitioners._native.rules.rule import steer

TURN = bytes(16384)


def steered(settings, queues, ranks=None):
    strategy = create(settings)
    steer(strategy, Guide(ranks or [0] * len(queues), queues))
    return strategy


def turns(strategy, partitions, count, **parts):
    return [strategy.partition(None, partitions, value=TURN, **parts) for _ in range(count)]


def shares(found):
    return {partition: count / len(found) for partition, count in Counter(found).items()}


def in_proportion(weights):
    total = sum(weights.values())
    return pytest.approx({partition: weight / total for partition, weight in weights.items()}, abs=0.015)


@pytest.mark.parametrize("queues", [[0] * 6, [40] * 6, [0, 1, 1, 0, 0, 1], [7, 8, 8, 7, 7, 7]])
def test_queues_within_a_batch_of_each_other_leave_the_round_exact(queues):
    found = turns(steered("java", queues), 6, 600)
    assert all(later == (earlier + 1) % 6 for earlier, later in pairwise(found))


@pytest.mark.parametrize("base", [0, 1000])
def test_a_weight_is_one_more_than_a_queue_is_short_of_the_longest(base):
    found = turns(steered("sticky", [base + queue for queue in (0, 1, 3, 5)]), 4, 40_000)
    assert shares(found) == in_proportion({0: 5, 1: 5, 2: 3, 3: 1})


def test_only_the_best_rank_gets_turns_and_only_its_queues_count():
    found = turns(steered("java", [0, 9, 900, 12], ranks=[1, 2, 1, 2]), 4, 40_000)
    assert shares(found) == in_proportion({1: 3, 3: 1})


def test_one_good_partition_among_thousands_is_found():
    ranks = [int(partition == 1234) for partition in range(5000)]
    assert set(turns(steered("java", [0] * 5000, ranks), 5000, 50)) == {1234}


def test_a_turn_lasts_its_bytes_whatever_the_guide_learns():
    java = steered("java", [0, 0, 0])
    first = java.partition(None, 3, value=bytes(1024))
    steer(java, Guide([int(partition != first) for partition in range(3)], [0, 0, 0]))
    found = [java.partition(None, 3, value=bytes(1024)) for _ in range(15 + 64)]
    assert [len(list(run)) for _, run in groupby(found)] == [15, 16, 16, 16, 16]
    assert found.count(first) == 15


def test_each_region_chooses_among_its_own_partitions():
    settings = {"partitioner": "region", "partitioner.regions": "a=0-1; b=2-3; *=4-5"}
    region = steered(settings | {"partitioner.region.from": "header:r"}, [0] * 4 + [0, 4], [0, 1, 0, 0, 0, 0])
    assert set(turns(region, 6, 10, headers={"r": "a"})) == {1}
    assert Counter(turns(region, 6, 10, headers={"r": "b"})) == {2: 5, 3: 5}
    assert shares(turns(region, 6, 40_000)) == in_proportion({4: 4, 5: 1})


def test_queues_scale_the_weights_and_a_drained_partition_stays_empty():
    settings = {"partitioner": "weighted", "partitioner.weights": [4, 1, 1, 0]}
    found = turns(steered(settings, [2, 0, 0, 0], ranks=[0, 0, 0, 1]), 4, 40_000)
    assert shares(found) == in_proportion({0: 2, 1: 1, 2: 1})


def test_a_reserved_partition_stays_reserved_even_if_it_is_the_only_good_one():
    settings = {"partitioner": "hot_key", "partitioner.hot.mode": "isolate", "partitioner.hot.keys": "a=0"}
    assert Counter(turns(steered(settings, [0, 0, 0], ranks=[1, 0, 0]), 3, 10)) == {1: 5, 2: 5}


def test_a_pinned_count_is_kept():
    java = steered({"partitioner": "java", "partitioner.partitions": 2}, [0] * 4, ranks=[0, 0, 1, 1])
    assert Counter(turns(java, 4, 10)) == {0: 5, 1: 5}


def test_a_count_that_the_guide_does_not_cover_is_not_steered():
    java = steered("java", [0, 0, 0], ranks=[0, 0, 1])
    assert set(turns(java, 3, 5)) == {2}
    assert set(turns(java, 50, 50)) == set(range(50))
    assert set(turns(java, 2, 4)) == {0, 1}


def test_no_key_moves():
    keys = [str(number) for number in range(1000)]
    java = steered("java", [0, 50, 9], ranks=[0, 1, 0])
    assert java.partition_many(keys, 3) == create("java").partition_many(keys, 3)
