"""Holds a new partition back until the group has handled what the older ones held. No I/O and no clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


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


class Gate:
    def __init__(self, partition: int, settles_at: int = 0) -> None:
        self.partition = partition
        #: When the checks may end, in Unix seconds; 0 if they have.
        self.settles_at = settles_at
        #: Records before this offset have been cleared by a check.
        self.cleared = 0
        #: The offset that each lower partition has yet to reach, for the check under way.
        self.waiting_for: dict[int, int] = {}
        self._check: Survey | None = None

    @property
    def limit(self) -> float:
        return self.cleared if self.settles_at else math.inf

    def on_switch(self, offset: int, settles_at: int) -> None:
        """The record at `offset` is a producer's first since it saw the topic grow."""
        if offset >= self.cleared:
            self.settles_at = max(self.settles_at, settles_at)

    def on_survey(self, survey: Survey) -> None:
        if self.settles_at and self._check is None and self.partition in survey.own_ends:
            is_worthwhile = (
                survey.own_ends[self.partition] > self.cleared or survey.started_at > self.settles_at
            )
            if is_worthwhile:
                self._check = survey
                self.waiting_for = {lower: survey.ends[lower] for lower in range(self.partition)}
        if self._check is None:
            return
        self.waiting_for = {p: end for p, end in self.waiting_for.items() if survey.handled.get(p, 0) < end}
        if not self.waiting_for:
            self.cleared = max(self.cleared, self._check.own_ends[self.partition])
            if self._check.started_at > self.settles_at:
                self.settles_at = 0
            self._check = None
