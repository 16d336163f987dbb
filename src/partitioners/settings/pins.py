"""Reads and writes `partitioner.pins`: the routed keys that have their partitions by name."""

from collections.abc import Mapping
from typing import TypeAlias

from partitioners.errors import ConfigError
from partitioners.settings import assignments

SETTING, SUBKEY_SETTING = "partitioner.pins", "partitioner.pins.subkey"
#: This many of the usual length fit in the one Kafka record that stores a placement.
MOST_PINS = 10_000
_MOST_PARTITIONS_IN_ALL = 1_000_000

#: Each key's partitions, in rising order. A key with several is split among them by a sub-key.
Pins: TypeAlias = Mapping[bytes, tuple[int, ...]]


def read(given: object) -> dict[bytes, tuple[int, ...]]:
    found = assignments.entries(SETTING, given)
    if len(found) > MOST_PINS:
        raise ConfigError(
            f"{SETTING} has {len(found):,} entries, and the limit is {MOST_PINS:,}. Pin only the heaviest"
        )
    pins, listed = {}, 0
    for name, entry in assignments.by_name(found).items():
        if name is None:
            raise entry.error("is not a key. Pin each key by name, and write the key '*' as hex:2a")
        if entry.value is None:
            raise entry.error("needs a partition, as in acme=3")
        pins[name] = tuple(assignments.expand(entry.ranges(entry.value)))
        if (listed := listed + len(pins[name])) > _MOST_PARTITIONS_IN_ALL:
            raise ConfigError(f"{SETTING} lists over {_MOST_PARTITIONS_IN_ALL:,} partitions in all")
    return pins


def text(pins: Pins) -> str:
    """Return the one spelling that a stored placement has."""
    return assignments.named_text({name: partitions_text(pool) for name, pool in pins.items()})


def partitions_text(partitions: tuple[int, ...]) -> str:
    return assignments.ranges_text(assignments.joined(range(each, each + 1) for each in partitions))
