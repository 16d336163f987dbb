from collections.abc import Collection
from typing import Any, Generic, TypeVar

from partitioners._native.rules.rule import Rule
from partitioners.records import Data

_Rule = TypeVar("_Rule", bound=Rule)

class KeyHook(Generic[_Rule]):
    def __init__(self, partitioner: _Rule) -> None: ...
    @property
    def partitioner(self) -> _Rule: ...
    def __call__(self, key: Data, all_partitions: Collection[int], available: Collection[int]) -> int: ...

class RecordHook:
    def partitioner(self, topic: str) -> Rule:
        """A subclass gives this."""

    def on_new_batch(self, topic: str, cluster: Any, prev_partition: int) -> None: ...
    def partition(
        self, topic: str, key: Any, serialized_key: Data, value: Any, serialized_value: Data, cluster: Any
    ) -> int: ...
    def place_record(self, topic: str, key: Data, value: Data, headers: Any, cluster: Any) -> int: ...
