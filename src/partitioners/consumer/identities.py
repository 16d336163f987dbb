"""Notices a topic that was deleted and made again, before any of the new one's records is handled.

librdkafka reads on at the old offset without a word, and only the topic's id shows the change. Asking for
it after every poll would be too much. But no client gets from one topic to the next without a silence, so
it is asked for only where there may have been one.
"""

import math
import time
from collections.abc import Collection, Mapping

from confluent_kafka import KafkaException

from partitioners.cluster import topics
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import SideClient
from partitioners.cluster.topics import Description
from partitioners.consumer.errors import TopicRecreated
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.errors import reason_for

# Half of librdkafka's pause after a fetch that failed.
_SHORTEST_SILENCE = 0.25
_TIMEOUT = 1.0
_WHILE_IDLE, _WHILE_FAILING = 10.0, 5.0


class Identities:
    """Marks the partitions of a recreated topic as superseded. It runs in the polling thread."""

    def __init__(self, side: SideClient, options: Options, partitions: Mapping[Place, Partition]) -> None:
        #: The topics that the poll under way has had anything from. `Intake` adds to it.
        self.heard: set[str] = set()
        self._side, self._options, self._partitions = side, options, partitions
        self._known: dict[str, Description] = {}
        #: A broker that lags may still give one of these.
        self._former_ids: set[tuple[str, str]] = set()
        self._missing: set[str] = set()
        #: The latest time at which each topic was surely still the one that we know.
        self._sure_at: dict[str, float] = {}
        self._drained_at = -math.inf
        self._all_asked_at = time.monotonic()
        self._is_failing = False

    def of(self, topic: str) -> str:
        return self._known[topic].topic_id if topic in self._known else ""

    def exists(self, partition: Partition) -> bool:
        """Whether the partition was still there when the cluster was last asked."""
        if partition.topic in self._missing:
            return False
        return not partition.is_superseded or partition.number < self._known[partition.topic].count

    def confirm(self, drained_at: float | None = None) -> None:
        """Check the topics just heard from. `drained_at` is when that poll began, if it left nothing."""
        if self.heard:
            since = time.monotonic() - _SHORTEST_SILENCE
            doubtful = {t for t in self.heard if self.of(t) and self._sure_at[t] < since}
            for topic in self.heard - doubtful:  # what it brought was fetched after the last drain
                self._sure_at[topic] = max(self._sure_at.get(topic, -math.inf), self._drained_at)
            self.heard.clear()
            if not self._is_failing:
                self.check(doubtful)
        self._drained_at = self._drained_at if drained_at is None else drained_at

    def check_all_if_due(self, now: float) -> None:
        if now - self._all_asked_at > (_WHILE_FAILING if self._is_failing else _WHILE_IDLE):
            self.check({topic for topic, _ in self._partitions})
            self._all_asked_at = time.monotonic()

    def check(self, names: Collection[str]) -> None:
        """If the cluster does not answer, records go on as before, and it is asked less often."""
        if names := [name for name in names if self.of(name)]:
            try:
                self.read(names, _TIMEOUT)
            except KafkaException as error:
                if not self._is_failing:
                    self._options.report(error)
                self._is_failing, self._all_asked_at = True, time.monotonic()

    def read(self, names: Collection[str], timeout: float) -> None:
        for topic, found in topics.describe(self._side, names, timeout).items():
            if isinstance(found, Description):
                self._missing.discard(topic)
                self._adopt(topic, found)
            elif reason_for(found.args[0].code()) == "missing":
                self._missing.add(topic)
            else:
                raise found
            self._sure_at[topic] = time.monotonic()
        self._is_failing = False

    def was_recreated(self, topic: str) -> bool:
        """Whether this consumer has known an earlier topic of the name."""
        return any(name == topic for name, _ in self._former_ids)

    def _adopt(self, topic: str, found: Description) -> None:
        if (topic, found.topic_id) in self._former_ids:
            return
        if topics.ids_differ(self.of(topic), found.topic_id):
            self._former_ids.add((topic, self.of(topic)))
            self._options.report(TopicRecreated(topic))
            for partition in self._partitions.values():
                if partition.topic == topic:
                    partition.is_open, partition.is_superseded, partition.committed = False, True, None
                    partition.first_count = min(partition.first_count, found.count)
        self._known[topic] = found
