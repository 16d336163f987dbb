"""The order that settings are said to keep, against where records are seen to go."""

import random
from collections import Counter, defaultdict
from itertools import product

import pytest

from partitioners import ConfigError, create

PARTITIONS = 12
TENANTS = ["acme", "globex", ""]
FIELDS = ["key", "prefix", "skip:2", "header:a", "header:b", "json:a"]
# Each field has values that the settings below name, so that every one of them can make a difference.
NAMES = ["acme", "acme:1", "me:1"]
RECORDS = [
    (key, f'{{"a": "{value}"}}', {"a": a, "b": b})
    for key in (f"{tenant}:{number}" for tenant in TENANTS for number in range(8))
    for value, a, b in [(TENANTS[i % 3], TENANTS[i // 3], TENANTS[(i + i // 3) % 3]) for i in range(9)]
]


def drawn(chance):
    def listing(*pools):
        return dict(zip(NAMES, pools, strict=True))

    split = {"hot.keys": listing("0-3", "4-7", "8-10"), "hot.subkey": chance.choice(FIELDS)}
    name, own = chance.choice(
        [
            ("java", {}),
            ("consistent_random", {}),
            ("stable", {"base": 4}),
            (
                "region",
                {
                    "regions": listing("0-2", "3-5", "6-8") | {"*": "9-11"},
                    "region.from": chance.choice(FIELDS),
                },
            ),
            ("hot_key", {"hot.mode": "isolate", "hot.keys": listing(0, 1, 2)}),
            ("hot_key", {"hot.mode": "isolate", **split}),
            ("hot_key", {"hot.mode": "subkey", **split}),
            (lambda key, partitions: sum(key) % partitions, {}),
        ]
    )
    pins = [{}, {"pins": "globex=3"}, {"pins": "globex=0-11", "pins.subkey": chance.choice(FIELDS)}]
    own |= {"route.by": chance.choice(["prefix", *FIELDS]), **chance.choice(pins)}
    return {"partitioner": name} | {f"partitioner.{setting}": value for setting, value in own.items()}


def are_together(labels, placed):
    homes = defaultdict(set)
    for label, partition in zip(labels, placed, strict=True):
        homes[label].add(partition)
    return all(len(each) == 1 for each in homes.values())


def test_the_claims_are_what_records_do():
    chance, claims, witnessed = random.Random(16), Counter(), Counter()
    for settings in (drawn(chance) for _ in range(500)):
        try:
            strategy = create(settings)
        except ConfigError:  # the split would spread nothing
            continue
        placed = [strategy.partition(key, PARTITIONS, value=v, headers=h) for key, v, h in RECORDS]
        keys, route = [key for key, _, _ in RECORDS], strategy.fields["route.by"]
        by_key = are_together(keys, placed)
        by_group = are_together([route.read(*record) for record in RECORDS], placed)
        read = [(record[0], *(f.read(*record) for f in strategy.fields.values())) for record in RECORDS]
        assert are_together(read, placed), settings
        assert by_key or strategy.order == "subkey", settings
        assert by_group or not strategy.keeps_groups, settings
        assert not (strategy.splits_keys and strategy.order == "key"), settings
        if all(field.in_key for field in strategy.fields.values()):
            assert (strategy.order, strategy.reads_only_keys) == ("key", True), settings
            assert list(strategy.partition_many(keys, PARTITIONS)) == placed, settings
        claims.update([strategy.order, strategy.keeps_groups])
        witnessed.update([strategy.order if by_key else "parted key", by_group])
    # A claim that order is lost is a "may", so most must be seen to be true for the test to mean anything.
    assert claims["key"] > 100
    assert witnessed["parted key"] > 0.7 * claims["subkey"] > 100
    assert witnessed[False] > 0.5 * claims[False] > 50


SPLITS = [
    {"partitioner": "hot_key", "partitioner.hot.mode": "subkey", "partitioner.hot.keys": "acme"},
    {"partitioner": "hot_key", "partitioner.hot.mode": "isolate", "partitioner.hot.keys": "acme=0-3"},
    {"partitioner": "java", "partitioner.pins": "acme=0-3"},
]


@pytest.mark.parametrize(
    ("split", "case"),
    list(
        product(
            SPLITS,
            [
                ("prefix", "key", "bytes", "key"),
                ("prefix", "skip:5", "bytes", "key"),
                ("key:tenant", "key:id", "objects", "key"),
                ("key:tenant", "value:id", "objects", "subkey"),
                ("prefix", "json:id", "bytes", "subkey"),
                ("header:tenant", "key", "bytes", "subkey"),
            ],
        )
    ),
)
def test_a_split_parts_record_keys_only_if_a_field_is_beyond_the_key(split, case):
    route, field, read, order = case
    setting = "partitioner.pins.subkey" if "partitioner.pins" in split else "partitioner.hot.subkey"
    strategy = create(split | {"partitioner.route.by": route, setting: field, "partitioner.read": read})
    assert (strategy.order, strategy.splits_keys, strategy.keeps_groups) == (order, order != "key", False)


def test_a_route_alone_splits_no_key_on_purpose():
    strategy = create({"partitioner": "java", "partitioner.route.by": "header:tenant"})
    assert (strategy.order, strategy.splits_keys, strategy.keeps_groups) == ("subkey", False, True)
