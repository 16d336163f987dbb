from partitioners._native.rules.key_rule import KeyRule

class StableRule(KeyRule):
    def __init__(self, base: int) -> None: ...
