"""What `balance` gains on later traffic than it learned from. It has no timings.

WORD_COUNTS may name a file of `word count` lines, and KEY_LOG one with a key on each line, in order.
"""

import gzip
import os
import random
from collections import Counter
from pathlib import Path

import pytest

from tests.analysis.balance_trials import JAVA, equal, halves, judge, plan
from tests.support.traffic import distinct_keys, zipf

RECORDS = 400_000


def drifting(deviation):
    """300 tenants, each of whose rates is multiplied ten times by a log-normal step."""
    draw, keys = random.Random(1), []
    rates = [draw.lognormvariate(0, 1.2) for _ in range(300)]
    for _ in range(10):
        keys += draw.choices(distinct_keys(300), rates, k=RECORDS // 10)
        rates = [rate * draw.lognormvariate(0, deviation) for rate in rates]
    return keys


def streams():
    """Yield a name, the keys, the partitions, and the most that the busiest may have afterwards."""
    yield "60 equal keys", equal(60, RECORDS), 12, 1.025
    yield "200 equal keys", equal(200, 5 * RECORDS), 48, 1.225
    yield "100,000 equal keys", equal(100_000, RECORDS), 12, None
    for partitions in (12, 48):
        for exponent in (0.8, 1.0, 1.5):
            yield f"Zipf {exponent}", zipf(exponent, RECORDS), partitions, None
    for deviation in (0.1, 0.3):
        yield f"300 keys, drifting by {deviation}", drifting(deviation), 12, None
    if path := os.environ.get("WORD_COUNTS"):
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as lines:
            words, counts = zip(*map(bytes.split, lines), strict=True)
        keys = random.Random(0).choices(words, list(map(int, counts)), k=RECORDS)
        yield from (("Word counts", keys, partitions, None) for partitions in (12, 48))
    if path := os.environ.get("KEY_LOG"):
        yield Path(path).name, Path(path).read_bytes().splitlines(), 12, None


def top_100(keys, partitions):
    """The plain way: take the 100 heaviest keys off, and put each on the emptiest partition in turn."""
    top, loads, pins = Counter(keys).most_common(100), Counter(JAVA.partition_many(keys, partitions)), {}
    for key, count in top:
        loads[JAVA.partition(key, partitions)] -= count
    for key, count in top:
        pins[key] = (emptiest := min(range(partitions), key=loads.__getitem__),)
        loads[emptiest] += count
    return pins


@pytest.mark.slow
def test_balancing(report):
    report("\n| Traffic | Partitions | `java` | `balance` | Keys moved | Top 100 pinned | Keys moved |")
    report("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, keys, partitions, most in streams():
        earlier, later = halves(keys)
        ours, plain = plan(earlier, partitions), top_100(earlier, partitions)
        before, after, by_plain = (judge(later, partitions, pins) for pins in ({}, ours.pins, plain))
        moved = sum(JAVA.partition(key, partitions) not in pool for key, pool in plain.items())
        figures = f"{before:.2f} | {after:.2f} | {len(ours.moves)} | {by_plain:.2f} | {moved}"
        report(f"| {name} | {partitions} | {figures} |")
        assert after <= (most or before)
