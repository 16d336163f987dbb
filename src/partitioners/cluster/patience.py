"""Rides out a leader's election, or a broker's restart."""

from collections.abc import Callable
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

from partitioners.cluster import topics
from partitioners.cluster.retry import retrying
from partitioners.cluster.side import SideClient, required

T = TypeVar("T")
_PATIENCE = 30.0
_LASTING = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
)


def may_pass(error: Exception) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() not in _LASTING


def patiently(call: Callable[[], T], on_failure: Callable[[Exception], object] = lambda _: None) -> T:
    return retrying(call, _PATIENCE, may_pass, on_failure)


def topic_id(side: SideClient, topic: str) -> str:
    """It is empty where the cluster has no ids."""
    described = patiently(lambda: required(topics.describe(side, [topic])))
    return described[topic].topic_id if described else ""


def wait_for_leaders(side: SideClient, topic: str, count: int) -> None:
    def check() -> None:
        reply = topics.existing(side, topic)
        if reply.count < count or reply.leaderless:
            raise topics.unavailable(f"the new partitions of {topic!r} have no leaders yet")

    patiently(check)
