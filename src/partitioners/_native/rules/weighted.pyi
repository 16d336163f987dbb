from array import array

from partitioners._native.rules.key_rule import KeyRule
from partitioners._native.rules.layout import Layout

def slot_owners(weights: array[float]) -> bytes: ...

class Slots(Layout):
    def __init__(self, partitions: int, table: bytes, keyless_round: list[int]) -> None: ...

class WeightedRule(KeyRule): ...
