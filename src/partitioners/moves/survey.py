"""The look-ups that new partitions wait on, in the order that makes them safe.

Each step yields a `Read`, and is sent its answer: an offset for each of the partitions.
"""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias


class Read(NamedTuple):
    what: Literal["high", "low", "committed"]
    partitions: Collection[int]


@dataclass(frozen=True)
class Survey:
    """What the cluster said of a topic, read in this order."""

    started_at: float
    #: The high watermarks of the partitions that are held back.
    own_ends: Mapping[int, int]
    #: Then those of every lower partition. So they cover whatever was sent before a record under `own_ends`.
    ends: Mapping[int, int]
    #: For each of those, the offset before which the group has nothing left to handle.
    handled: Mapping[int, int]


class FinalEnds(NamedTuple):
    """The high watermarks at which a run that has an end stops."""

    started_at: float
    ends: dict[int, int]


Answer: TypeAlias = Mapping[int, int]


def survey(
    now: float, held: Collection[int], own: Collection[int], final: FinalEnds | None = None
) -> Generator[Read, Answer, Survey]:
    """`held` are those of a member's `own` partitions that are held back."""
    lower = range(max(held, default=0))
    own_ends: Answer
    if final is None:
        own_ends = yield Read("high", held)
        ends = yield Read("high", {*lower, *own})
    else:
        now, own_ends = final.started_at, dict.fromkeys(range(max(own) + 1), 0) | final.ends
        ends = own_ends
    expired = yield Read("low", lower)  # which needs no handling
    committed = yield Read("committed", lower)
    return Survey(now, own_ends, ends, {n: max(expired[n], committed.get(n, 0)) for n in lower})


def final_ends(now: float, count: int) -> Generator[Read, Answer, FinalEnds]:
    """From the highest partition down, so that each end is read before those that it waits for."""
    ends: dict[int, int] = {}
    for partition in reversed(range(count)):
        ends |= yield Read("high", [partition])
    return FinalEnds(now, ends)
