"""`partition_many` on a million keys. benchmarks/slow/test_grid.py has every combination."""

import functools
import struct

import confluent_kafka
import numpy as np
import pyarrow
import pytest

import partitioners
from benchmarks.workloads import CONTAINERS, PINS, STRATEGIES, random_keys, regional_keys, uuid_keys
from partitioners._native.columns import kernels

COUNT = 1_000_000
PEER = "a loop over `confluent_kafka.murmur2`"
SHAPES = {
    "36-byte": functools.cache(lambda: uuid_keys(COUNT)),
    "8-byte": lambda: random_keys(COUNT, 8, 8),
    "5-to-60-byte": lambda: random_keys(COUNT, 5, 60),
}
java = partitioners.create("java")


def loop_over(keys):
    # New objects, since repeated keys lie scattered in memory, which would slow the peer.
    some = pyarrow.array(keys[: COUNT // 5]).to_pylist()

    def loop():
        for key in some:
            confluent_kafka.murmur2(key, 12)

    return loop, len(some)


def placing(column, settings="java", **options):
    return functools.partial(partitioners.create(settings).partition_many, column, 12, **options)


def run(race, keys, contenders):
    """`contenders` maps each name to its call and its target."""
    race.run({name: call for name, (call, _) in contenders.items()} | {PEER: loop_over(keys)}, items=COUNT)
    for name, (_, target) in contenders.items():
        race.compare(name, PEER, target)


@pytest.mark.parametrize("shape", SHAPES)
def test_java(race, shape):
    keys = SHAPES[shape]()
    column, is_headline = pyarrow.array(keys), shape == "36-byte"

    def on(kernel):
        kernels.use(kernel)
        placed = java.partition_many(column, 12)
        kernels.use(kernels.names()[-1])
        return placed

    # The widest kernel is the one that the target is for.
    target = 40 if kernels.names()[-1] == "avx512" else 20
    contenders = {
        f"`java`, Arrow, {shape} keys": (placing(column), target if is_headline else None),
        f"`java`, list, {shape} keys": (placing(keys), 10 if is_headline else None),
    }
    for kernel in kernels.names()[:-1] if is_headline else ():
        contenders[f"`java`, Arrow, {kernel} kernel"] = functools.partial(on, kernel), None
    run(race, keys, contenders)


def test_strategies(race):
    keys = regional_keys(COUNT)
    column = pyarrow.array(keys)
    heaviest = {key.decode(): rank % 12 for rank, key in enumerate(list(dict.fromkeys(keys))[:6])}
    strategies = STRATEGIES | {
        "pins": PINS,
        "`isolate` by whole key": {"partitioner": "hot_key", "partitioner.hot.mode": "isolate"}
        | {"partitioner.hot.keys": heaviest},
        "pins by whole key": {"partitioner": "java", "partitioner.pins": heaviest},
    }
    strategies |= {f"`{name}`": name for name in ("consistent_random", "murmur3", "sarama", "round_robin")}
    targets = {"`stable`": 6, "`region`": 6, "`consistent_random`": 8, "`murmur3`": 4}
    targets |= dict.fromkeys(["`spread`", "`sarama`", "`round_robin`"])
    run(race, keys, {f"{n}, Arrow": (placing(column, s), targets.get(n, 12)) for n, s in strategies.items()})


def test_containers(race):
    keys = SHAPES["36-byte"]()
    repeated = [keys[row] for row in np.random.default_rng(1).integers(0, 10_000, COUNT)]
    contenders = {
        f"`java`, {name}": (placing(CONTAINERS[name](keys)), 10) for name in ("tuple", "pandas object")
    }
    for name in ("Arrow dictionary", "pandas category"):
        contenders[f"`java`, {name} of 10,000"] = placing(CONTAINERS[name](repeated)), 30
    run(race, keys, contenders)


def test_integers(race):
    numbers = np.random.default_rng(1).integers(0, 2**40, COUNT)
    contenders = {
        "`java`, Arrow integers as `int64`": (placing(pyarrow.array(numbers), key_type="int64"), 20),
        "`java`, NumPy integers as `int64`": (placing(numbers, key_type="int64"), 20),
        "`java`, NumPy integers as `text`": (placing(numbers, key_type="text"), None),
    }
    run(race, [struct.pack(">q", number) for number in numbers[: COUNT // 5].tolist()], contenders)


def test_one_integer(race):
    numbers = np.random.default_rng(1).integers(0, 2**40, 100_000).tolist()
    int64, pack = partitioners.keys.int64, struct.pack
    contenders = {
        "`keys.int64`": lambda: [int64(number) for number in numbers],
        "`struct.pack`": lambda: [pack(">q", number) for number in numbers],
    }
    race.run(contenders, items=len(numbers))
    race.compare(*contenders, 1)


def test_prefix_that_is_the_whole_key(race):
    column = pyarrow.array([key * 5 + key[:20] for key in SHAPES["36-byte"]()[: COUNT // 2]])
    contenders = {
        "`route.by=prefix`, 200 bytes with no separator": placing(
            column, {"partitioner": "java", "partitioner.route.by": "prefix"}
        ),
        "`route.by=key`": placing(column),
    }
    race.run(contenders, items=len(column))
    race.compare(*contenders, 1)
