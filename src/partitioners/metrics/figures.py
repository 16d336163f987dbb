"""The one table of what is exported. No figure reads an error's text, which may hold a key or a secret."""

import collections
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from partitioners.census import Kind, Reading
from partitioners.settings.values import shown

#: The values of a figure's labels, and its number.
Sample = tuple[tuple[Any, ...], float]
Read = Callable[[Reading], Iterable[Sample]]

#: Each label in Prometheus, and in OpenTelemetry, whose conventions for messaging name most.
ATTRIBUTES = {
    "client": "partitioners.client",
    "topic": "messaging.destination.name",
    "partition": "messaging.destination.partition.id",
    "group": "messaging.consumer.group.name",
    "key": "messaging.kafka.message.key",
    "strategy": "partitioners.strategy",
    "state": "partitioners.state",
    "cause": "partitioners.cause",
}
#: Those of `health()`, with `new` before the first run and `failed` where the latest raised.
STATES = (
    *("new", "starting", "running", "paused", "stopping", "stopped", "failed"),
    *("no_broker", "missing_topic", "outage", "hung", "stalled"),
)
_CAUSES = ("fence", "cut", "new", "time", "unread")
# Labels for keys are few, so they are not spent on a topic's first records, or on one retry.
HEAVY_AFTER_RECORDS, HEAVY_SHARE, STUCK_AFTER = 1000, 0.05, 5.0
_LONGEST_KEY = 300
# Exporters differ on whether the unit "1" adds `_ratio`, so those names have it already.
_SUFFIXES = {"By": "_bytes", "s": "_seconds"}


class Form(Enum):
    #: Only rises, and keeps what clients that are gone had counted.
    COUNT = "count"
    #: The sum over the present clients.
    LEVEL = "level"
    #: The largest among the present clients.
    PEAK = "peak"


@dataclass(frozen=True, eq=False)
class Figure:
    #: OpenTelemetry's name and unit.
    name: str
    unit: str
    form: Form
    #: Besides `client`, which comes first in all.
    labels: tuple[str, ...]
    read: Read
    help: str

    @property
    def prometheus_name(self) -> str:
        """As OpenTelemetry's exporters spell it, so that one set of rules serves both."""
        return (
            self.name.replace(".", "_") + _SUFFIXES.get(self.unit, "") + "_total" * (self.form is Form.COUNT)
        )


def _of_topics(field: str) -> Read:
    return lambda topics: [((name,), of[field]) for name, of in topics.items() if of[field] is not None]


def _of_partitions(field: str) -> Read:
    """A caller may name any partition, so one is left out until it is known to exist."""
    return lambda topics: [
        ((name, number), counts[field])
        for name, of in topics.items()
        for number, counts in of["partitions"].items()
        if number < of["known_partitions"] or counts["acknowledged"]
    ]


def _placements(topics: Reading) -> Iterator[Sample]:
    for name, of in topics.items():
        if placement := of["placement"]:
            yield (name, placement["settings"]["partitioner"]), placement["partitions"]


def _heaviest(topics: Reading) -> Iterable[Sample]:
    return [((name,), max(of["heaviest_keys"].values(), default=0)) for name, of in topics.items()]


def _heavy_keys(topics: Reading) -> Iterator[Sample]:
    for name, of in topics.items():
        if of["queued"] >= HEAVY_AFTER_RECORDS:
            yield from (
                ((name, key), share) for key, share in of["heaviest_keys"].items() if share >= HEAVY_SHARE
            )


def _of_group(field: str) -> Read:
    return lambda of: [((of["group"],), of.get(field, 0))]


def _states(of: Reading) -> Iterable[Sample]:
    return [((of["group"], state), int(state == of["state"])) for state in STATES]


def _lags(of: Reading) -> Iterator[Sample]:
    for place, lag in of.get("lag_by_partition", {}).items():
        topic, _, number = place.removesuffix("]").rpartition(" [")
        yield (of["group"], topic, number), lag


def _waits(of: Reading) -> Iterable[Sample]:
    counts = collections.Counter(of.get("waiting_causes", {}).values())
    return [((of["group"], cause), counts[cause]) for cause in _CAUSES]


def _oldest(field: str) -> Read:
    return lambda of: [((of["group"],), max((each["age"] for each in of.get(field, ())), default=0))]


def _ages(field: str, least: Callable[[], float]) -> Read:
    return lambda of: [
        ((of["group"], each["topic"], _as_label(each["key"])), each["age"])
        for each in of.get(field, ())
        if each["key"] is not None and each["age"] >= least()
    ]


