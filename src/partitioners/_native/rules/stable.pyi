from partitioners._native.rules.rule import Rule

class StableRule(Rule):
    base: int
