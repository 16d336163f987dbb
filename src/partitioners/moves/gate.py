"""Holds a new partition back until the group has handled what the older ones held."""

import math

from partitioners.moves.survey import Survey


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
        """No record from this offset on may be handled yet."""
        return self.cleared if self.settles_at else math.inf

    def on_switch(self, offset: int, now: float, settling_time: float) -> None:
        """The record at `offset` is a producer's first since it saw the topic grow."""
        if offset >= self.cleared:
            self.settles_at = max(self.settles_at, math.ceil(now + settling_time))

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
        # An end can fall, where a log was cut.
        ends = {lower: min(end, survey.ends.get(lower, end)) for lower, end in self.waiting_for.items()}
        self.waiting_for = {lower: end for lower, end in ends.items() if survey.handled.get(lower, 0) < end}
        if not self.waiting_for:
            self.cleared = max(self.cleared, self._check.own_ends[self.partition])
            if self._check.started_at > self.settles_at:
                self.settles_at = 0
            self._check = None
