"""Whether a producer's settings are the ones that wrote a topic, so that deploying them moves no key."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from confluent_kafka import Message

from partitioners._native.schedule.messages import headers_of
from partitioners.analysis.counts import Database
from partitioners.analysis.eras import Era
from partitioners.analysis.strays import Strays, StrayTable
from partitioners.analysis.where import record_home, spreads_empty_keys
from partitioners.analysis.writers import Rule
from partitioners.errors import ConfigError
from partitioners.strategies import Placement
from partitioners.strategies.native import Strategy

_SAMPLE = 4000


@dataclass(frozen=True)
class Fit:
    verdict: Literal["fits", "differs", "unknown"]
    reason: str
    #: The records that have a fixed place under the settings, and those of them that are elsewhere.
    checked: int = 0
    misplaced: int = 0


OF_OBJECTS = Fit("unknown", "The rule reads objects, so stored bytes cannot show where it puts a record.")


def of_counts(checked: int, misplaced: int, rule: str = "these settings put") -> Fit:
    if not checked:
        return Fit("fits", "None of the records read has a fixed place, so there is none to move.")
    if misplaced:
        reason = f"{misplaced:,} of {checked:,} records are not where {rule} them."
        return Fit("differs", reason, checked, misplaced)
    return Fit("fits", f"All {checked:,} records are where {rule} them.", checked)


def at_earlier_count(used: int, partitions: int) -> Fit:
    return Fit(
        "differs",
        f"This rule wrote the records over {used:,} partitions, and would now use all {partitions:,}. "
        f"Set partitioner.partitions={used} to move no key.",
    )


def of_stored(strays: Strays) -> Fit:
    """Judge `partitioner=managed`, which answers for the records since the first cut."""
    uses = [use for use in strays.placements() if use.cut is not None and use.order != "none"]
    checked, misplaced = sum(use.records for use in uses), sum(use.misplaced for use in uses)
    if not misplaced and any(use.settings.get("partitioner.read") == "objects" for use in uses):
        return Fit("fits", "They follow the stored rule. It reads objects, so no record was checked.")
    return of_counts(checked, misplaced, "the stored rules put")


def beside_stored(strategy: Strategy, partitions: int, era: Era, strays: Strays) -> Fit:
    """Judge a named rule on a managed topic. Its producer would use every partition."""
    with suppress(ConfigError):
        if Placement(strategy, partitions) == era.cut.placement:
            return of_stored(strays)
    reason = "The topic is managed, and these settings are not its stored rule. Use partitioner=managed."
    return Fit("differs", reason)


def without_order(database: Database, rule: Rule, writers: Sequence[Rule]) -> Fit:
    """Such a rule has no one place for a key, but it must not scatter keys that have one today."""
    homes = database.rows(
        f"SELECT key, part FROM places ANTI JOIN splits USING (key) ORDER BY hash(key) LIMIT {_SAMPLE}"
    )
    if writers and 2 * sum(rule.home(key) != part for key, part in homes) > len(homes):
        reason = f"{writers[0].name} keeps this topic's keys in order, and these settings would scatter them."
        return Fit("differs", reason)
    return Fit("unknown", "These settings give a key no fixed partition, so its records cannot be checked.")


class WholeRecords:
    """Checks settings that read more than the key. What they do not explain goes to a `StrayTable`."""

    def __init__(self, database: Database, strategy: Strategy, partitions: int) -> None:
        self._table, self._strategy, self._partitions = StrayTable(database), strategy, partitions
        self._route, self._shortest = strategy.fields["route.by"], int(spreads_empty_keys(strategy))
        self._checked = self._misplaced = 0

    def add(self, records: Sequence[Message]) -> None:
        strays = []
        for record in records:
            if is_fixed := self._has_fixed_place(record):
                self._checked += 1
                if record_home(self._strategy, record, self._partitions) == record.partition():
                    continue
            self._misplaced += is_fixed
            if (key := record.key()) is not None:
                strays.append((key, record.partition(), True))
        self._table.add(strays)

    def fit(self) -> Fit:
        return of_counts(self._checked, self._misplaced)

    def _has_fixed_place(self, record: Message) -> bool:
        """True also for a record that a producer with these settings would have refused."""
        try:
            routed = self._route.read(record.key(), record.value(), headers_of(record))
        except (ValueError, TypeError):
            return True
        return record.key() is not None if routed is None else len(routed) >= self._shortest
