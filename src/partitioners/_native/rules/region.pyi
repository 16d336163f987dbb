from partitioners._native.rules.fields import Field
from partitioners._native.rules.rule import Rule

class RegionRule(Rule):
    def _use(self, field: Field, names: list[bytes], has_others: bool) -> None: ...
