"""The interface of every partitioner."""

from array import array
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from partitioners._native.rules.keyless import Keyless
from partitioners._native.rules.rule import Rule
from partitioners.records import Data, Headers, Integers, Keys, KeyType, Order
from partitioners.strategies import columns, own_code


class Partitioner:
    """Decides which partition a record goes to.

    For a strategy of your own, subclass this and define `partition`::

        class Vip(Partitioner):
            takes = ("vip",)  # the setting partitioner.vip

            def partition(self, key, partitions):
                return 0 if key == self.settings["vip"].encode() else partitions - 1

    A Producer builds one for each topic, calls it from every thread that produces, and closes it.
    """

    #: What stays in order: the whole topic, each key, each key and field together, or nothing.
    order: Order = "key"
    #: The names of the settings it takes, without "partitioner." in front.
    takes: ClassVar[Collection[str]] = ()

    topic: str | None = None
    settings: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, topic: str | None = None, settings: Mapping[str, Any] | None = None) -> None:
        self.topic = topic
        self.settings = dict(settings or {})

    @classmethod
    def check_settings(cls, settings: Mapping[str, Any]) -> None:
        """Raise `ConfigError` for bad settings. It runs when the Producer is built, before any topic."""

    def partition(
        self, key: Data, partitions: int, *, value: Data = None, headers: Headers | None = None
    ) -> int:
        """Return the partition of one record, from 0 to `partitions - 1`.

        In a subclass, `key` is the routed bytes or None, and `value` and `headers` may be left out.
        """
        raise NotImplementedError(f"{type(self).__name__} must define partition(self, key, partitions)")

    def partition_many(
        self, keys: Keys | Integers, partitions: int, *, threads: int = 1, key_type: KeyType | None = None
    ) -> "array[int]":
        """Return what `partition` gives for each key, as an `array("i")`.

        `keys` is any iterable, a NumPy array, or a column that speaks the Arrow PyCapsule interface,
        which is read in place without the GIL, and by several `threads` if you ask.
        For a column of integers, `key_type` says how they are serialized.
        """
        rule = Rule(own_code.key_rule(self.partition, own_code.name_of(self)), Keyless(sticky_bytes=0))
        return columns.place(rule, keys, partitions, threads, key_type)

    def close(self) -> None:
        """Release whatever the partitioner holds."""
