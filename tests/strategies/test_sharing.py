"""One partitioner in several threads, and copies of it in other processes."""

import pickle
import sys
import sysconfig
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from partitioners import create
from partitioners._native.columns import kernels
from partitioners.strategies.registry import BUILT_IN
from tests.support import recorded

THREADS, CALLS = 8, 24_000
NEEDS = {
    "stable": {"partitioner.base": 5},
    "region": {"partitioner.regions": "BJ=30%; *"},
    "weighted": {"partitioner.weights": "0=3; *=1"},
    "hot_key": {"partitioner.hot.mode": "isolate", "partitioner.hot.keys": "1=0"},
}


def in_threads(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return [item for part in pool.map(run, range(THREADS)) for item in part]


def test_importing_us_does_not_turn_the_gil_on():
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    assert has_gil != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


@pytest.mark.parametrize("kernel", kernels.names())
def test_every_kernel_on_the_java_fixtures(kernel):
    kernels.use(kernel)
    for count in recorded.placements(recorded.rows("java")[0]):
        expected = recorded.java_placement(count)
        assert list(create("java").partition_many(list(expected), count)) == list(expected.values())


@pytest.mark.parametrize(
    "settings", ["round_robin", {"partitioner": "sticky", "partitioner.sticky.bytes": 80}]
)
def test_threads_lose_no_turn(settings):
    shared = create(settings)
    placed = in_threads(lambda _: [shared.partition(None, 12) for _ in range(CALLS)])
    assert Counter(placed) == dict.fromkeys(range(12), THREADS * CALLS // 12)


def test_threads_lose_no_count_of_a_hot_key():
    names = [f"key-{number}" for number in range(THREADS)]
    shared = create(
        {"partitioner": "hot_key", "partitioner.hot.mode": "spread", "partitioner.hot.keys": names}
    )
    placed = in_threads(lambda number: [shared.partition(names[number], 600) for _ in range(CALLS)])
    assert set(shared.hot_keys().values()) == {1 / THREADS}
    assert set(Counter(placed).values()) == {THREADS * CALLS // 600}


def test_threads_can_use_different_counts():
    shared = create({"partitioner": "region", **NEEDS["region"]})
    expected = [shared.partition("BJ:1", count) for count in range(2, 22)] * 50
    assert (
        in_threads(lambda _: [shared.partition("BJ:1", 2 + n % 20) for n in range(1000)])
        == expected * THREADS
    )


def test_threads_lose_no_record_of_a_producers_counts(connect):
    producer = connect({"partitioner": "round_robin"})
    in_threads(lambda _: [producer.produce("orders") or producer.poll(0) for _ in range(1200)])
    assert producer.partition_counts("orders") == dict.fromkeys(range(12), 800)


def length(key, partitions):
    return len(key) % partitions


@pytest.mark.parametrize("name", [*BUILT_IN, f"{__name__}:length"])
def test_a_pickled_partitioner_places_keys_alike(name):
    original = create(
        {"partitioner": name, "partitioner.partitions": 11, **NEEDS.get(name, {})}, topic="orders"
    )
    copy, keys = pickle.loads(pickle.dumps(original)), [str(number) for number in range(300)]
    assert (copy.name, copy.topic, copy.order) == (original.name, "orders", original.order)
    assert max(copy.partition_many(keys, 50)) < 11
    assert copy.order == "none" or copy.partition_many(keys, 50) == original.partition_many(keys, 50)
