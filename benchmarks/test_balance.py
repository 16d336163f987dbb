"""Busiest partition over mean, on skewed traffic, and the share of keys that `spread` ever moved.

WORD_COUNTS may name a file of `word count` lines, and KEY_TRACE one with a key on each line, in order.
"""

import gzip
import os
import random
from hashlib import blake2b
from pathlib import Path

from partitioners import create
from tests.support.traces import edits_by_page, edits_by_user, page_views, spread
from tests.support.traffic import max_over_mean, zipf

RECORDS = 2_000_000


def streams():
    for exponent in (1.0, 1.2, 1.5, 2.0):
        yield f"Zipf {exponent}", zipf(exponent, RECORDS)
    if path := os.environ.get("WORD_COUNTS"):
        with (gzip.open if path.endswith(".gz") else open)(path, "rb") as lines:
            words, counts = zip(*map(bytes.split, lines), strict=True)
        yield "Word counts", random.Random(0).choices(words, list(map(int, counts)), k=RECORDS)
    yield "Page views", page_views(500_000, seed=1)
    yield "Edits by user", edits_by_user(50_000, seed=1)
    yield "Edits by page", edits_by_page(50_000, seed=1)
    if path := os.environ.get("KEY_TRACE"):
        yield Path(path).stem, Path(path).read_bytes().splitlines()


def two_choices(keys, partitions):
    """Partial key grouping: each record takes the less loaded of its key's two partitions."""
    hashes = {key: int.from_bytes(blake2b(key, digest_size=8).digest(), "big") for key in set(keys)}
    choices = {key: divmod(hashed % partitions**2, partitions) for key, hashed in hashes.items()}
    loads = [0] * partitions
    for first, second in map(choices.get, keys):
        loads[first if loads[first] <= loads[second] else second] += 1
    return max(loads) * partitions / len(keys)


def test_balance(report):
    columns = (
        "Traffic | Records | Keys | Partitions | `java` | Two choices | `spread` | `spread`, 5 producers"
    )
    report(f"\n| {columns} |\n| --- |" + " ---: |" * 7)
    for name, keys in streams():
        for partitions in (12, 48, 384):
            java = max_over_mean(create("java").partition_many(keys, partitions), partitions)
            runs = [spread(keys, partitions, producers) for producers in (1, 5)]
            cells = [name, f"{len(keys):,}", f"{len(set(keys)):,}", str(partitions)]
            cells += [f"{java:.2f}", f"{two_choices(keys, partitions):.2f}"]
            cells += [f"{load:.3f} ({moved:.1%})" for load, moved in runs]
            report(f"| {' | '.join(cells)} |")
            if len(keys) >= 200 * partitions:
                assert max(load for load, _ in runs) <= 1.05
