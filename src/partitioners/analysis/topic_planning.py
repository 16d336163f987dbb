"""Tries strategies on a live topic's keys, beside its stored rule if it has one."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Any

from partitioners.analysis.connecting import client_config
from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.eras import History
from partitioners.analysis.homes import HomeTable
from partitioners.analysis.planning import Plan, plan
from partitioners.analysis.topics import Progress, Watcher, read_into
from partitioners.analysis.where import asks_for_stored, for_topic
from partitioners.cluster.side import SideClient


def plan_topic(
    topic: str,
    settings: Mapping[str, Any],
    *,
    partitions: int | None = None,
    last: int | None = None,
    since: datetime | None = None,
    grow_to: int | None = None,
    moved_from: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """As `plan`, on the records that `audit` would read. A managed topic's moves are from its stored rule."""
    settings = for_topic(settings, topic)
    config, wants_stored = client_config(settings), asks_for_stored(settings, topic)
    if moved_from is not None and asks_for_stored({"partitioner": moved_from}, topic):
        moved_from, needs_stored = None, True
    else:
        needs_stored = wants_stored
    history, stored = History(topic, "none"), None

    def watch(_count: int) -> Watcher | None:
        nonlocal history, stored
        history = History.read(side, topic)
        if needs_stored:
            history.require()
        if history.eras:
            stored = HomeTable(
                database, history.eras[-1], [count for count in (partitions, grow_to) if count]
            )
        return stored.add if stored else None

    with closing(Database()) as database, SideClient(config) as side:
        found, _ = read_into(database, side, topic, config, last, since, progress, watch)
        result = plan(
            KeyCounts(database, "SELECT key, n FROM seen"),
            partitions or (stored.era.cut.placement.partitions if stored else found),
            {} if wants_stored else settings,
            topic=topic,
            grow_to=grow_to,
            moved_from=moved_from,
            stored=stored,
        )
    return replace(result, history=history.status)
