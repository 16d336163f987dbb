"""Audits a live topic: its skew, who wrote it, and the keys that are on more than one partition."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from partitioners.analysis.connecting import client_config
from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.planning import TopKey, max_over_mean, top_keys
from partitioners.analysis.topics import Progress, read_into
from partitioners.analysis.where import ALIASES, CLIENTS, configured
from partitioners.analysis.writers import Rule, find_writers
from partitioners.cluster.side import SideClient
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

_SAMPLE = 4000
_EXAMPLES, _DIAGNOSED = 5, 200
# Rarer causes than this are probably matches by chance.
_USUAL = 0.25
_COMMON_CLIENTS = ("java", "consistent_random", "sarama")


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
    writers: list[Writer]
    unexplained: float
    split_keys: int
    split_examples: list[SplitKey]
    #: Why keys are split: clients_disagree, topic_grew, partition_zero, empty_key or unknown.
    causes: list[str]


def audit(
    topic: str,
    settings: Mapping[str, Any],
    *,
    last: int | None = None,
    since: datetime | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Read a topic's committed records up to its current end, or the `last` offsets of each partition.

    `settings` says how to connect. A strategy in it is tried too, if it places by the key alone.
    """
    own = {name: s for name, s in configured(settings, topic).items() if s.order in ("key", "topic")}
    config = client_config(settings)
    with closing(Database()) as database, SideClient(config) as side:
        partitions, unread = read_into(database, side, topic, config, last, since, progress)
        load = dict(database.rows("SELECT part, sum(n)::BIGINT FROM seen GROUP BY part"))
        loads = [load.get(partition, 0) for partition in range(partitions)]
        counts = KeyCounts(database, "SELECT key, n FROM seen")
        writers = find_sampled_writers(database, partitions, own)
        clients = {**{name: create(name) for name in CLIENTS}, **own}
        by_name = {name: [Rule(name, partitions, strategy)] for name, strategy in clients.items()}
        for writer in writers:
            by_name.setdefault(writer.name, []).append(writer)
        *shares, explained = _shares(
            database, [*by_name.values(), *([w] for w in writers), writers], counts.records
        )
        matches = dict(zip(by_name, shares, strict=False))
        split_keys = database.row("SELECT count(*) FROM splits")[0]
        examples, causes = _diagnose(database, writers, partitions)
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
                Writer(rule.name, rule.partitions, share, {"base": b} if (b := _base(rule)) else {})
                for rule, share in zip(writers, shares[len(by_name) :], strict=True)
            ],
            unexplained=1 - explained if counts.records else 0.0,
            split_keys=split_keys,
            split_examples=examples,
            causes=causes,
        )


def find_sampled_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
    """Find who wrote the table `seen`, leaving the tables `places` and `splits` behind."""
    database.connection.execute(
        "CREATE TABLE places AS SELECT key, part, sum(n)::BIGINT AS n FROM seen "
        "WHERE key IS NOT NULL GROUP BY ALL;"
        "CREATE TABLE splits AS SELECT key, sum(n) AS n FROM places GROUP BY key HAVING count(*) > 1;"
    )
    # Split keys get a sample of their own, so that a writer of only a few is still found.
    pick = f"ORDER BY hash(key) LIMIT {_SAMPLE}"
    sample = database.rows(
        f"(SELECT key, part FROM places {pick}) "
        f"UNION (SELECT key, part FROM places SEMI JOIN splits USING (key) {pick})"
    )
    keys, parts = (
        pa.array([key for key, _ in sample], pa.binary()),
        np.array([p for _, p in sample], np.int64),
    )
    return find_writers(keys, parts, partitions, own)


def _shares(database: Database, groups: list[list[Rule]], records: int) -> list[float]:
    """Return, for each group, the share of records that one of its rules explains."""
    totals = [0] * len(groups)
    for batch in database.batches("FROM places"):
        parts, counts = np.asarray(batch["part"]), np.asarray(batch["n"])
        matched = {rule: rule.explains(batch["key"], parts) for rule in set().union(*groups)}
        for position, rules in enumerate(groups):
            if rules:
                totals[position] += int(counts[np.any([matched[rule] for rule in rules], axis=0)].sum())
    return [total / (records or 1) for total in totals]


def _diagnose(database: Database, writers: list[Rule], partitions: int) -> tuple[list[SplitKey], list[str]]:
    """Explain the heaviest split keys one by one. Return the first few, and their usual causes."""
    rows = database.rows(
        "SELECT key, list((part, places.n) ORDER BY part) FROM places "
        f"JOIN (FROM splits ORDER BY n DESC, key LIMIT {_DIAGNOSED}) USING (key) GROUP BY key "
        "ORDER BY sum(places.n) DESC, key"
    )
    # A client that wrote too few keys to be proved a writer can still be the likeliest explanation.
    guesses = [Rule(name, partitions, create(name)) for name in _COMMON_CLIENTS]
    examples, causes = [], Counter[str]()
    for key, places in rows:
        homes = {rule: rule.strategy.partition(key, rule.partitions) for rule in [*writers, *guesses]}
        fitting = [
            [w for w in writers if homes[w] == p] or [g for g in guesses if homes[g] == p] for p, _ in places
        ]
        names = [[f"{r.name} over {r.partitions}{'?' * (r in guesses)}" for r in rules] for rules in fitting]
        examples.append(SplitKey(key, [Place(p, n, by) for (p, n), by in zip(places, names, strict=True)]))
        causes.update(_causes(fitting) if key else ["empty_key"])
    usual = [cause for cause, keys in causes.most_common() if keys >= _USUAL * len(rows)]
    return examples[:_EXAMPLES], usual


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
