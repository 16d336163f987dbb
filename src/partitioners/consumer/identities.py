"""Notices a topic that was deleted and made again, before any of the new one's records is handled.

librdkafka reads on at the old offset without a word, and only the topic's id shows the change. Asking for
it after every poll would be too much. But no client gets from one topic to the next without a silence, so
it is asked for only where there may have been one.
"""

import math
import time
from collections.abc import Collection, Mapping

from confluent_kafka import KafkaError, KafkaException

from partitioners.cluster import retry, topics
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.cluster.topics import Description
from partitioners.consumer.errors import TopicRecreated
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.errors import reason_for
from partitioners.settings.client import number_in

_DEFAULT_FETCH_BACKOFF_MS = 500
_TIMEOUT = 1.0
_WHILE_IDLE = 10.0


class Identities:
    """Marks the partitions of a recreated topic as superseded. It runs in the polling thread."""

    _side: SideClient

    def __init__(self, options: Options, partitions: Mapping[Place, Partition]) -> None:
        #: The topics that have brought records which may not be handled yet. `Intake` adds to it.
        self.heard: set[str] = set()
        #: The topics that were not there when the cluster was last asked.
        self.missing: set[str] = set()
        #: A topic has been made again. The clients keep the old one's leader epochs, and have to be replaced.
        self.are_clients_stale = False
        self._options, self._partitions = options, partitions
        # Half of librdkafka's pause after a fetch that failed.
        backoff_ms = number_in(options.config, "fetch.error.backoff.ms", _DEFAULT_FETCH_BACKOFF_MS)
        self._shortest_silence = min(backoff_ms, _DEFAULT_FETCH_BACKOFF_MS) / 2000
        self._known: dict[str, Description] = {}
        #: A broker that lags may still give one of these.
        self._former_ids: set[tuple[str, str]] = set()
        #: The latest time at which each topic was surely still the one that we know.
        self._sure_at: dict[str, float] = {}
        self._drained_at = self._next_try = -math.inf
        self._all_asked_at = time.monotonic()
        self._failures = 0

    def use(self, side: SideClient) -> None:
        self._side, self.are_clients_stale = side, False
        self.heard.clear()

    def of(self, topic: str) -> str:
        return self._known[topic].topic_id if topic in self._known else ""

    def count_of(self, topic: str) -> int:
        """Return the topic's partitions when the cluster was last asked, or 0."""
        return self._known[topic].count if topic in self._known else 0

    def exists(self, partition: Partition) -> bool:
        """Whether the partition was still there when the cluster was last asked."""
        if partition.topic in self.missing:
            return False
        return not partition.is_superseded or partition.number < self._known[partition.topic].count

    def was_recreated(self, topic: str) -> bool:
        """Whether this consumer has known an earlier topic of the name."""
        return any(name == topic for name, _ in self._former_ids)

    def confirm(self, drained_at: float | None = None) -> None:
        """Empty `heard` if the cluster allows. `drained_at` is when the poll began, if it left nothing."""
        if self.heard:
            doubtful = self._doubtful(self.heard)
            for topic in self.heard - doubtful:  # what it brought was fetched after the last drain
                self._sure_at[topic] = max(self._sure_at.get(topic, -math.inf), self._drained_at)
            self.heard.intersection_update(() if self._try(doubtful) else doubtful)
        self._drained_at = self._drained_at if drained_at is None else drained_at

    def check_if_doubtful(self, names: Collection[str]) -> None:
        self._try(self._doubtful(names))

    def check_all_soon(self) -> None:
        self._all_asked_at = -math.inf

    def check_all_if_due(self, now: float) -> None:
        if now - self._all_asked_at > _WHILE_IDLE:
            self.check({topic for topic, _ in self._partitions})
            self._all_asked_at = time.monotonic()

    def check(self, names: Collection[str]) -> bool:
        """Return whether the cluster answered. The first failure in a row is reported."""
        try:
            self.read([name for name in names if self.of(name)], _TIMEOUT * 2 ** min(self._failures // 3, 2))
        except KafkaException as error:
            if not self._failures:
                problem = f"records wait, because their topic's id cannot be checked: {error.args[0].str()}"
                self._options.report(KafkaException(KafkaError(error.args[0].code(), problem)))
            self._failures += 1
            self._next_try = time.monotonic() + retry.pause(self._failures)
            return False
        return True

    def read(self, names: Collection[str], timeout: float) -> None:
        for topic, found in topics.describe(self._side, names, timeout).items():
            if isinstance(found, Description):
                self.missing.discard(topic)
                self._adopt(topic, found)
                self._sure_at[topic] = time.monotonic()
            elif reason_for(found.args[0].code()) == "missing":
                self.missing.add(topic)
            else:
                raise found
            self._failures = 0

    def _doubtful(self, names: Collection[str]) -> set[str]:
        since = time.monotonic() - self._shortest_silence
        return {name for name in names if self.of(name) and self._sure_at[name] < since}

    def _try(self, names: Collection[str]) -> bool:
        return not names or (time.monotonic() >= self._next_try and self.check(names))

    def _adopt(self, topic: str, found: Description) -> None:
        if (topic, found.topic_id) in self._former_ids:
            return
        if topics.ids_differ(self.of(topic), found.topic_id):
            self._former_ids.add((topic, self.of(topic)))
            self.are_clients_stale = True
            self._options.report(TopicRecreated(topic))
            for partition in self._partitions.values():
                if partition.topic == topic:
                    partition.is_open, partition.is_superseded, partition.committed = False, True, None
                    partition.first_count = min(partition.first_count, found.count)
        self._known[topic] = found
