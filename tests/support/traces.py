"""Seeded streams shaped like real logs: bursty, drifting, and with many lukewarm keys."""

import random
from itertools import accumulate

from partitioners import create
from tests.support.traffic import max_over_mean

SPREAD = {"partitioner": "hot_key", "partitioner.hot.mode": "spread"}


def page_views(records, seed=0, pages=100_000):
    """A long tail of pages, and stories that each flare up and die down."""
    chance = random.Random(seed)
    tail = chance.choices(range(pages), [(rank + 3) ** -0.95 for rank in range(pages)], k=records * 3 // 4)
    views = [(chance.random(), b"/wiki/%d" % page) for page in tail]
    while len(views) < records:
        story, start = b"/news/%d" % len(views), chance.random()
        readers = min(int(records / 2000 * chance.paretovariate(1.2)) + 1, records // 20)
        views += [(start + chance.expovariate(40), story) for _ in range(readers)]
    return _in_time_order(views[:records])


def edits_by_user(records, seed=0):
    """A few bots that never stop, and people who edit in sittings."""
    chance = random.Random(seed)
    bots = chance.choices(range(30), [1 / rank for rank in range(1, 31)], k=records // 4)
    edits = [(chance.random(), b"bot-%d" % bot) for bot in bots]
    return _in_time_order(edits + _sittings(chance, records - len(edits), b"user-%d", 1.4))


def edits_by_page(records, seed=0):
    """Most pages are edited once, and a few several times in a row."""
    return _in_time_order(_sittings(random.Random(seed), records, b"page-%d", 2.4))


def _sittings(chance, records, name, tail):
    events = []
    while len(events) < records:
        key, length = name % chance.randrange(20 * records), min(int(chance.paretovariate(tail)), 500)
        gaps = [chance.expovariate(records / 60) for _ in range(length - 1)]
        events += [(time, key) for time in accumulate(gaps, initial=chance.random())]
    return events[:records]


def _in_time_order(events):
    return [key for _, key in sorted((time % 1, key) for time, key in events)]


def spread(keys, partitions, producers=1):
    """Deal the records among new producers. Return the busiest partition over the mean, and the share of keys
    that ever left their partition under `java`."""
    placed = [0] * len(keys)
    for first in range(producers):
        placed[first::producers] = create(SPREAD).partition_many(keys[first::producers], partitions)
    homes = create("java").partition_many(keys, partitions)
    moved = {key for key, home, found in zip(keys, homes, placed, strict=True) if found != home}
    return max_over_mean(placed, partitions), len(moved) / len(set(keys))
