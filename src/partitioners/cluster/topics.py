"""What a cluster says of its topics: partitions, ids and cleanup policies."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ClusterMetadata, ConfigResource, ResourceType

from partitioners.cluster.side import TIMEOUT, SideClient, blocking
from partitioners.errors import MetadataError

#: The `list_topics` of the handle to ask on. A producer accepts only the partitions that it has seen itself.
Lister: TypeAlias = Callable[[str | None, float], ClusterMetadata]
# What brokers before 2.8, and Event Hubs, give in place of an id.
_ZERO_ID = "A" * 22


@dataclass(frozen=True)
class Reply:
    """The cluster's answer about a topic: its partitions, or the code of an error."""

    count: int = 0
    leaderless: frozenset[int] = frozenset()
    error: int | None = None
    replicas: int = 0
    brokers: int = 0
    #: Each partition's broker, or -1.
    leaders: tuple[int, ...] = ()


@dataclass(frozen=True)
class Description:
    #: Tells a topic from an earlier one of its name. Empty where the cluster has no ids.
    topic_id: str
    count: int


def partitions(side: SideClient, topic: str, timeout: float = TIMEOUT, lister: Lister | None = None) -> Reply:
    ask = lister or side.admin().list_topics

    def metadata() -> ClusterMetadata | int:
        try:
            return ask(topic, timeout)
        except KafkaException as failure:
            return int(failure.args[0].code())
        except (RuntimeError, ValueError):  # a name that librdkafka cannot even send
            return KafkaError.TOPIC_EXCEPTION

    cluster = blocking(metadata)
    if cluster == KafkaError._DESTROY:  # librdkafka drops a bootstrap broker once it knows the real ones
        cluster = blocking(metadata)
    if isinstance(cluster, int):
        return Reply(error=cluster)
    side.learn(cluster)
    found = cluster.topics.get(topic)
    if found is None or found.error is not None:
        return Reply(error=found.error.code() if found and found.error else KafkaError.UNKNOWN_TOPIC_OR_PART)
    count, each = len(found.partitions), found.partitions.values()
    if count == 0 or max(found.partitions) != count - 1:
        return Reply(error=KafkaError._PARTIAL)
    leaderless = frozenset(partition.id for partition in each if partition.leader < 0)
    leaders = tuple(found.partitions[partition].leader for partition in range(count))
    return Reply(count, leaderless, None, max(len(p.replicas) for p in each), len(cluster.brokers), leaders)


def existing(side: SideClient, topic: str, timeout: float = TIMEOUT, lister: Lister | None = None) -> Reply:
    """As `partitions`, but an error is raised."""
    reply = partitions(side, topic, timeout, lister)
    if reply.error is not None:
        raise MetadataError(topic, reply.error)
    return reply


def names(side: SideClient, lister: Lister | None = None, timeout: float = 2 * TIMEOUT) -> set[str]:
    """Return every topic that this client may describe."""
    cluster = (lister or side.admin().list_topics)(None, timeout)
    side.learn(cluster)
    return set(cluster.topics)


def describe(
    side: SideClient, topics: Collection[str], timeout: float = TIMEOUT
) -> dict[str, Description | KafkaException]:
    """Ask about all the topics in one request. A cluster with no admin calls gives no entry."""
    if not topics or not side.has_controller:
        return {}
    find_live_broker(side, topics, timeout)
    asked = side.admin().describe_topics(TopicCollection(list(topics)), request_timeout=timeout)
    return {
        topic: found
        if isinstance(found, KafkaException)
        else Description(known_id(str(found.topic_id)), len(found.partitions))
        for topic, found in side.results(asked, timeout).items()
    }


def are_compacted(side: SideClient, topics: Collection[str]) -> dict[str, bool | KafkaException]:
    """This takes the right DescribeConfigs. A cluster with no admin calls compacts nothing."""
    if not topics or not side.has_controller:
        return dict.fromkeys(topics, False)
    find_live_broker(side, topics, TIMEOUT)
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
    asked = side.admin().describe_configs(resources, request_timeout=TIMEOUT)
    return {
        resource.name: found
        if isinstance(found, KafkaException)
        else "cleanup.policy" in found and "compact" in (found["cleanup.policy"].value or "")
        for resource, found in side.results(asked, TIMEOUT).items()
    }


def find_live_broker(side: SideClient, topics: Collection[str], timeout: float) -> None:
    if side.is_unsure:  # any answer names one to ask
        side.is_unsure = False
        partitions(side, next(iter(topics)), timeout)


def unavailable(problem: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, problem, retriable=True))


def known_id(topic_id: str) -> str:
    return "" if topic_id == _ZERO_ID else topic_id


def ids_differ(one: str, other: str) -> bool:
    """Whether these are sure to be the ids of two topics."""
    return bool(known_id(one) and known_id(other)) and one != other
