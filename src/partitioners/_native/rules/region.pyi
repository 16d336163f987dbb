from partitioners._native.rules.fields import Field
from partitioners._native.rules.key_rule import KeyRule

class RegionRule(KeyRule):
    def __init__(self, field: Field, names: list[bytes], *, has_others: bool) -> None: ...
