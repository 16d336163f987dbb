"""`partition_many` for every strategy, container, field, key size and count, with the worst cells first.

A cell is how many times as fast it is as a loop over `confluent_kafka.murmur2` on the same keys.
build/grid.csv has them all.
"""

import csv
import itertools
import statistics
import time
from collections import defaultdict
from pathlib import Path

import confluent_kafka
import pyarrow
import pytest

import partitioners
from benchmarks.workloads import CONTAINERS, PINS, STRATEGIES, regional_keys
from partitioners.strategies.registry import BUILT_IN

AXES = ("strategy", "field", "container", "bytes", "keys")
SIZES, COUNTS = (8, 36, 200), (100, 1_000_000)
FIELDS = ("key", "prefix", "skip:2")
WORST_SHOWN = 12


def partitioners_by_cell():
    named = {name.strip("`"): settings for name, settings in STRATEGIES.items()} | {"pins": PINS}
    named |= {name: {"partitioner": name} for name in BUILT_IN if name not in {*named, "hot_key", "managed"}}
    for (name, settings), field in itertools.product(named.items(), FIELDS):
        routed = settings | {"partitioner.route.by": field}
        try:
            yield name, field, partitioners.create(routed)
        except partitioners.ConfigError:  # it reads no field, or cannot split a key by the key
            if field == "key" and name != "subkey":
                yield name, field, partitioners.create(settings)


def seconds(call, count):
    """The best of a few runs, each long enough for the clock."""
    repeats, times = max(1, 20_000 // count), []
    for _ in range(2 if count > 1000 else 5):
        started = time.perf_counter()
        for _ in range(repeats):
            call()
        times.append((time.perf_counter() - started) / repeats)
    return min(times) / count


def measure(size, count):
    keys = regional_keys(count, size)
    # New objects, since repeated keys lie scattered in memory, which would slow the peer and the lists.
    keys = pyarrow.array(keys).to_pylist()
    some, murmur2 = keys[:200_000], confluent_kafka.murmur2
    cells = list(partitioners_by_cell())
    for container, make in CONTAINERS.items():
        column = make(keys)
        peer = seconds(lambda: [murmur2(key, 12) for key in some], len(some))
        for name, field, partitioner in cells:
            place, given = partitioner.partition_many, column
            if container == "iterator":
                ours = seconds(lambda place=place: place(iter(keys), 12), count)
            else:
                ours = seconds(lambda place=place, given=given: place(given, 12), count)
            yield peer / ours, ours * 1e9, name, field, container, size, count


@pytest.mark.timeout(1800)
def test_grid(report):
    cells = sorted(cell for size, count in itertools.product(SIZES, COUNTS) for cell in measure(size, count))
    with Path("build/grid.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("times as fast", "ns", *AXES), *cells])
    for count in COUNTS:
        own = [cell for cell in cells if cell[-1] == count]
        report(f"\nThe worst of {len(own):,} cells of {count:,} keys:")
        for ratio, nanoseconds, *where in own[:WORST_SHOWN]:
            report(f"{ratio:6.2f}x {nanoseconds:7.1f} ns  {', '.join(map(str, where[:-1]))} bytes")
        for position, axis in enumerate(AXES[:-1]):
            ratios = defaultdict(list)
            for ratio, _, *where in own:
                ratios[where[position]].append(ratio)
            medians = sorted((statistics.median(each), name) for name, each in ratios.items())
            report(f"Medians by {axis}: " + ", ".join(f"{name} {ratio:.1f}" for ratio, name in medians))
    assert statistics.median(cell[0] for cell in cells if cell[-1] == COUNTS[-1]) > 2
