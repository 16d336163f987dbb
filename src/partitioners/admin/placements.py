"""Makes a topic's placement topic, and checks one that is there already."""

from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from partitioners.admin.growing import create_topic
from partitioners.analysis.connecting import PATIENCE
from partitioners.cluster import configs, topics
from partitioners.cluster.patience import patiently, wait_for_leaders
from partitioners.cluster.side import SideClient
from partitioners.errors import MetadataError, reason_for
from partitioners.moves.changes import placement_topic
from partitioners.moves.leases import LONGEST_MS
from partitioners.moves.wording import counted

PARTITIONS = 2
_SUFFIX = placement_topic("")
_LONGEST_NAME = 249 - len(_SUFFIX)
_LAG = "min.compaction.lag.ms"
# Changes have keys of their own and stay. Leases share one, and go once none can be running.
_NEEDED = {
    "cleanup.policy": "compact",
    "message.timestamp.type": "LogAppendTime",
    "unclean.leader.election.enable": "false",
    _LAG: str(3 * LONGEST_MS),
}
_SEGMENTS = {"segment.ms": "600000"}


class Forbidden(ValueError):
    """So it cannot be told whether the topic is managed."""


def exists(side: SideClient, topic: str) -> bool:
    """Raises `Forbidden` or `MetadataError` if that cannot be told."""
    name = placement_topic(topic)
    reply = topics.partitions(side, name, PATIENCE)
    if reply.error is not None and reason_for(reply.error) == "forbidden":
        raise Forbidden(f"{name!r} is forbidden. Grant this login Read on it, and for a change also Write")
    if reply.error is not None and reason_for(reply.error) not in ("missing", "invalid"):
        raise MetadataError(name, reply.error)
    return reply.error is None


def check_manageable(side: SideClient, topic: str) -> None:
    if len(topic) > _LONGEST_NAME:
        raise ValueError(
            f"a managed topic's name can have up to {_LONGEST_NAME} characters, to leave room for "
            f"{_SUFFIX!r}, and this one has {len(topic)}. Give its producers a strategy of their own, "
            "or copy it to a topic with a shorter name"
        )
    # The name alone proves nothing: it may be somebody's own topic.
    config = patiently(lambda: configs.of_topic(side, topic)) if topic.endswith(_SUFFIX) else None
    if config and not dict(_wrong(config)):
        owner = topic.removesuffix(_SUFFIX)
        raise ValueError(f"{topic!r} is the placement topic that holds the rule of {owner!r}. Name that one")


def create(side: SideClient, topic: str, replicas: int) -> None:
    if not side.has_controller:
        raise ValueError("a managed topic needs real brokers, and this cluster names no controller")
    name, theirs = placement_topic(topic), patiently(lambda: configs.of_topic(side, topic)) or {}
    config = _NEEDED | _SEGMENTS | {n: v for n, v in theirs.items() if n == "min.insync.replicas"}
    try:
        create_topic(side, NewTopic(name, PARTITIONS, replicas, config=config))
    except KafkaException as error:
        raise ValueError(
            f"{name!r} cannot be created: {error.args[0].str().rstrip('.')}. Have it created with "
            f"{PARTITIONS} partitions, {counted(replicas, 'replica')} and {_listed(config)}"
        ) from error
    wait_for_leaders(side, name, 1)


def check(side: SideClient, topic: str, replicas: int) -> list[str]:
    """Raise `ValueError` if it could lose a change or a lease. Return what only deserves a warning."""
    name = placement_topic(topic)
    found, config = patiently(lambda: (topics.existing(side, name), configs.of_topic(side, name)))
    wrong, cures = dict(_wrong(config or {})), []
    alter = f"--bootstrap-server HOST:PORT --alter --topic {name}"
    if found.count < PARTITIONS:
        cures.append(f"`kafka-topics.sh {alter} --partitions {PARTITIONS}`")
    if wrong:
        cures.append(f"`kafka-configs.sh {alter} --add-config {_listed(wrong | _SEGMENTS)}`")
    if cures:
        raise ValueError(
            f"{name!r} is not set up to hold a placement, as happens if a client auto-created it. "
            f"If nothing else uses it, run {' and '.join(cures)}"
        )
    warnings = []
    if config is None:
        warnings.append(f"Without DescribeConfigs, {name!r} cannot be checked for {_listed(_NEEDED)}.")
    if found.replicas < replicas:
        warnings.append(
            f"{name!r} has {counted(found.replicas, 'replica')}, and the topic has {replicas}. Producers "
            "stop when it is down, so raise that with kafka-reassign-partitions.sh."
        )
    return warnings


def _wrong(config: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, needed in _NEEDED.items():
        found = config.get(name, needed)
        if int(found) < 2 * LONGEST_MS if name == _LAG else found != needed:
            yield name, needed


def _listed(config: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in config.items())