def _as_label(key: str) -> str:
    """What an `order` function returns may be of any length, and may not be valid UTF-8."""
    key = key[:_LONGEST_KEY]
    return key if key.isprintable() else shown(key.encode(errors="surrogatepass"))


def _table(kind: Kind, *rows: tuple[str, str, Form, str, Read, str]) -> list[Figure]:
    return [
        Figure(f"partitioners.{kind}.{name}", unit, form, tuple(labels.split()), read, text)
        for name, unit, form, labels, read, text in rows
    ]


_COUNT, _LEVEL, _PEAK = Form
# fmt: off
OF_CLIENTS: dict[Kind, list[Figure]] = {
    "producer": _table(
        "producer",
        ("queued_records", "{record}", _COUNT, "topic", _of_topics("queued"),
         "Records queued for sending"),
        ("acknowledged_records", "{record}", _COUNT, "topic partition", _of_partitions("acknowledged"),
         "Records that the brokers took"),
        ("acknowledged", "By", _COUNT, "topic partition", _of_partitions("acknowledged_bytes"),
         "The size of their keys and values"),
        ("failed_records", "{record}", _COUNT, "topic", _of_topics("failed"),
         "Records whose delivery failed for good"),
        ("fallback_records", "{record}", _COUNT, "topic", _of_topics("fell_to_star"),
         "Records that the region strategy put on the partitions of *"),
        ("undelivered_records", "{record}", _LEVEL, "topic", _of_topics("undelivered"),
         "Records that are held, queued or in flight"),
        ("held_records", "{record}", _LEVEL, "topic", _of_topics("held"),
         "Records that wait while keys move, or for a lease"),
        ("partitions", "{partition}", _PEAK, "topic strategy", _placements,
         "The partition count that records are placed over"),
        ("heaviest_key_ratio", "1", _PEAK, "topic", _heaviest,
         "The heaviest key's share of a producer's recent records"),
        ("key_share_ratio", "1", _PEAK, "topic key", _heavy_keys,
         "A heavy key's share of a producer's recent records"),
    ),
    "consumer": _table(
        "consumer",
        ("handled_records", "{record}", _COUNT, "group", _of_group("handled"),
         "Records whose handler succeeded"),
        ("retried_records", "{record}", _COUNT, "group", _of_group("retried"),
         "Further tries of records that failed"),
        ("dead_records", "{record}", _COUNT, "group", _of_group("dead"),
         "Records sent to the dead-letter topic"),
        ("parked_records", "{record}", _COUNT, "group", _of_group("parked"),
         "Records sent to the park topic"),
        ("expired_records", "{record}", _COUNT, "group", _of_group("expired"),
         "Records that retention removed before they were read"),
        ("failed_runs", "{run}", _COUNT, "group", _of_group("failed_runs"),
         "Calls of run() or serve() that raised"),
        ("status", "{consumer}", _LEVEL, "group state", _states,
         "How many consumers are in each state"),
        ("lag_records", "{record}", _LEVEL, "group topic partition", _lags,
         "Offsets of an assigned partition that are not finished"),
        ("in_flight_records", "{record}", _LEVEL, "group", _of_group("in_flight"),
         "Records in a handler"),
        ("buffered_records", "{record}", _LEVEL, "group", _of_group("buffered"),
         "Records in the buffer"),
        ("waiting_partitions", "{partition}", _LEVEL, "group cause", _waits,
         "Partitions that wait for others, because keys have moved"),
        ("stuck_keys", "{key}", _LEVEL, "group", _of_group("stuck_key_count"),
         "Keys whose record has failed and is to be tried again"),
        ("oldest_stuck_age", "s", _PEAK, "group", _oldest("stuck_keys"),
         "How long the oldest stuck key has been failing"),
        ("stuck_key_age", "s", _PEAK, "group topic key", _ages("stuck_keys", lambda: STUCK_AFTER),
         "How long a key has been failing"),
        ("parked_keys", "{key}", _LEVEL, "group", _of_group("parked_key_count"),
         "Keys that are parked"),
        ("oldest_parked_age", "s", _PEAK, "group", _oldest("parked_keys"),
         "How long the oldest parked key has been parked"),
        ("parked_key_age", "s", _PEAK, "group topic key", _ages("parked_keys", lambda: 0),
         "How long a key has been parked"),
    ),
}
# fmt: on
UNLABELLED = Figure(
    "partitioners.unlabelled_keys",
    "{key}",
    _LEVEL,
    (),
    lambda _: (),
    "Keys that would have a label now, had all that were asked for not been used",
)
FIGURES = [*OF_CLIENTS["producer"], *OF_CLIENTS["consumer"], UNLABELLED]
