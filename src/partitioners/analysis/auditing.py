"""Audits a live topic: its skew, who wrote it, and the keys that are on more than one partition."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from partitioners.analysis import fit
from partitioners.analysis.connecting import client_config
from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.eras import History, Status
from partitioners.analysis.fit import Fit, WholeRecords
from partitioners.analysis.planning import TopKey, max_over_mean, top_keys
from partitioners.analysis.strays import PlacementUse, Strays
from partitioners.analysis.topics import Progress, Watcher, read_into
from partitioners.analysis.where import ALIASES, CLIENTS, asks_for_stored, configured, for_topic
from partitioners.analysis.writers import Rule, find_writers
from partitioners.cluster.side import SideClient
from partitioners.errors import ConfigError
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

_SAMPLE = 4000
_EXAMPLES, _DIAGNOSED = 5, 200
# Rarer causes than this are probably matches by chance.
_USUAL = 0.25
_COMMON_CLIENTS = ("java", "consistent_random", "sarama")
_RECENT_RULES = 4
_LAST_IF_QUIET = 1000


@dataclass(frozen=True)
class Writer:
    name: str
    partitions: int
    #: The share of keyed records that it explains. Two writers agree on some by chance.
    share: float
    settings: dict[str, Any]


@dataclass(frozen=True)
class Place:
    partition: int
    records: int
    explained_by: list[str]


@dataclass(frozen=True)
class SplitKey:
    key: bytes
    places: list[Place]


@dataclass(frozen=True)
class Audit:
    topic: str
    partitions: int
    records: int
    keyless: int
    #: The offsets behind an open transaction, which could not be checked.
    unread: int
    distinct_keys: int
    load: list[int]
    max_over_mean: float
    top_keys: list[TopKey]
    #: The share of keyed records that each name explains, at today's count or one that a writer used.
    matches: dict[str, float]
    #: On a managed topic, only those of the misplaced records.
    writers: list[Writer]
    unexplained: float
    split_keys: int
    split_examples: list[SplitKey]
    #: Why keys split: clients_disagree, topic_grew, partition_zero, empty_key, unleased_writer or unknown.
    causes: list[str]
    #: Unless it is "read", the topic is judged as one that is not managed, and the rest is empty.
    history: Status
    placements: list[PlacementUse]
    #: The keys that stored rules put on more than one partition, by a cut or by another field. Not split.
    moved_keys: int
    #: How the rule in force would spread the keyed records read. None if it keeps no order.
    current_load: list[int] | None
    current_max_over_mean: float | None
    #: Whether the settings given are those that wrote the records. None if they name no partitioner.
    fit: Fit | None

    @property
    def passes(self) -> bool:
        return not self.split_keys and (self.fit is None or self.fit.verdict == "fits")


def audit(
    topic: str,
    settings: Mapping[str, Any],
    *,
    last: int | None = None,
    since: datetime | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Read a topic's committed records up to its current end, or the `last` offsets of each partition.

    `settings` says how to connect. A partitioner in it is checked against the records.
    On a managed topic, a key is split only if one of its records is not where the rule of its time puts it.
    """
    settings = for_topic(settings, topic)
    result = _audit(topic, settings, last, since, progress)
    if result.fit and since and not result.records:  # a quiet topic's keys can be moved all the same
        return replace(result, fit=_audit(topic, settings, last or _LAST_IF_QUIET, None, progress).fit)
    return result


def _audit(
    topic: str,
    settings: Mapping[str, Any],
    last: int | None,
    since: datetime | None,
    progress: Progress | None,
) -> Audit:
    wants_stored = asks_for_stored(settings, topic)
    given = {} if wants_stored else configured(settings, topic)
    own = {name: strategy for name, strategy in given.items() if strategy.reads_only_keys}
    config = client_config(settings)
    history, strays, whole = History(topic, "none"), None, None
    name, strategy = next(iter(given.items()), ("", None))

    def watch(partitions: int) -> Watcher | None:
        nonlocal history, strays, whole
        history = History.read(side, topic)
        if wants_stored:
            history.require()
        if history.eras:
            strays = Strays(database, history)
            return strays.add
        if strategy and not (strategy.order == "none" or strategy.reads_only_keys or strategy.reads_objects):
            whole = WholeRecords(database, strategy, partitions)
            return whole.add
        return None

    def judge() -> Fit | None:
        if strategy is None:
            return fit.of_stored(strays) if strays and wants_stored else None
        if strays:
            return fit.beside_stored(strategy, partitions, history.eras[-1], strays)
        try:
            strategy.check_count(partitions)
        except ConfigError as error:
            return Fit("differs", f"These settings cannot serve this topic: {error}")
        if whole:
            return whole.fit()
        if not counts.records:
            return fit.of_counts(0, 0)
        if strategy.reads_objects:
            return fit.OF_OBJECTS
        if strategy.order == "none":
            return fit.without_order(database, Rule(name, partitions, strategy), writers)
        used = [writer.partitions for writer in writers if writer.name == name != "single"]
        if used and partitions not in used:
            return fit.at_earlier_count(max(used), partitions)
        return fit.of_counts(counts.records, counts.records - explained_by[name])

    with closing(Database()) as database, SideClient(config) as side:
        partitions, unread = read_into(database, side, topic, config, last, since, progress, watch)
        load = dict(database.rows("SELECT part, sum(n)::BIGINT FROM seen GROUP BY part"))
        loads = [load.get(partition, 0) for partition in range(partitions)]
        scattered = _find_splits(database, has_strays=bool(strays or whole))
        counts = KeyCounts(database, None, "key_counts")
        split_keys = database.row("SELECT count(*) FROM splits")[0]
        writers = _sample_writers(database, partitions, _recent_rules(history) | own)
        clients = {**{name: create(name) for name in CLIENTS}, **own}
        by_name = {name: [Rule(name, partitions, strategy)] for name, strategy in clients.items()}
        for writer in writers:
            by_name.setdefault(writer.name, []).append(writer)
        groups = [*by_name.values(), *([writer] for writer in writers), writers]
        named = _explained(database, "places", groups)
        of_doubtful = _explained(database, "doubtful", groups) if strays or whole else named
        *by_writer, explained = of_doubtful[len(by_name) :]
        doubtful, keyed = database.row("SELECT sum(n) FROM doubtful")[0] or 0, counts.records or 1
        explained_by = dict(zip(by_name, named, strict=False))
        matches = {name: records / keyed for name, records in explained_by.items()}
        examples, causes = _diagnose(database, writers, partitions, history)
        current_load = strays.current_load() if strays else None
        return Audit(
            topic=topic,
            partitions=partitions,
            records=sum(loads),
            keyless=counts.keyless,
            unread=unread,
            distinct_keys=counts.distinct_keys,
            load=loads,
            max_over_mean=max_over_mean(loads),
            top_keys=top_keys(counts),
            matches={alias: matches[name] for alias, name in ALIASES.items()} | matches,
            writers=[
                Writer(rule.name, rule.partitions, records / keyed, {"base": b} if (b := _base(rule)) else {})
                for rule, records in zip(writers, by_writer, strict=True)
            ],
            unexplained=(doubtful - explained) / keyed,
            split_keys=split_keys,
            split_examples=examples,
            causes=causes,
            history=history.status,
            placements=strays.placements() if strays else [],
            moved_keys=scattered - split_keys,
            current_load=current_load,
            current_max_over_mean=None if current_load is None else max_over_mean(current_load),
            fit=judge(),
        )


