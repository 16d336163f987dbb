"""Looks for writers with no lease, by comparing the topic's growth with what the leases say was sent.

A lease's count is exact, but is as old as the lease. So the counts from before one reading of the
watermarks and from after a later one bound what leased producers wrote between the two. Any more is a
stranger's.
"""

from collections.abc import Mapping
from typing import NamedTuple

from partitioners.moves.asking import Asking, CountRecords, between
from partitioners.moves.roster import Holder, Roster

#: How long an acknowledgement may take to reach a producer, and its next lease to reach us.
ACK_DELAY = 1.0
SHORTEST_WATCH, _LONG_WATCH = 1.5, 6.0
# How much faster than the leases' own rate the topic may grow before it is watched for longer.
_SUSPECT = 1.05
# A record that is retried, or that times out, can be stored with no acknowledgement.
_UNACKNOWLEDGED = 0.002


class _Reading(NamedTuple):
    at: float
    ends: Mapping[int, int]


class Strangers:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._readings: list[_Reading] = []
        #: Each producer's lease from before the first reading.
        self._before: dict[str, Holder] = {}
        self._watched: set[str] = set()
        #: Set once the records were counted, since transaction markers take offsets too.
        self._records_per_offset = 1.0

    def note(self, now: float, ends: Mapping[int, int]) -> None:
        """Take high watermarks that were read after the roster, and before `now`."""
        if not self._readings or self._has_lost_one():
            self._readings, self._before, self._watched = [], dict(self._roster.holders), set()
        self._watched |= {holder.lease.producer for holder in self._roster.live()}
        self._readings.append(_Reading(now, ends))

    def surplus(self, proposal: int | None = None) -> Asking[int]:
        """Return how many records are sure to have come from no leased producer.

        The roster was read after the last `note`. A producer that is ready for `proposal` has counted all.
        """
        if not self._readings or self._has_lost_one():
            return 0
        counting = self._roster.live() if proposal is None else self._roster.unready(proposal)
        counted_to = min([self._roster.read_at, *(holder.written_at for holder in counting)]) - ACK_DELAY
        last = next((r for r in reversed(self._readings) if r.at <= counted_to), self._readings[0])
        spans = between(self._readings[0].ends, last.ends)
        offsets = sum(map(len, spans.values()))
        leased = sum(map(self._sent, self._roster.holders.values())) * (1 + _UNACKNOWLEDGED)
        if offsets * self._records_per_offset <= leased:
            return 0
        records = yield CountRecords(spans)
        self._records_per_offset = records / offsets
        return max(int(records - leased), 0)

    def has_watched_enough(self) -> bool:
        """True once all leases were renewed, if their rates add up to the topic's, or after a whole lease."""
        first, last, live = self._readings[0], self._readings[-1], self._roster.live()
        length, offsets = last.at - first.at, sum(map(len, between(first.ends, last.ends).values()))
        if length < SHORTEST_WATCH or not offsets:
            return length >= SHORTEST_WATCH
        if length >= max([_LONG_WATCH, *(holder.lease.length_ms / 1000 for holder in live)]):
            return True
        if any(holder.written_at <= first.at for holder in live):
            return False
        leased = sum(self._rate(holder, length) for holder in self._roster.holders.values())
        return offsets * self._records_per_offset <= _SUSPECT * leased * length

    def _has_lost_one(self) -> bool:
        """A producer that died never says what it sent last."""
        holders, now = self._roster.holders, self._roster.read_at
        return any(holders[p].lease.length_ms and holders[p].runs_out_at <= now for p in self._watched)

    def _sent(self, holder: Holder) -> int:
        before = self._before.get(holder.lease.producer)
        return max(holder.lease.sent - (before.lease.sent if before else 0), 0)

    def _rate(self, holder: Holder, watched_for: float) -> float:
        before = self._before.get(holder.lease.producer)
        length = holder.written_at - before.written_at if before else watched_for
        return self._sent(holder) / length if length > 0 else 0.0
