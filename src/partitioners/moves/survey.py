"""The look-ups that waiting partitions depend on, in the order that makes them safe.

Each step yields a `Read`, and is sent its answer: a mapping from those of the partitions that have one.
"""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias


class Read(NamedTuple):
    """The answer to "existing" has any value, that to "heads" a `Head`, and the others an offset."""

    what: Literal["existing", "high", "low", "committed", "heads"]
    #: For "heads", a mapping to the offset from which the first record is wanted.
    partitions: Collection[int]


class Head(NamedTuple):
    """The first record that the group has not handled, in a partition of another member's."""

    offset: int
    #: What its fences name.
    after: Mapping[int, int]
    #: Whether the partition's commit says that it waits as a new one.
    is_settling: bool


@dataclass(frozen=True)
class Plan:
    """What a member needs to know of a topic."""

    started_at: float
    count: int
    #: Its new partitions that need a check.
    held: Collection[int]
    #: The partitions whose ends are wanted, besides those below the held ones.
    awaited: Collection[int]
    #: Its own, whose progress it knows.
    own: Collection[int]
    #: How far the others are known to have come.
    handled: Mapping[int, int]
    #: Those that have not moved of late, perhaps because their records have expired.
    slow: Collection[int]
    #: Those that may be waiting themselves.
    stalled: Collection[int]


@dataclass(frozen=True)
class Survey:
    """What the cluster said of a topic, read in this order."""

    started_at: float
    #: The awaited partitions that the topic does not have.
    absent: Collection[int]
    #: The high watermarks of the held partitions.
    own_ends: Mapping[int, int]
    #: Then those of every lower partition. So they cover whatever was sent before a record under `own_ends`.
    ends: Mapping[int, int]
    #: For other members' partitions, the offset before which the group has nothing left to handle.
    handled: Mapping[int, int]
    heads: Mapping[int, Head]


Answer: TypeAlias = Mapping[int, Any]


def survey(plan: Plan) -> Generator[Read, Answer, Survey]:
    unknown = {each for each in plan.awaited if each >= plan.count}
    absent = unknown - (yield Read("existing", unknown)).keys()
    own_ends = yield Read("high", plan.held)
    ends = yield Read("high", {*range(max(plan.held, default=0)), *plan.awaited} - absent)
    handled = {each: plan.handled.get(each, 0) for each in ends if each not in plan.own}

    def lagging(among: Collection[int]) -> list[int]:
        return [each for each in handled if each in among and handled[each] < ends[each]]

    def advance(found: Mapping[int, int]) -> None:
        handled.update({each: offset for each, offset in found.items() if offset > handled[each]})

    advance((yield Read("committed", lagging(handled))))
    advance((yield Read("low", lagging(plan.slow))))  # what has expired needs no handling
    unmoved = {n: handled[n] for n in lagging(plan.stalled) if handled[n] == plan.handled.get(n, 0)}
    heads = yield Read("heads", unmoved)
    advance({each: head.offset for each, head in heads.items()})  # nor do markers and aborted records
    return Survey(plan.started_at, absent, own_ends, ends, handled, heads)
