"""The consumer groups, and what their members have been assigned."""

from collections.abc import Collection
from typing import NamedTuple

from confluent_kafka import ConsumerGroupState, KafkaError, KafkaException

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient, required

_FORBIDDEN = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED)
_STOPPED = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)


class Members(NamedTuple):
    #: Their partitions of one topic. During a rebalance the broker may show none.
    assigned: frozenset[int]
    is_stable: bool


def assigned_topics(side: SideClient, member_id: str | None) -> set[str] | None:
    """Return the topics of the whole group, or None until it is stable with this member in it."""
    asked = side.admin().describe_consumer_groups([side.group], request_timeout=TIMEOUT)
    group = required(side.results(asked, TIMEOUT))[side.group]
    if group.state != ConsumerGroupState.STABLE or all(m.member_id != member_id for m in group.members):
        return None
    return {each.topic for member in group.members for each in member.assignment.topic_partitions}


def listed(side: SideClient) -> dict[str, bool]:
    """Return each group that this client may list, and whether it may have members."""
    asked = {"groups": side.admin().list_consumer_groups(request_timeout=TIMEOUT)}
    found = required(side.results(asked, TIMEOUT))["groups"]
    for error in found.errors:
        raise topics.unavailable(f"a broker did not list its groups: {error}")
    return {group.group_id: group.state not in _STOPPED for group in found.valid}


def members(side: SideClient, names: Collection[str], topic: str) -> dict[str, Members | None]:
    """Leaves out the groups with no members. None is for a group that this client may not describe."""
    if not names:
        return {}
    asked = side.admin().describe_consumer_groups(list(names), request_timeout=TIMEOUT)
    found: dict[str, Members | None] = {}
    for name, group in side.results(asked, TIMEOUT).items():
        if not isinstance(group, KafkaException):
            places = [p for m in group.members if m.assignment for p in m.assignment.topic_partitions]
            assigned = frozenset(place.partition for place in places if place.topic == topic)
            if group.members:
                found[name] = Members(assigned, group.state == ConsumerGroupState.STABLE)
        elif group.args[0].code() in _FORBIDDEN:
            found[name] = None
        elif group.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise group
    return found


def are_all_listed(side: SideClient) -> bool:
    """Without Describe on the cluster, brokers list only the groups that the client may describe."""
    asked = side.admin().describe_cluster(request_timeout=TIMEOUT, include_authorized_operations=True)
    found = side.results({"cluster": asked}, TIMEOUT)["cluster"]
    return not isinstance(found, KafkaException) and any(
        right.name in ("DESCRIBE", "ALL") for right in found.authorized_operations or ()
    )
