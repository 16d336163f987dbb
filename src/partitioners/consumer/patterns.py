"""Which topics a subscription's patterns stand for.

librdkafka matches them in one syntax, and under KIP-848 the broker in another, so only the group's
assignments can tell.
"""

import time
from collections.abc import Iterable

from confluent_kafka import Consumer

from partitioners.cluster import groups
from partitioners.cluster.side import SideClient
from partitioners.consumer.options import Options, log
from partitioners.consumer.placements import Placements

# The broker matches in the background, and never says that it found nothing. It starts within 10 s, and
# tells a member at a later heartbeat.
_BROKERS_TIME = 25.0


class Patterns:
    def __init__(self, client: Consumer, side: SideClient, options: Options) -> None:
        self._client, self._side, self._options = client, side, options
        self._patterns = {topic for topic in options.topics if topic.startswith("^")}
        self._placements = Placements(client, side, options)
        self._is_left_out: dict[str, bool] = {}
        self._unmatched: set[str] = set()
        self._assigned: set[str] = set()
        self._was_assigned = False
        self._joined_at: float | None = None

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def on_assign(self, topics: Iterable[str]) -> None:
        self._assigned.update(topics)
        self._was_assigned = True

    def on_unavailable(self, name: str | None) -> None:
        """Take librdkafka's word that a subscribed name or pattern has no topic."""
        self._unmatched |= self._patterns & {name}

    def matched(self) -> set[str] | None:
        """Return the topics, with any that are subscribed to by name, or None until that is known."""
        if (found := self._matched()) is None:
            return None
        new = found - self._is_left_out.keys()
        self._is_left_out |= dict.fromkeys(new, False) | dict.fromkeys(self._placements.among(new), True)
        return {topic for topic in found if topic in self._assigned or not self._is_left_out[topic]}

    def _matched(self) -> set[str] | None:
        if self._unmatched == self._patterns and not self._assigned:
            return set()
        if self._side.has_controller:
            found = groups.assigned_topics(self._side, self._client.memberid())
        else:  # the embedded cluster describes no group
            found = self._assigned if self._was_assigned or self._options.is_kip_848 else None
        if found is None:
            return None
        found = found | self._assigned
        if not self._options.is_kip_848 or found - set(self._options.topics):
            return found
        self._joined_at = self._joined_at or time.monotonic()
        if time.monotonic() - self._joined_at < _BROKERS_TIME:
            return None
        log.warning(
            "no topic matches %s. Under KIP-848 a pattern must match a whole name", sorted(self._patterns)
        )
        self._unmatched, self._assigned = self._patterns, set()
        return found
