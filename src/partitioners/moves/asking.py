"""What the tool's state machines ask of the world. Each yields a request, and is sent its answer."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from partitioners.moves.changes import Entry, RollCall
from partitioners.moves.leases import Lease

T = TypeVar("T")
#: Some offsets of each of some partitions of the topic.
Spans: TypeAlias = Mapping[int, range]


class GiveUp(Exception):
    """The change cannot go on, for this reason."""


@dataclass(frozen=True)
class Now:
    """The monotonic clock, in seconds."""


@dataclass(frozen=True)
class Pause:
    seconds: float
    #: What is being waited for, as it would follow "waiting for".
    cause: str


@dataclass(frozen=True)
class Append:
    """Its `Record` in the placement topic, or None if it is unknown whether it was, or will be, stored."""

    entry: Entry | RollCall | Lease


@dataclass(frozen=True)
class ReadLog:
    """The `Record`s of a partition of the placement topic, up to an end that is read after this is asked."""

    partition: int
    start: int


@dataclass(frozen=True)
class FindLeases:
    """An offset at or before the first lease that the broker stored at this time or later."""

    at_ms: int


@dataclass(frozen=True)
class Watermarks:
    """An offset for each of these partitions of the topic. "stable" is before any open transaction."""

    which: Literal["high", "low", "stable"]
    partitions: Collection[int]


@dataclass(frozen=True)
class Grow:
    """Give the topic at least this many partitions, each with a leader."""

    count: int


@dataclass(frozen=True)
class Groups:
    """A `Group` for each consumer group that is assigned the topic, or has commits on it."""


@dataclass(frozen=True)
class Commits:
    """The offsets that a group has committed on the topic, by partition."""

    group: str


@dataclass(frozen=True)
class FirstVisible:
    """The first offset in each span that `read_committed` shows. A span with none is left out."""

    spans: Spans


@dataclass(frozen=True)
class CountRecords:
    """How many of these offsets are records, aborted or not, and not transaction markers."""

    spans: Spans


@dataclass(frozen=True)
class FindMoving:
    """The partition and offset of a record that the old placement put there and that moves, or None."""

    spans: Spans


@dataclass(frozen=True)
class Group:
    name: str
    commits: Mapping[int, int] = field(default_factory=dict)
    obeys_fences: bool = False
    is_running: bool = True
    #: Its members' partitions of the topic: none during a rebalance, and None if it has no members.
    assigned: Collection[int] | None = None


Request: TypeAlias = (
    Now
    | Pause
    | Append
    | ReadLog
    | FindLeases
    | Watermarks
    | Grow
    | Groups
    | Commits
    | FirstVisible
    | CountRecords
    | FindMoving
)
Asking: TypeAlias = Generator[Request, Any, T]


def between(starts: Mapping[int, int], ends: Mapping[int, int]) -> dict[int, range]:
    """Return the spans that are not empty. A partition with no start begins at 0."""
    return {p: span for p, end in ends.items() if (span := range(starts.get(p, 0), end))}


def some(names: Collection[object], most: int = 5) -> str:
    """Name a few, and count the rest."""
    listed = ", ".join(map(repr, list(names)[:most]))
    return listed + f" and {len(names) - most:,} more" * (len(names) > most)
