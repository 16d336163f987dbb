"""Seeded streams of keys, and how evenly they were placed."""

import functools
import random
from collections import Counter


@functools.cache
def distinct_keys(count):
    return [b"key-%d" % number for number in range(count)]


def zipf(exponent, records, keys=100_000):
    weights = [rank**-exponent for rank in range(1, keys + 1)]
    return random.Random(exponent).choices(distinct_keys(keys), weights, k=records)


def max_over_mean(placed, partitions):
    return max(Counter(placed).values()) * partitions / len(placed)


def moved(before, after):
    """Return (from, to) for each key that moved."""
    return [(old, new) for old, new in zip(before, after, strict=True) if old != new]


def mixed(shares, records, seed=0):
    """Uniform traffic, in which each key of `shares` has its share."""
    background = distinct_keys(100_000)
    weights = [*shares.values()] + [(1 - sum(shares.values())) / len(background)] * len(background)
    return random.Random(seed).choices([*shares, *background], weights, k=records)
