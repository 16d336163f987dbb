"""The errors of this package."""

from typing import Any, Literal, TypeAlias

from confluent_kafka import KafkaError, KafkaException

Reason: TypeAlias = Literal["missing", "forbidden", "invalid", "unreachable"]

_CURES: dict[Reason, str] = {
    "missing": "is missing: it does not exist. Create it, or check its name, and retry",
    "forbidden": "is forbidden: this client is not authorized. Grant it Describe and Write on the topic",
    "invalid": "has an invalid name. Kafka allows up to 249 letters, digits, '.', '_' and '-'",
    "unreachable": (
        "is unreachable: no broker gave its {wanted} in time. Retry, and check bootstrap.servers, "
        "the security settings and partitioner.max.block.ms"
    ),
}


class ConfigError(ValueError):
    """A setting is wrong. The message names it, and the cure."""


class MetadataError(KafkaException):
    """A topic's partition count is unknown, or its cleanup policy where that matters, so nothing was sent.

    `reason` says why, and `retriable` whether the same call may work later with no change to the
    client or its rights. As in any `KafkaException`, `args[0]` is a `KafkaError`.
    """

    def __init__(self, topic: str, code: int, wanted: str = "partition count") -> None:
        self.topic, self._wanted = topic, wanted
        self.reason = reason_for(code)
        self.retriable = self.reason in ("missing", "unreachable")
        text = f"topic {topic!r} {_CURES[self.reason].format(wanted=wanted)}"
        super().__init__(KafkaError(code, text, retriable=self.retriable))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.topic, self.args[0].code(), self._wanted)


def reason_for(code: int) -> Reason:
    if code in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
        return "missing"
    if code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
        return "forbidden"
    if code == KafkaError.TOPIC_EXCEPTION:
        return "invalid"
    return "unreachable"
