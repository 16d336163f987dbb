"""Tells records that are at fault from a downstream that is. No I/O and no clock.

Jobs are numbered as they start. A success says that the downstream was well when its job started, so only
the failures of later jobs can be its doing.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

#: So many keys failing afresh, with none succeeding, are an outage.
BROAD = 5
#: While fewer are, a record that is out of retries waits this long for more to join them.
DOUBT = 3.0
_FIRST_PROBE, _SLOWEST_PROBE = 0.05, 2.0


class Counts(NamedTuple):
    """Of the whole consumer, so far."""

    handled: int
    #: The records that were handled after a failure.
    recovered: int
    latest_job: int
    latest_success: int


@dataclass
class Troubled:
    """A record that has failed."""

    since: float
    #: The consumer's records handled, records recovered and failures, when its present round began.
    at_start: tuple[int, int, int]
    recovered: int = -1
    #: How many of its failures count against it.
    strikes: int = 0
    error: str = ""


class Outages:
    def __init__(self) -> None:
        #: When the outage began, if there is one.
        self.since: float | None = None
        self._failures = 0
        #: The keys that have failed afresh since the latest success, each with its job and its record.
        self._suspects: dict[Hashable, tuple[int, Troubled]] = {}
        self._grew_at = -math.inf
        self._probe_at = 0.0
        #: The jobs up to this one started before the latest outage was over.
        self._ended_by = 0

    def trouble(self, counts: Counts, now: float) -> Troubled:
        """For a record's first failure."""
        return Troubled(now, (counts.handled, counts.recovered, self._failures))

    def on_failure(
        self, key: Hashable, record: Troubled, job: int, counts: Counts, now: float, *, is_fresh: bool = False
    ) -> None:
        """A record that fails again says nothing new, unless others' retries have succeeded meanwhile."""
        self._failures += 1
        is_fresh, record.recovered = is_fresh or record.recovered != counts.recovered, counts.recovered
        record.strikes += self.since is None and job > self._ended_by
        self._clear_up(counts)
        if is_fresh and job > counts.latest_success:
            self._grew_at = self._grew_at if key in self._suspects else now
            self._suspects[key] = job, record
        if len(self._suspects) > BROAD:  # the latest ones decide
            del self._suspects[min(self._suspects, key=lambda each: self._suspects[each][0])]
        if len(self._suspects) == BROAD and self.since is None:
            self.since, self._probe_at = now, now + _FIRST_PROBE
            for _, suspect in self._suspects.values():
                suspect.strikes = 0

    def has_ended(self, counts: Counts) -> bool:
        """Say so once, when a success has cleared the downstream of some of the latest failures."""
        self._clear_up(counts)
        if self.since is None or len(self._suspects) == BROAD:
            return False
        self.since, self._ended_by = None, counts.latest_success
        return True

    def may_probe(self, now: float) -> bool:
        """Say so once for each probe. They thin out as the outage lasts."""
        if self.since is None or now < self._probe_at:
            return False
        self._probe_at = now + min(max((now - self.since) / 4, _FIRST_PROBE), _SLOWEST_PROBE)
        return True

    def excuses(self, record: Troubled, counts: Counts) -> bool:
        """For a record that is out of retries. Under a rate limit most tries fail, and most recover."""
        handled, recovered, failures = record.at_start
        is_overload = counts.recovered - recovered >= BROAD and (
            self._failures - failures - record.strikes > counts.handled - handled
        )
        if self.since is None and not is_overload:
            return False
        record.strikes, record.at_start = 0, (counts.handled, counts.recovered, self._failures)
        return True

    def is_in_doubt(self, job: int, counts: Counts, now: float, *, others_run: bool) -> bool:
        """Whether an outage may be beginning, so that the verdict on this job's record should wait."""
        self._clear_up(counts)
        is_recent = job > counts.latest_success and now < self._grew_at + DOUBT
        return is_recent and (others_run or len(self._suspects) > 1)

    def _clear_up(self, counts: Counts) -> None:
        self._suspects = {key: s for key, s in self._suspects.items() if s[0] > counts.latest_success}
