"""Audits a live topic: its skew, who wrote it, and the keys that are on more than one partition."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.planning import TopKey, max_over_mean, top_keys
from partitioners.analysis.topics import Progress, read_into
from partitioners.analysis.where import ALIASES, CLIENTS, configured
from partitioners.analysis.writers import Rule, find_writers
from partitioners.strategies import create
from partitioners.strategies.native import Strategy

_SAMPLE = 4000
_EXAMPLES = 5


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
    #: Any of "clients_disagree", "topic_grew" and "unknown", if keys are split.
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
    with closing(Database()) as database:
        partitions = read_into(database, topic, settings, last, since, progress)
        load = dict(database.rows("SELECT part, sum(n)::BIGINT FROM seen GROUP BY part"))
        loads = [load.get(partition, 0) for partition in range(partitions)]
        counts = KeyCounts(database, "SELECT key, n FROM seen")
        database.connection.execute(
            "CREATE TABLE places AS SELECT key, part, sum(n)::BIGINT AS n FROM seen "
            "WHERE key IS NOT NULL GROUP BY ALL;"
            "CREATE TABLE splits AS SELECT key, sum(n) AS n FROM places GROUP BY key HAVING count(*) > 1;"
        )
        writers = _find_writers(database, partitions, own)
        clients = {**{name: create(name) for name in CLIENTS}, **own}
        by_name = {name: [Rule(name, partitions, strategy)] for name, strategy in clients.items()}
        for writer in writers:
            by_name.setdefault(writer.name, []).append(writer)
        *shares, explained = _shares(
            database, [*by_name.values(), *([w] for w in writers), writers], counts.records
        )
        matches = dict(zip(by_name, shares, strict=False))
        split_keys = database.row("SELECT count(*) FROM splits")[0]
        return Audit(
            topic=topic,
            partitions=partitions,
            records=sum(loads),
            keyless=counts.keyless,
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
            split_examples=_examples(database, writers),
            causes=_causes(writers) if split_keys else [],
        )


def _find_writers(database: Database, partitions: int, own: Mapping[str, Strategy]) -> list[Rule]:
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


def _examples(database: Database, writers: list[Rule]) -> list[SplitKey]:
    def place(key: bytes, partition: int, records: int) -> Place:
        found = [w for w in writers if w.explains(pa.array([key]), np.array([partition]))[0]]
        return Place(partition, records, [f"{w.name} over {w.partitions}" for w in found])

    rows = database.rows(
        "SELECT key, list((part, places.n) ORDER BY part) FROM places "
        f"JOIN (FROM splits ORDER BY n DESC, key LIMIT {_EXAMPLES}) USING (key) GROUP BY key "
        "ORDER BY sum(places.n) DESC, key"
    )
    return [SplitKey(key, [place(key, *each) for each in places]) for key, places in rows]


def _base(rule: Rule) -> int | None:
    return getattr(rule.strategy, "base", None) if rule.name == "stable" else None


def _causes(writers: list[Rule]) -> list[str]:
    bases = set(map(_base, writers))
    # At its base, stable is java.
    names = {"stable" if w.name == "java" and w.partitions in bases else w.name for w in writers}
    causes = ["clients_disagree"] * (len(names) > 1)
    causes += ["topic_grew"] * (len({writer.partitions for writer in writers}) > 1)
    return causes or ["unknown"]
