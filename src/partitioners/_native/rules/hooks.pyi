from collections.abc import Collection
from typing import Any

from partitioners.records import Data
from partitioners.strategies.native import Strategy

class KeyHook:
    def __init__(self, partitioner: Strategy) -> None: ...
    @property
    def partitioner(self) -> Strategy: ...
    def __call__(self, key: Data, all_partitions: Collection[int], available: Collection[int]) -> int: ...

class RecordHook:
    def on_new_batch(self, topic: str, cluster: Any, prev_partition: int) -> None: ...
    def partition(
        self, topic: str, key: Any, serialized_key: Data, value: Any, serialized_value: Data, cluster: Any
    ) -> int: ...
