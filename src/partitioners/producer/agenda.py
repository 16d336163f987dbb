"""When each topic is next asked about, and for how long. No I/O and no clock."""

import enum
import heapq
import math
from dataclasses import dataclass

from partitioners.cluster import retry

# For this long after a caller last asked for a topic with no route, we go on asking the cluster.
_INTEREST = 30.0
_SLOWEST_RETRY_WITH_ROUTE = 5.0
# A request cannot be cancelled and close() must wait for it, so most are short.
_SHORT_REQUEST, _LONG_REQUEST = 1.0, 8.0
_LONG_REQUEST_EVERY = 16
_AHEAD_OF_REFRESHES = 1e9


class Health(enum.Enum):
    #: It has a route, and the last reply was good. It is refreshed at the interval.
    WELL = enum.auto()
    #: It has a route, but the last reply was an error, or a partition has no leader. It is retried for ever.
    AILING = enum.auto()
    #: It has no route. It is retried for as long as callers show interest.
    UNROUTED = enum.auto()


@dataclass
class _Entry:
    due: float = math.inf
    asked_at: float = -math.inf
    failures: int = 0
    #: Callers wait until then. Later ones raise at once, until interest has lapsed.
    deadline: float = -math.inf
    wanted_until: float = -math.inf


class Agenda:
    def __init__(self, interval: float) -> None:
        """An `interval` of 0 or less means that a healthy topic is never refreshed."""
        self._interval = max(interval, retry.FIRST_PAUSE) if interval > 0 else math.inf
        self._entries: dict[str, _Entry] = {}
        self._heap: list[tuple[float, str]] = []
        self._round_trip = 0.0

    def deadline(self, topic: str) -> float:
        return self._entries[topic].deadline

    def is_wanted(self, topic: str, now: float) -> bool:
        return topic in self._entries and now <= self._entries[topic].wanted_until

    def begin_wait(self, topic: str, now: float, patience: float) -> None:
        entry = self._entries.setdefault(topic, _Entry())
        entry.deadline, entry.failures = now + patience, 0
        earliest = entry.asked_at + retry.FIRST_PAUSE
        self._schedule(topic, earliest if earliest > now else now - _AHEAD_OF_REFRESHES)
        self.renew_interest(topic, now)

    def extend_wait(self, topic: str, deadline: float) -> None:
        self._entries[topic].deadline = deadline

    def renew_interest(self, topic: str, now: float) -> None:
        entry = self._entries[topic]
        entry.wanted_until = max(now, entry.deadline) + _INTEREST

    def bring_forward(self, topic: str, gap: float) -> None:
        """Ask again once `gap` has passed since the last request."""
        entry = self._entries[topic]
        if entry.asked_at + gap < entry.due:
            self._schedule(topic, entry.asked_at + gap)

    def on_withdrawn(self, topic: str) -> None:
        """The next caller may wait afresh."""
        self._entries[topic].wanted_until = -math.inf

    def pause(self, now: float) -> float | None:
        """Return the time until the next request, or None if none is planned."""
        while self._heap and self._entries[self._heap[0][1]].due != self._heap[0][0]:
            heapq.heappop(self._heap)  # it was rescheduled
        return max(self._heap[0][0] - now, 0) if self._heap else None

    def take(self, now: float) -> tuple[str, float]:
        """Once `pause` is 0, return the topic to ask about, and the request's timeout."""
        topic = heapq.heappop(self._heap)[1]
        entry = self._entries[topic]
        entry.due, entry.asked_at = math.inf, now
        timeout = max(_SHORT_REQUEST, 2 * self._round_trip)
        if now < entry.deadline:
            timeout = max(timeout, min(_SHORT_REQUEST * 2 ** min(entry.failures, 3), entry.deadline - now))
        elif (entry.failures + 1) % _LONG_REQUEST_EVERY == 0:
            timeout = _LONG_REQUEST  # the cluster may be slow rather than down
        return topic, min(timeout, _LONG_REQUEST)

    def on_answer(self, topic: str, now: float) -> None:
        self._round_trip = now - self._entries[topic].asked_at

    def plan(self, topic: str, health: Health, now: float) -> None:
        """Schedule the request that follows the one just made."""
        entry = self._entries[topic]
        entry.failures = 0 if health is Health.WELL else entry.failures + 1
        if health is Health.WELL:
            pause = self._interval
        elif health is Health.AILING:
            longest = min(_SLOWEST_RETRY_WITH_ROUTE, max(self._interval, retry.LONGEST_PAUSE))
            pause = retry.pause(entry.failures, longest)
        else:
            pause = retry.pause(entry.failures) if now < entry.wanted_until else math.inf
        self._schedule(topic, min(entry.due, now + pause))

    def _schedule(self, topic: str, due: float) -> None:
        self._entries[topic].due = due
        if due < math.inf:
            heapq.heappush(self._heap, (due, topic))
