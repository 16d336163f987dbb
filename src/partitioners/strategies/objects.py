"""`partition` and `partition_many` under `partitioner.read=objects`."""

from array import array
from typing import Any

from partitioners._native.rules.object_fields import ObjectField, carry, read_fields
from partitioners._native.rules.rule import Rule
from partitioners._native.rules.spans import UNSEEN_VALUE
from partitioners.strategies import reading


class ObjectPlacer:
    def __init__(self, rule: Rule, fields: tuple[ObjectField, ...]) -> None:
        self._rule, self._fields = rule, fields

    def partition(self, key: Any, partitions: int, *, value: Any = None, headers: Any = None) -> int:
        """Return the partition of one record, given as a serializing producer would be."""
        if isinstance(key, bytes):
            raise ValueError(
                "under partitioner.read=objects a key's partition cannot be told from its serialized bytes. "
                "Give the object. If that is itself bytes, pass memoryview(key)"
            )
        carrier = carry(read_fields(key, value, headers, self._fields, is_final=True), headers)
        # Of the serialized record, the rule asks only which parts are there.
        sent = value if value is None or isinstance(value, str | bytes) else UNSEEN_VALUE
        return Rule.partition(
            self._rule, None if key is None else b"", partitions, value=sent, headers=carrier
        )

    def partition_many(
        self, keys: Any, partitions: int, *, threads: int = 1, key_type: object = None
    ) -> "array[int]":
        """Return what `partition` gives for each key. Objects are read by one thread."""
        if key_type is not None:
            raise ValueError(
                "under partitioner.read=objects, integers are read as they are. Leave key_type out"
            )
        reading.check_shape(keys, "keys")
        self._rule.check_count(partitions)
        keys = keys.to_pylist() if hasattr(keys, "to_pylist") else reading.items(keys)
        return array("i", (self.partition(key, partitions) for key in keys))
