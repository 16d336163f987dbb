"""Plans on one stream of keys, and judges the pins on another, through the real partitioner."""

import random

from partitioners import create
from partitioners.analysis.balance_traffic import Sighting
from partitioners.analysis.balancing import choose_pins
from tests.support.traffic import max_over_mean

JAVA = create("java")


def equal(keys, records, seed=0):
    return random.Random(seed).choices([b"tenant%d" % number for number in range(keys)], k=records)


def halves(keys):
    return keys[: len(keys) // 2], keys[len(keys) // 2 :]


def plan(keys, partitions, pins=None, subkeys=None, **options):
    records = map(Sighting, keys, JAVA.partition_many(keys, partitions), subkeys or [None] * len(keys))
    zones = [dict.fromkeys(range(partitions), 1.0)]
    return choose_pins(list(records), zones, pins, may_split=subkeys is not None, **options)


def judge(keys, partitions, pins=None, subkeys=None):
    settings = {"partitioner": "java", "partitioner.pins": pins or {}}
    if all(len(pool) == 1 for pool in (pins or {}).values()):
        return max_over_mean(create(settings).partition_many(keys, partitions), partitions)
    rule = create(settings | {"partitioner.pins.subkey": "header:user"})
    placed = [rule.partition(k, partitions, headers={"user": s}) for k, s in zip(keys, subkeys, strict=True)]
    return max_over_mean(placed, partitions)
