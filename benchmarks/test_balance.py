"""Busiest partition over mean, on skewed traffic. WORD_COUNTS may name a file of `word count` lines."""

import gzip
import os
import random

import mmh3

from partitioners import create
from tests.support.traffic import max_over_mean, zipf

RECORDS = 2_000_000
SPREAD = {"partitioner": "hot_key", "partitioner.hot.mode": "spread"}


def streams():
    for exponent in (1.0, 1.2, 1.5, 2.0):
        yield f"Zipf {exponent}", zipf(exponent, RECORDS)
    if path := os.environ.get("WORD_COUNTS"):
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as lines:
            words, counts = zip(*map(bytes.split, lines), strict=True)
        yield "Word counts", random.Random(0).choices(words, list(map(int, counts)), k=RECORDS)


def two_choices(keys, partitions):
    """Partial key grouping: each record takes the less loaded of its key's two partitions."""
    choices = {key: (mmh3.hash(key, 1) % partitions, mmh3.hash(key, 2) % partitions) for key in set(keys)}
    loads = [0] * partitions
    for first, second in map(choices.get, keys):
        loads[first if loads[first] <= loads[second] else second] += 1
    return max(loads) * partitions / len(keys)


def spread(keys, partitions, producers):
    placed = []
    for first in range(producers):
        placed += create(SPREAD).partition_many(keys[first::producers], partitions)
    return max_over_mean(placed, partitions)


def test_balance(report):
    report("\n| Traffic | Partitions | `java` | Two choices | `spread` | `spread`, 5 producers |")
    report("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, keys in streams():
        for partitions in (12, 48):
            java = max_over_mean(create("java").partition_many(keys, partitions), partitions)
            one, five = spread(keys, partitions, 1), spread(keys, partitions, 5)
            two = two_choices(keys, partitions)
            report(f"| {name} | {partitions} | {java:.2f} | {two:.2f} | {one:.3f} | {five:.3f} |")
            assert max(one, five) <= 1.05
