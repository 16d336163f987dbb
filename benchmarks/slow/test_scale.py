"""`partition_many` beside Java, on two threads, and at the largest sizes."""

import statistics
import timeit
import tracemalloc
from pathlib import Path

import confluent_kafka
import pyarrow
from matplotlib.figure import Figure

import partitioners
from benchmarks.workloads import uuid_keys
from partitioners._native.columns import kernels
from tests.support import java as jvm

KEYS = uuid_keys(1_000_000)
java = partitioners.create("java")


def column_of(millions):
    return pyarrow.concat_arrays(
        [pyarrow.array(KEYS, pyarrow.large_binary() if millions > 50 else None)] * millions
    )


def nanoseconds(function, keys, repeat=25):
    return statistics.median(timeit.repeat(function, number=1, repeat=repeat)) / keys * 1e9


def draw(times):
    figure = Figure(figsize=(7, 2.4), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        list(times), times.values(), color=["#0b6bcb" if "ours" in name else "#999" for name in times]
    )
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(xlabel="Nanoseconds per 36-byte key (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(jvm.ROOT / "docs/columns.png", dpi=110)


def test_beside_java(tmp_path, report):
    column = column_of(1)
    times = {
        "confluent_kafka.murmur2, in a loop": nanoseconds(
            lambda: [confluent_kafka.murmur2(k, 12) for k in KEYS], 1e6, 5
        )
    }
    source = Path(__file__).with_name("PartitionForKey.java")
    in_java = times["Java's partitionForKey"] = jvm.jmh(source, KEYS, tmp_path)["place"] / len(KEYS)
    times["ours, list"] = nanoseconds(lambda: java.partition_many(KEYS, 12), 1e6)
    for kernel in kernels.names():
        kernels.use(kernel)
        ours = times[f"ours, Arrow, {kernel}"] = nanoseconds(
            lambda: java.partition_many(column, 12), 1e6, 200
        )
    draw(times)
    report(f"\nArrow takes {ours:.1f} ns a key and Java {in_java:.1f}: {in_java / ours:.2f}x (target: 1.5x).")
    assert in_java / ours > 1.5 / 2


def test_two_threads(race):
    column = column_of(20)
    names = "two threads, 20 million keys", "one thread"
    calls = lambda: java.partition_many(column, 12, threads=2), lambda: java.partition_many(column, 12)
    race.run(dict(zip(names, calls, strict=True)), items=len(column))
    race.compare(*names, 1.7)


def test_time_and_memory_stay_flat(report):
    times = []
    for millions in (1, 10, 100):
        column = column_of(millions)
        times.append(nanoseconds(lambda column=column: java.partition_many(column, 12), len(column), 7))
        tracemalloc.start()
        java.partition_many(column, 12)
        beyond = tracemalloc.get_traced_memory()[1] - 4 * len(column)
        tracemalloc.stop()
        report(f"{millions} million keys: {times[-1]:.1f} ns a key, and {beyond:,} bytes beyond the result.")
        assert beyond < 100_000
    assert times[-1] < 2 * times[0]
