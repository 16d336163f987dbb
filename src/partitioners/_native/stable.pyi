from partitioners._native.rule import Rule

class StableRule(Rule):
    base: int
