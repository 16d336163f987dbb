"""Starts no handler while the group may have given our partitions to another consumer.

A process that was frozen wakes with its buffer full, and librdkafka takes a moment to learn that its session
is over. So workers may start only for as long as the polling thread keeps saying so. After a gap in that, it
takes a commit that the group accepts.
"""

from partitioners.consumer.commits import Commits
from partitioners.consumer.options import log
from partitioners.consumer.parts import Parts
from partitioners.settings.client import number_in

# Under KIP-848 the broker sets the session's length, and does not tell it. Few would set one this short.
_LONGEST_GAP = 2.0
_ASK_EVERY = 0.25


class Ownership:
    def __init__(self, parts: Parts, commits: Commits, now: float) -> None:
        config = parts.options.config
        #: Since when it is not known that the partitions are ours.
        self.doubted_at: float | None = None
        self._parts, self._commits = parts, commits
        self._session = number_in(config, "session.timeout.ms", 45_000) / 1000
        heartbeat = number_in(config, "heartbeat.interval.ms", 3000) / 1000
        self._longest_gap = min(max((self._session - heartbeat) / 2, 0.25), _LONGEST_GAP)
        self._seen_at, self._asked_at = now, 0.0

    def step(self, now: float, *, may_ask: bool = True) -> None:
        commits = self._commits
        failing_since = commits.failing_since if self._parts.partitions else None
        if now - self._seen_at >= self._longest_gap:
            self.doubted_at = now
            log.debug("nothing was heard of the group for %.1f s, so handlers wait", now - self._seen_at)
        elif self.doubted_at is None and failing_since is not None and now - failing_since > self._session:
            self.doubted_at = now
            log.warning("no commit has been accepted for a whole session, so no handler starts until one is")
        self._seen_at = now
        if self.doubted_at is not None and (
            commits.confirmed_at >= self.doubted_at or not self._parts.partitions
        ):
            self.doubted_at = None
        self._parts.scheduler.good_until = now + self._longest_gap if self.doubted_at is None else 0
        if self.doubted_at is not None and may_ask and now > self._asked_at + _ASK_EVERY:
            self._asked_at = now
            commits.confirm()
