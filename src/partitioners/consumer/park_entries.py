"""What a park topic holds, and its bytes. docs/formats.md gives the format."""

import base64
import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from confluent_kafka import Message

from partitioners._native.schedule.messages import headers_of
from partitioners._native.send.backports import new_message
from partitioners.consumer.couriers import Letter
from partitioners.moves import forms
from partitioners.moves.forms import Form, Malformed
from partitioners.settings.values import INT32_MAX

GROUP_HEADER, ENTRY_HEADER = "partitioners.park.group", "partitioners.park"


class Source(NamedTuple):
    """One lane of one partition."""

    topic: str
    partition: int
    lane: bytes | None

    @property
    def place(self) -> tuple[str, int]:
        return self.topic, self.partition

    @property
    def key(self) -> "Key":
        """A key is the same in every partition, but each partition has its own keyless lane."""
        return self.topic, self.partition if self.lane is None else self.lane


Key: TypeAlias = tuple[str, bytes | int]


@dataclass(frozen=True)
class Claim:
    """A member has been assigned the partition. What its earlier owners write from here on is void."""

    source: Source
    token: str


@dataclass(frozen=True)
class Turn:
    """An entry that counts only as the next one of its partition's latest claim."""

    source: Source
    #: The offset of that claim.
    claim: int
    serial: int
    at_ms: int
    #: Why the key's first record failed, if this entry tells of that.
    error: str


@dataclass(frozen=True)
class Parked(Turn):
    """A record. The Kafka record that carries this has its key, value and headers."""

    topic_id: str
    offset: int
    leader_epoch: int
    timestamp_type: int
    timestamp: int


@dataclass(frozen=True)
class Progress(Turn):
    """The source's first `count` parked records are done. `Stay` explains the rest."""

    count: int
    anchor: int
    head: int


@dataclass(frozen=True)
class Request:
    """An operator's wish for the failing record at `head`."""

    source: Source
    action: str
    head: int


@dataclass(frozen=True)
class Summary:
    """One part of what the entries before `upto` add up to. It is in the Kafka record's value."""

    token: str
    upto: int
    part: int
    parts: int


Entry: TypeAlias = Claim | Parked | Progress | Request | Summary
_KINDS: dict[str, Callable[..., Entry]] = {
    kind.__name__.lower(): kind for kind in (Claim, Parked, Progress, Request, Summary)
}
# The numbers that Kafka gives as -1 where it has none.
_SIGNED = ("leader_epoch", "timestamp")


def letter(group: str, entry: Entry, record: Message | None = None, value: bytes | None = None) -> Letter:
    text = forms.encode({"kind": type(entry).__name__.lower(), **members_of(entry)})
    ours = [(GROUP_HEADER, group.encode()), (ENTRY_HEADER, text)]
    if record is None:
        return Letter(None, value, ours)
    return Letter(record.key(), record.value(), [*(headers_of(record) or ()), *ours])


def entry_in(group: str, message: Message) -> Entry | None:
    """Return None for another group's. Raises `Malformed` or `TooNew`."""
    ours = (headers_of(message) or [])[-2:]
    if [name for name, _ in ours] != [GROUP_HEADER, ENTRY_HEADER]:
        raise Malformed(f"its last headers are not {GROUP_HEADER} and {ENTRY_HEADER}")
    if ours[0][1] != group.encode():
        return None
    form = Form(ours[1][1])
    if (kind := _KINDS.get(form.text("kind"))) is None:
        raise Malformed("its 'kind' is not known")
    entry: Entry = read_members(kind, form)
    if isinstance(entry, Parked) and entry.timestamp_type > 2:
        raise Malformed("its 'timestamp_type' is not known")
    if isinstance(entry, Parked) and entry.leader_epoch > INT32_MAX:
        raise Malformed("its 'leader_epoch' is too large")
    if isinstance(entry, Parked) and entry.offset >= forms.LAST_OFFSET:
        raise Malformed("its 'offset' is too large")
    if isinstance(entry, Turn) and entry.serial >= forms.LAST_OFFSET:
        raise Malformed("its 'serial' is too large")
    # A scan would seek there again and again.
    if isinstance(entry, Progress) and max(entry.anchor, entry.head) > (message.offset() or math.inf):
        raise Malformed("it points to a later entry")
    return entry


def original(entry: Parked, carrier: Message) -> Message:
    """Return the record as its own topic gave it."""
    return new_message(
        topic=entry.source.topic,
        partition=entry.source.partition,
        offset=entry.offset,
        key=carrier.key(),
        value=carrier.value(),
        headers=[*(headers_of(carrier) or [])[:-2]] or None,
        timestamp=(entry.timestamp_type, entry.timestamp),
        leader_epoch=entry.leader_epoch,
    )


def members_of(stored: Any) -> dict[str, Any]:
    """For a dataclass of numbers, texts and a `source`."""
    members = dict(vars(stored))
    if (source := members.pop("source", None)) is None:
        return members
    lane = None if source.lane is None else base64.b64encode(source.lane).decode()
    return {"topic": source.topic, "partition": source.partition, "lane": lane, **members}


def read_members(kind: Any, form: Form) -> Any:
    def read(field: dataclasses.Field[Any]) -> object:
        if field.type is int:
            return form.number(field.name, least=-(field.name in _SIGNED))
        return _source(form) if field.type is Source else form.text(field.name)

    return kind(*map(read, dataclasses.fields(kind)))


def _source(form: Form) -> Source:
    try:
        lane = base64.b64decode(form.text("lane"), validate=True) if "lane" in form else None
    except ValueError:
        raise Malformed("its 'lane' is not base64") from None
    if not ((topic := form.text("topic")).isascii() and topic.isprintable()):
        raise Malformed("its 'topic' is not the name of one")
    return Source(topic, form.number("partition", most=INT32_MAX), lane)
