"""Explains why keys are on more than one partition."""

from collections import Counter
from dataclasses import dataclass

from partitioners.analysis.counts import Database
from partitioners.analysis.eras import History
from partitioners.analysis.where import ALIASES
from partitioners.analysis.writers import Rule
from partitioners.strategies import create

_EXAMPLES, _DIAGNOSED = 5, 200
# Rarer causes than this are probably matches by chance.
_USUAL = 0.25
_COMMON_CLIENTS = ("java", "consistent_random", "sarama")


@dataclass(frozen=True)
class Place:
    partition: int
    records: int
    explained_by: list[str]


@dataclass(frozen=True)
class SplitKey:
    key: bytes
    places: list[Place]


def diagnose(
    database: Database, writers: list[Rule], partitions: int, history: History
) -> tuple[list[SplitKey], list[str]]:
    """Explain the heaviest split keys one by one. Return the first few, and their usual causes."""
    rows = database.rows(
        "SELECT key, list((part, places.n, coalesce(doubtful.n, 0)) ORDER BY part), bool_and(predates) "
        f"FROM scattered AS places JOIN (FROM splits ORDER BY n DESC, key LIMIT {_DIAGNOSED}) USING (key) "
        "LEFT JOIN doubtful USING (key, part) GROUP BY key ORDER BY sum(places.n) DESC, key"
    )
    # A client that wrote too few keys to be proved a writer can still be the likeliest explanation.
    guesses = [Rule(name, partitions, create(name)) for name in _COMMON_CLIENTS]
    examples, causes = [], Counter[str]()
    for key, found, predates in rows:
        places, fitting = [], []
        for partition, records, doubtful in found:
            if records > doubtful:
                places.append(
                    Place(
                        partition,
                        records - doubtful,
                        ["the stored rule" if history.eras else "your settings"],
                    )
                )
            if doubtful:
                rules = _placing(writers, key, partition) or _placing(guesses, key, partition)
                names = [f"{rule.name} over {rule.partitions}{'?' * (rule in guesses)}" for rule in rules]
                places.append(Place(partition, doubtful, names))
                fitting.append(rules)
        examples.append(SplitKey(key, places))
        if not key:
            causes["empty_key"] += 1
        elif not predates:
            causes["unleased_writer"] += 1
        else:
            causes.update(_causes(fitting + _first_rule(history) * (len(places) > len(fitting))))
    usual = [cause for cause, keys in causes.most_common() if keys >= _USUAL * len(rows)]
    return examples[:_EXAMPLES], usual


def _placing(rules: list[Rule], key: bytes, partition: int) -> list[Rule]:
    return [rule for rule in rules if rule.home(key) == partition]


def _first_rule(history: History) -> list[list[Rule]]:
    return [
        [Rule(ALIASES.get(era.strategy.name, era.strategy.name), era.cut.placement.partitions, era.strategy)]
        for era in history.eras[:1]
        if not era.strategy.reads_objects
    ]


def _causes(fitting: list[list[Rule]]) -> list[str]:
    """`fitting` has, for each partition that a key is on, the rules that put it there."""
    if not all(fitting):
        return ["unknown"]
    # Stable is java at its base.
    families = [{"java" if rule.name == "stable" else rule.name for rule in rules} for rules in fitting]
    counts = [{rule.partitions for rule in rules} for rules in fitting]
    if {1} in counts:
        return ["partition_zero"]
    causes = ["topic_grew"] * (not set.intersection(*counts))
    return causes + ["clients_disagree"] * (not causes or not set.intersection(*families))
