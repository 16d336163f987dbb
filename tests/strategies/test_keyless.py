import random
from collections import Counter
from itertools import groupby, pairwise

import pytest

from partitioners import create


def runs(partitions):
    return [len(list(run)) for _, run in groupby(partitions)]


def test_orders():
    names = ("java", "single", "round_robin", "sticky")
    assert [create(name).order for name in names] == ["key", "topic", "none", "none"]


def test_single_uses_partition_zero():
    assert set(create("single").partition_many(["a", "b", None, ""], 12)) == {0}


@pytest.mark.parametrize(
    "settings", ["round_robin", {"partitioner": "sticky", "partitioner.sticky.bytes": "0"}]
)
def test_the_next_partition_for_every_record(settings):
    found = create(settings).partition_many(["same", None] * 60, 12)
    assert all(later == (earlier + 1) % 12 for earlier, later in pairwise(found))


@pytest.mark.parametrize(
    ("name", "key", "value"), [("sticky", b"k" * 24, bytes(1000)), ("java", None, "é" * 512)]
)
def test_a_partition_is_kept_for_16_kib(name, key, value):
    partitioner = create(name)
    found = [partitioner.partition(key, 12, value=value) for _ in range(16 * 24)]
    assert runs(found) == [16] * 24
    assert Counter(found) == dict.fromkeys(range(12), 32)


def test_empty_records_move_on_too():
    java = create({"partitioner": "java", "partitioner.sticky.bytes": 80})
    assert runs(java.partition_many([None] * 30, 12)) == [10, 10, 10]


def test_keyed_records_do_not_use_up_the_sticky_partition():
    java = create("java")
    before = java.partition(None, 12)
    java.partition(b"key", 12, value=bytes(100_000))
    assert java.partition(None, 12) == before


@pytest.mark.parametrize("name", ["java", "round_robin", "sticky"])
def test_the_first_partition_is_random_even_in_a_seeded_process(name):
    def first():
        random.seed(0)
        return create(name).partition(None, 4)

    assert {first() for _ in range(200)} == {0, 1, 2, 3}


def test_a_smaller_count_stays_in_range():
    sticky = create("sticky")
    assert all(sticky.partition(None, count) < count for count in [1000, 3, 50, 1] * 20)
