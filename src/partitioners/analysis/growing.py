"""Says what growing a live topic would do, and whether it is safe."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaException

from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.analysis.counts import Database
from partitioners.analysis.planning import Moved
from partitioners.analysis.topics import read_into
from partitioners.analysis.trials import Trial, try_growth
from partitioners.cluster import topics
from partitioners.cluster.patience import may_pass, patiently, topic_id
from partitioners.cluster.side import SideClient, required
from partitioners.moves import safety
from partitioners.strategies import create

_RECENT_RECORDS = 200_000


@dataclass(frozen=True)
class Growth:
    topic: str
    topic_id: str
    before: int
    after: int
    strategy: str
    #: How many of the topic's recent records `moved` was measured on. With 0, on made-up keys.
    sampled: int
    #: None where the strategy keeps no order, or reads more than the key.
    moved: Moved | None
    #: Other partitioners that explain the topic's recent records, and would place keys elsewhere afterwards.
    disagreeing: list[str]
    is_compacted: bool
    #: Then `grow` needs `force`.
    moves_between_old: bool = False
    #: The cases in which a key's records can be handled out of order.
    order_not_kept: list[str] = field(default_factory=list)


def plan_growth(topic: str, to: int, settings: Mapping[str, Any], *, force: bool = False) -> Growth:
    """Say what growing would do, and change nothing. Raises `ValueError` if it cannot be done.

    `settings` says how to connect, and names the strategy of the topic's producers.
    """
    strategy, config = create(settings, topic), client_config(settings)
    with SideClient(config) as side, contextlib.closing(Database()) as database:
        with side.explaining():
            before = topics.existing(side, topic, PATIENCE).count
            identity = topic_id(side, topic)
        if to <= before:
            raise ValueError(f"{topic!r} has {before} partitions already, and a topic can only grow")
        safety.check_growth(strategy, before, to, force=force)
        compacted = is_compacted(side, topic, force)
        read_into(database, side, topic, config, _RECENT_RECORDS // before + 1, None, None)
        trial = try_growth(database, strategy, before, to, _RECENT_RECORDS)
    if not force:
        _refuse_other_writers(topic, trial)
    is_anywhere = strategy.movement(before, to) == "anywhere" and strategy.order != "none"
    is_between_old = is_anywhere or trial.moves_between_old
    return Growth(
        topic,
        identity,
        before,
        to,
        strategy.name,
        trial.records,
        trial.moved,
        trial.disagreeing,
        compacted,
        is_between_old,
        safety.order_not_kept(strategy, before, to, is_between_old=is_between_old),
    )


def is_compacted(side: SideClient, topic: str, force: bool) -> bool:
    """Unless forced, raise if it is or may be."""
    try:
        answer = patiently(lambda: required(topics.are_compacted(side, [topic])))[topic]
    except KafkaException as error:
        if force:
            return False
        cure = "Try again, or pass --force if it is not" if may_pass(error) else "Pass --force if it is not"
        raise ValueError(
            f"cannot tell whether {topic!r} is compacted: {error.args[0].str()}. {cure}"
        ) from error
    if force or not answer:
        return answer
    raise ValueError(
        f"{topic!r} is compacted, so a moved key's old value would outlive its tombstone. "
        "Copy it to a new topic instead, or pass --force"
    )


def _refuse_other_writers(topic: str, trial: Trial) -> None:
    if trial.placed_by_others:
        raise ValueError(
            f"the recent records of {topic!r} were placed by {' and '.join(trial.placed_by_others)}, not by "
            "these settings, and would disagree with them afterwards. "
            "Give the producers' own, or pass --force"
        )