def find_sampled_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    """Find who wrote the table `seen`, leaving the tables `places` and `splits` behind."""
    _find_splits(database, has_strays=False)
    return _sample_writers(database, partitions, own)


def _find_splits(database: Database, *, has_strays: bool) -> int:
    """Make `key_counts`, `places`, `doubtful` (those of them that no rule vouches for) and `splits`.

    Return how many keys are on more than one partition, rightly or not.
    """
    # Nearly every key has one partition, so only the others are grouped a second time.
    database.connection.execute(
        "CREATE TABLE by_key AS SELECT key, sum(n)::BIGINT AS n, min(part) AS part, "
        "min(part) < max(part) AS is_scattered FROM seen GROUP BY key;"
        "CREATE TABLE splits AS SELECT key, n FROM by_key WHERE is_scattered AND key IS NOT NULL;"
        "CREATE TABLE scattered AS SELECT key, part, sum(n)::BIGINT AS n "
        "FROM seen SEMI JOIN splits USING (key) GROUP BY ALL;"
        "CREATE VIEW places AS SELECT key, part, n FROM by_key WHERE NOT is_scattered AND key IS NOT NULL "
        "UNION ALL FROM scattered;"
        "CREATE VIEW key_counts AS SELECT key, n FROM by_key"
    )
    scattered: int = database.row("SELECT count(*) FROM splits")[0]
    database.connection.execute(
        "CREATE TABLE doubtful AS "
        "SELECT key, part, count(*) AS n, bool_and(predates) AS predates FROM strays GROUP BY ALL;"
        "DELETE FROM splits WHERE key NOT IN (SELECT key FROM doubtful)"
        if has_strays
        else "CREATE VIEW doubtful AS SELECT *, true AS predates FROM places"
    )
    return scattered


def _sample_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    # Split keys get a sample of their own, so that a writer of only a few is still found.
    pick = f"ORDER BY hash(key) LIMIT {_SAMPLE}"
    sample = database.connection.sql(
        f"(SELECT key, part::BIGINT AS part FROM doubtful {pick}) "
        f"UNION (SELECT key, part FROM doubtful SEMI JOIN splits USING (key) {pick})"
    ).to_arrow_table()
    keys, parts = (
        sample["key"].combine_chunks(),
        np.from_dlpack(sample["part"].combine_chunks()).view(np.int64),
    )
    return find_writers(keys, parts, partitions, own)


def _recent_rules(history: History) -> dict[str, Strategy]:
    """Return the stored rules that a writer with no lease may have been left with, but for clients' own."""
    rules = {}
    for era in history.eras[-_RECENT_RULES:]:
        with suppress(ConfigError):  # it covers none of the records, or reading them would have raised
            if era.strategy.reads_only_keys and era.strategy.settings:
                rules[f"cut {era.cut.offset}"] = era.strategy
    return rules


def _explained(database: Database, table: str, groups: list[list[Rule]]) -> list[int]:
    """Return, for each group, how many of a table's records one of its rules explains."""
    totals = [0] * len(groups)
    for batch in database.batches(f"FROM {table}"):
        parts, counts = np.from_dlpack(batch["part"]).astype(np.int64), np.from_dlpack(batch["n"])
        matched = {rule: rule.explains(batch["key"], parts) for rule in set().union(*groups)}
        for position, rules in enumerate(groups):
            if rules:
                totals[position] += int(counts[np.any([matched[rule] for rule in rules], axis=0)].sum())
    return totals


def _diagnose(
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


def _base(rule: Rule) -> int | None:
    return getattr(rule.strategy, "base", None) if rule.name == "stable" else None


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
