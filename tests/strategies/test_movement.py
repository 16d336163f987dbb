"""What each strategy says of its keys, against where it puts them."""

from itertools import product

import pytest

from partitioners import ConfigError, create
from partitioners.strategies.registry import BUILT_IN

KEYS = ["acme", "globex", *(f"{name}:{n}" for name in ("BJ", "SH", "acme", "globex") for n in range(1500))]
COUNTS = (1, 2, 3, 4, 5, 6, 8, 9, 12, 13, 24)
SUBKEY = {"hot.mode": "subkey", "route.by": "prefix", "hot.subkey": "key"}
WITH_SETTINGS = [
    ("java", {"partitions": 3}),
    ("java", {"pins": "acme=0; globex=2"}),
    ("stable", {"base": 2, "route.by": "prefix", "pins": "acme=0,2; BJ=1", "pins.subkey": "key"}),
    ("stable", {"base": 1}),
    ("stable", {"base": 4}),
    ("region", {"regions": "BJ=35%; SH=0%; *"}),
    ("region", {"regions": "BJ=0; SH=2; *"}),
    ("region", {"regions": "BJ=0; SH=2; *=1,3"}),
    ("weighted", {"weights": "0=3; 1=0; *=1"}),
    ("weighted", {"weights": "0-1=1; *=0"}),
    ("hot_key", {"hot.mode": "isolate", "hot.keys": "acme=0"}),
    ("hot_key", {"hot.mode": "isolate", "hot.keys": "acme=0; globex=2"}),
    ("hot_key", {"hot.mode": "isolate", "hot.keys": "acme=0; globex=3"}),
    ("hot_key", SUBKEY | {"hot.keys": "acme=0-1; globex"}),
    ("hot_key", SUBKEY | {"hot.mode": "isolate", "hot.keys": "acme=0-1; globex=2"}),
    ("hot_key", SUBKEY | {"hot.mode": "isolate", "hot.keys": "acme=0,2"}),
]
NEED_NONE = sorted(BUILT_IN.keys() - {name for name, _ in WITH_SETTINGS} | {"java"})


def strategy(name, settings):
    return create({"partitioner": name} | {f"partitioner.{setting}": v for setting, v in settings.items()})


def seen(old, new, before):
    arrivals = [there for here, there in zip(old, new, strict=True) if here != there]
    return "none" if not arrivals else "onto_new" if min(arrivals) >= before else "anywhere"


@pytest.mark.parametrize(
    ("name", "settings"), WITH_SETTINGS + [(name, {}) for name in NEED_NONE if BUILT_IN[name].order != "none"]
)
def test_the_claim_is_what_keys_do(name, settings):
    partitioner, placed = strategy(name, settings), {}
    keys = KEYS + [f"tenant{n}:1" for n in range(1500)]
    for count in COUNTS:
        try:
            placed[count] = partitioner.partition_many(keys, count)
        except ConfigError:
            with pytest.raises(ConfigError):
                partitioner.movement(count, 24)
    assert len(placed) >= 8
    pairs = list(product(placed, repeat=2))
    assert {pair: partitioner.movement(*pair) for pair in pairs} == {
        (before, after): seen(placed[before], placed[after], before) for before, after in pairs
    }


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("random", {}),
        ("sticky", {}),
        ("round_robin", {}),
        ("round_robin", {"partitions": 2}),
        ("hot_key", {"hot.mode": "spread"}),
    ],
)
def test_with_no_order_keys_go_anywhere(name, settings):
    assert strategy(name, settings).movement(4, 8) == "anywhere"


def test_your_own_is_unknown_unless_pinned():
    assert strategy(lambda key, partitions: 0, {}).movement(4, 8) == "unknown"
    assert strategy(lambda key, partitions: 0, {"partitions": 4}).movement(4, 8) == "none"
