"""What order some settings keep. It is worked out here alone, from the fields that they read."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from partitioners._native.rules.fields import Field
from partitioners.records import Order

#: The settings whose field sends one routed key to several partitions.
_SPLITTING = ("hot.subkey", "pins.subkey")


class Ordering(NamedTuple):
    #: What stays in order, where "key" is the record's key.
    order: Order
    #: Whether the records that share a routed key, such as a prefix, all have one partition.
    keeps_groups: bool
    #: Whether one record key may be sent to several partitions on purpose, which compaction cannot clean.
    splits_keys: bool
    #: Whether a record's serialized key is enough to tell its partition.
    reads_only_keys: bool


def derive(
    own: Order, fields: Mapping[str, Field], source_of: Callable[[str], object], *, has_pins: bool
) -> Ordering:
    """`own` is what the bare rule keeps of the bytes that it is given. `fields` are by their settings."""
    if own in ("subkey", "none"):
        return Ordering(own, keeps_groups=False, splits_keys=True, reads_only_keys=False)
    reads_only_keys = all(field.in_key for field in fields.values())
    if own == "topic" and not has_pins:
        return Ordering(own, keeps_groups=True, splits_keys=False, reads_only_keys=reads_only_keys)

    def follows_route(setting: str) -> bool:
        routes_by_key = fields["route.by"].name == "key"
        return source_of(setting) == source_of("route.by") or (routes_by_key and fields[setting].follows_key)

    follows_key = all(field.follows_key for field in fields.values())
    return Ordering(
        "key" if follows_key else "subkey",
        keeps_groups=all(map(follows_route, fields)),
        # With no split, a field beyond the key is one that its user gives each key the same value of.
        splits_keys=not follows_key and any(setting in fields for setting in _SPLITTING),
        reads_only_keys=reads_only_keys,
    )
