"""Audits a live topic: its skew, who wrote it, and the keys that are on more than one partition."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from partitioners.analysis import fit
from partitioners.analysis.connecting import client_config
from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.diagnosis import SplitKey, diagnose
from partitioners.analysis.eras import History, Status
from partitioners.analysis.fit import Fit, WholeRecords
from partitioners.analysis.planning import TopKey, max_over_mean, top_keys
from partitioners.analysis.splits import find_splits, sample_writers
from partitioners.analysis.strays import PlacementUse, Strays
from partitioners.analysis.topics import Progress, Watcher, read_into
from partitioners.analysis.where import ALIASES, CLIENTS, asks_for_stored, configured, for_topic
from partitioners.analysis.writers import Rule
from partitioners.cluster.side import SideClient
from partitioners.errors import ConfigError
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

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
        scattered = find_splits(database, has_strays=bool(strays or whole))
        counts = KeyCounts(database, None, "key_counts")
        split_keys = database.row("SELECT count(*) FROM splits")[0]
        writers = sample_writers(database, partitions, _recent_rules(history) | own)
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
        examples, causes = diagnose(database, writers, partitions, history)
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


def _base(rule: Rule) -> int | None:
    return getattr(rule.strategy, "base", None) if rule.name == "stable" else None
