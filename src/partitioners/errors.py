"""The errors of this package."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
_RANGES_SHOWN = 5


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


@dataclass(frozen=True)
class Undelivered:
    """The rows of a `produce_columns` call that are not known to be in Kafka. Every other row is.

    Iterating gives their numbers in order.
    """

    #: Rows that Kafka refused, or that were purged before they left.
    failed: tuple[range, ...]
    #: Rows with no answer, which may be in the topic or may still get there.
    unknown: tuple[range, ...]
    #: This row and all after it were never sent.
    first_unsent: int
    #: The table's length, or None if only reading a stream to its end would tell.
    total: int | None
    #: The failed and unknown rows, by their `KafkaError` code.
    reasons: Mapping[int, tuple[range, ...]]

    @property
    def delivered(self) -> int:
        return self.first_unsent - sum(map(len, self.failed + self.unknown))

    def __iter__(self) -> Iterator[int]:
        """With no `total`, this leaves out the rows that were never sent."""
        sent = sorted(self.failed + self.unknown, key=lambda rows: rows.start)
        return itertools.chain(*sent, range(self.first_unsent, self.total or 0))

    def __str__(self) -> str:
        parts = [f"{self.delivered:,} row(s) delivered"]
        for name, ranges in ("failed", self.failed), ("unknown", self.unknown):
            if ranges:
                shown = [f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in ranges[:_RANGES_SHOWN]]
                more = ", ..." if len(ranges) > _RANGES_SHOWN else ""
                parts.append(f"{sum(map(len, ranges)):,} {name} ({', '.join(shown)}{more})")
        if self.first_unsent != self.total:
            parts.append(f"none sent from row {self.first_unsent} on")
        return "; ".join(parts)


class DeliveryError(KafkaException):
    """`produce_columns` stopped, and `undelivered` says which rows it left.

    `args[0]` is the `KafkaError` that stopped it. If an exception did, that is the `__cause__`.
    """

    def __init__(self, topic: str, error: KafkaError, undelivered: Undelivered) -> None:
        super().__init__(error)
        self.topic, self.undelivered = topic, undelivered

    def __str__(self) -> str:
        return f"topic {self.topic!r}: {self.undelivered}. {self.args[0].str()}"

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.args[0]
        parts = error.code(), error.str(), error.fatal(), error.retriable(), error.txn_requires_abort()
        return _delivery_error, (self.topic, parts, self.undelivered)


def _delivery_error(topic: str, error_parts: tuple[Any, ...], undelivered: Undelivered) -> DeliveryError:
    """A `KafkaError` cannot be pickled, and a worker process has to send this one home."""
    return DeliveryError(topic, KafkaError(*error_parts), undelivered)


def reason_for(code: int) -> Reason:
    if code in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
        return "missing"
    if code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
        return "forbidden"
    if code == KafkaError.TOPIC_EXCEPTION:
        return "invalid"
    return "unreachable"
