"""Grows a live topic, if its strategy moves keys only onto the new partitions."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic, ResourceType

from partitioners.analysis.auditing import find_sampled_writers
from partitioners.analysis.cluster import TIMEOUT, Connection
from partitioners.analysis.counts import Database, KeyCounts
from partitioners.analysis.planning import Moved
from partitioners.analysis.topics import read_into
from partitioners.analysis.where import CLIENTS
from partitioners.analysis.writers import Rule
from partitioners.consumer import history
from partitioners.errors import ConfigError
from partitioners.producer import Producer
from partitioners.producer.lookups import connection_settings
from partitioners.settings import assignments, values
from partitioners.strategies import create
from partitioners.strategies.custom import Custom
from partitioners.strategies.native import Strategy

_RECENT_RECORDS = 200_000
_MADE_UP_KEYS = 20_000
# Under these, whatever the counts, a key stays where it is or moves onto a new partition.
_ALWAYS_SAFE = ("stable", "weighted", "region", "single")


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


def plan_growth(topic: str, to: int, settings: Mapping[str, Any], *, force: bool = False) -> Growth:
    """Say what growing would do, and change nothing. Raises `ValueError` if it would not be safe.

    `settings` says how to connect, and names the strategy of the topic's producers.
    """
    strategy, connection = create(settings, topic), Connection(settings)
    admin = AdminClient(connection.config)
    before = connection.partitions(admin, topic)
    if to <= before:
        raise ValueError(f"{topic!r} has {before} partitions already, and a topic can only grow")
    values.integer("the count to grow to", to, least=1, most=assignments.MOST_PARTITIONS)
    for count in (before, to):
        try:
            strategy.check_count(count)
        except ConfigError as error:
            raise ConfigError(
                f"the settings cannot serve {count} partitions: {error}. {_safe_ways(before)}"
            ) from None
    is_modular = strategy.name not in _ALWAYS_SAFE and not isinstance(strategy, Custom)
    if is_modular and strategy.order != "none" and to % before and "partitions" not in strategy.settings:
        raise _unsafe(strategy, before, to)
    described = admin.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)[topic].result()
    is_compacted = _is_compacted(admin, topic, force)
    if is_compacted and not force:
        raise ValueError(
            f"{topic!r} is compacted, so a moved key's old value would outlive its tombstone. "
            "Copy it to a larger topic instead, or pass --force"
        )
    with contextlib.closing(Database()) as database:
        read_into(database, topic, settings, _RECENT_RECORDS // before + 1, None, None)
        counts = KeyCounts(database, "SELECT key, n FROM seen")
        sample = counts.top(_RECENT_RECORDS) or [(b"key-%d" % number, 1) for number in range(_MADE_UP_KEYS)]
        if isinstance(strategy, Custom) and strategy.order == "subkey" and not force:
            raise ValueError(
                f"{strategy.name} reads more than the key, so it cannot be checked. Pass --force"
            )
        moved, disagreeing = None, []
        if strategy.order in ("key", "topic"):
            keys, records = (
                pa.array([key for key, _ in sample], pa.binary()),
                np.array([n for _, n in sample]),
            )
            # Made-up keys may lack what the strategy reads, such as a known region.
            try:
                old, new = (np.asarray(strategy.partition_many(keys, count)) for count in (before, to))
            except ValueError:
                if counts.records or isinstance(strategy, Custom):
                    raise
            else:
                if ((old != new) & (new < before)).any():
                    raise _unsafe(strategy, before, to)
                moved = Moved(float((old != new).mean()), float(records[old != new].sum() / records.sum()))
                writers = find_sampled_writers(database, before, {"yours": strategy})
                todays = [writer for writer in writers if writer.partitions == before]
                if writers and not force and all(w.strategy is not strategy for w in todays or writers):
                    found = " and ".join(dict.fromkeys(writer.name for writer in writers))
                    raise ValueError(
                        f"the recent records of {topic!r} were placed by {found}, not by these settings, "
                        "and would disagree with them afterwards. Give the producers' own, or pass --force"
                    )
                disagreeing = _disagreeing(writers, keys, old, new, before, to)
    return Growth(
        topic,
        str(described.topic_id),
        before,
        to,
        strategy.name,
        counts.records,
        moved,
        disagreeing,
        is_compacted,
    )


def grow(growth: Growth, settings: Mapping[str, Any], *, force: bool = False) -> bool:
    """Carry a plan out. Return whether it was recorded for later groups, which `force` can do without."""
    config = Connection(settings).config
    admin, is_recorded = AdminClient(config), True
    try:
        _record(admin, growth, config)
    except KafkaException as error:
        if not force:
            raise ValueError(
                f"the topic was not grown, because {history.TOPIC!r} cannot be written: "
                f"{error.args[0].str()}. Grant that, or pass --force and give later groups grown_from"
            ) from error
        is_recorded = False
    request = NewPartitions(growth.topic, growth.after)
    admin.create_partitions([request], request_timeout=3 * TIMEOUT, operation_timeout=2 * TIMEOUT)[
        growth.topic
    ].result()
    return is_recorded


def _record(admin: AdminClient, growth: Growth, config: Mapping[str, Any]) -> None:
    """First, since a record of a growth that then fails does no harm."""
    if admin.list_topics(history.TOPIC, timeout=TIMEOUT).topics[history.TOPIC].error is not None:
        request = NewTopic(history.TOPIC, 1, config={"cleanup.policy": "compact"})
        error: Any = admin.create_topics([request], request_timeout=TIMEOUT)[history.TOPIC].exception()
        if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise error
    key, value = history.entry(growth.topic, growth.topic_id, growth.before, growth.after)
    own = {
        "partitioner": "single",
        "log_level": 0,
        "message.timeout.ms": 30_000,
        "allow.auto.create.topics": False,
    }
    reports: list[KafkaError | None] = []
    with Producer(connection_settings(config) | own) as producer:
        producer.produce(history.TOPIC, value, key, on_delivery=lambda error, _: reports.append(error))
    if reports[0] is not None:
        raise KafkaException(reports[0])


def _is_compacted(admin: AdminClient, topic: str, force: bool) -> bool:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        return (
            "compact"
            in admin.describe_configs([resource], request_timeout=TIMEOUT)[resource]
            .result()["cleanup.policy"]
            .value
        )
    except KafkaException as error:
        if force:
            return False
        raise ValueError(
            f"cannot tell whether {topic!r} is compacted: {error.args[0].str()}. Pass --force if it is not"
        ) from error


def _disagreeing(
    writers: list[Rule], keys: pa.Array, old: Any, new: Any, before: int, after: int
) -> list[str]:
    # A client that agrees today cannot be told from our own writers, so it is named in case it is one.
    agreeing = [
        name
        for name in CLIENTS
        if before > 1 and (np.asarray(create(name).partition_many(keys, before)) == old).all()
    ]
    seen = [w.name for w in writers if w.name in CLIENTS and w.partitions == before]
    names = dict.fromkeys([*seen, *agreeing])
    return [name for name in names if (np.asarray(create(name).partition_many(keys, after)) != new).any()]


def _unsafe(strategy: Strategy, before: int, after: int) -> ValueError:
    return ValueError(
        f"from {before} to {after} partitions, {strategy.name} would move keys between the old ones, "
        f"where their order cannot be kept. {_safe_ways(before)}"
    )


def _safe_ways(count: int) -> str:
    return (
        f"Safe ways: a multiple of {count}, such as {2 * count}, under java or another client's hash; "
        f"stable with partitioner.base={count}, which moves no key of java's today; "
        "weighted with a '*'; region by shares"
    )
