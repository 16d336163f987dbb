from array import array

from typing_extensions import Buffer

from partitioners._native.rules.key_rule import KeyRule
from partitioners._native.rules.layout import Layout

class Table:
    def __init__(self, weights: array[float], keyless_round: array[int]) -> None: ...
    @property
    def owners(self) -> Buffer: ...

class Slots(Layout):
    def __init__(self, table: Table) -> None: ...
    @property
    def table(self) -> Table: ...

class WeightedRule(KeyRule): ...
