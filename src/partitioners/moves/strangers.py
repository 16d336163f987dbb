"""Looks for writers with no lease, by comparing the topic's growth with what the leases say was sent.

Producers answer a roll call with their counts. So the answers from before one reading of the watermarks
and from after a later one bound what leased producers wrote between the two. Any more is a stranger's.
"""

from collections.abc import Collection, Mapping

from partitioners.moves.asking import Asking, CountRecords, GiveUp, Now, Pause, Watermarks, between
from partitioners.moves.changes import RollCall
from partitioners.moves.roster import Holder, Roster, names, written

#: For how long the topic's growth is measured, in seconds.
WATCH = 1.5
_TRAFFIC_POLL, _ANSWER_POLL = 0.25, 0.02
_PROMPT = 0.5
# A record that is retried, or that times out, can be stored with no acknowledgement.
_UNACKNOWLEDGED = 0.002
_TRIES = 3
_ACCOUNTING = "the leases to account for the topic's traffic"


class Strangers:
    def __init__(self, roster: Roster, base: int, count: int, patience: float) -> None:
        self._roster, self._base, self._partitions, self._patience = roster, base, range(count), patience

    def surplus(self) -> Asking[int]:
        """Return how many records of a short while are sure to have come from no leased producer."""
        if (yield from self._has_traffic()):
            for _ in range(_TRIES):
                if (found := (yield from self._measure())) is not None:
                    return found
        return 0

    def _has_traffic(self) -> Asking[bool]:
        first, began = (yield from self._ends()), (yield Now())
        while (yield Now()) - began < WATCH:
            yield Pause(_TRAFFIC_POLL, _ACCOUNTING)
            if (yield from self._ends()) != first:
                return True
        return False

    def _measure(self) -> Asking[int | None]:
        """Return None if a producer died meanwhile, since it never says what it sent last."""
        began = yield Now()
        yield from self._call_roll()
        if (yield Now()) - began > _PROMPT:  # the first answers are too old to be sharp
            yield from self._call_roll()
        before, was_live = dict(self._roster.holders), self._roster.live()
        starts = yield from self._ends()
        yield Pause(WATCH, _ACCOUNTING)
        spans = between(starts, (yield from self._ends()))
        call = yield from self._call_roll()
        leased = 0.0
        for name, holder in self._roster.holders.items():
            earlier, lease = before.get(name), holder.lease
            if holder is earlier and holder not in was_live:
                continue
            if lease.length_ms and not _has_answered(holder, call):
                return None
            sent = lease.sent + lease.backlog - (earlier.lease.sent if earlier else 0)
            leased += max(sent, 0) * (1 + _UNACKNOWLEDGED)
        if sum(map(len, spans.values())) <= leased:
            return 0
        records: int = yield CountRecords(spans)  # since transaction markers take offsets too
        return max(int(records - leased), 0)

    def _call_roll(self) -> Asking[int | None]:
        """Wait until each lease has answered or run out. Return the call's offset, if any lease ran."""
        yield from self._roster.refresh()
        if not self._roster.live():
            return None
        call, began = (yield from written(RollCall(base=self._base))).offset, (yield Now())
        while silent := [holder for holder in self._roster.live() if not _has_answered(holder, call)]:
            yield from self._wait_for(silent, (yield Now()) - began)
            yield from self._roster.refresh()
        return call

    def _wait_for(self, silent: Collection[Holder], waited: float) -> Asking[None]:
        cause = f"{names(silent)} to answer"
        if waited >= self._patience:
            cure = "Check their logs, or raise --timeout"
            raise GiveUp(f"it waited {waited:.0f} s for {cause}, and held nothing. {cure}")
        if waited < _PROMPT:
            yield Pause(_ANSWER_POLL, _ACCOUNTING)
        else:
            yield Pause(_TRAFFIC_POLL, f"{cause}, or for a lease to run out")

    def _ends(self) -> Asking[Mapping[int, int]]:
        ends: Mapping[int, int] = yield Watermarks("high", self._partitions)
        return ends


def _has_answered(holder: Holder, call: int | None) -> bool:
    return call is not None and holder.lease.roll_call is not None and holder.lease.roll_call >= call
