"""Where `run(until_end=True)` stops."""

import time
from collections.abc import Collection, Iterable, Mapping

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException

from partitioners.cluster import offsets, topics
from partitioners.cluster.offsets import Place
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.patterns import Patterns

_ASK_EVERY = 0.5
# How long other members must stand still before we look whether they wait for us.
_STALLED = 2.0


class Ends:
    """A run's goal is fixed at its start. A partition is read beyond it only as far as another waits for."""

    def __init__(
        self,
        client: Consumer,
        side: SideClient,
        options: Options,
        identities: Identities,
        patterns: Patterns,
        gatekeeper: Gatekeeper,
    ) -> None:
        self.by_topic: dict[str, dict[int, int]] = {}
        self._client, self._side, self._options = client, side, options
        self._identities, self._patterns, self._topics = identities, patterns, gatekeeper.topics
        #: For each topic, how far other members had come, and since when.
        self._others: dict[str, tuple[dict[int, int], float]] = {}
        self._asked_at = time.monotonic()
        self._named = {topic for topic in options.topics if not topic.startswith("^")}
        self._existing = topics.names(side, client.list_topics) if patterns else set()
        #: The topics whose ends have yet to be read.
        self._unread = set(self._named)
        self._read()

    def of(self, partition: Partition) -> int:
        return self.by_topic.get(partition.topic, {}).get(partition.number, 0)

    def on_assign(self, partitions: Collection[Partition]) -> None:
        self._patterns.on_assign(partition.topic for partition in partitions)
        self._include(partition.topic for partition in partitions)
        for partition in partitions:
            partition.end = self.of(partition)

    def on_restart(self, topic: str) -> None:
        """One of its logs has changed, and may never reach the end that it had."""
        self._unread |= self.by_topic.keys() & {topic}
        for partition in self._topics[topic].partitions.values():
            partition.end = 0

    def are_reached(self, own: Mapping[Place, Partition]) -> bool:
        """Our partitions alone would not do: an assignment can come in parts, and start with none."""
        try:
            self._read()
            for partition in own.values():
                partition.end = max(partition.end, self.of(partition))
            self._extend()
            there = [partition for partition in own.values() if self._identities.exists(partition)]
            done = [_is_done(partition, self.of(partition)) for partition in there]
            # Those that wait may wait for a member that waits for us.
            is_idle = all(is_done or p.room for is_done, p in zip(done, there, strict=True))
            return is_idle and self._others_are_done(own) and all(done)
        except (KafkaException, StoreUnavailable) as error:  # as while the group waits for a slow member
            self._identities.check(self.by_topic)  # a topic that has been deleted holds nothing more
            self._options.report(error)
            return False

    def _extend(self) -> None:
        for topic in self._topics.values():
            gates, own = topic.gates, topic.partitions
            is_short = gates.has_waited and any(p.tracker.offset < self.of(p) for p in own.values())
            for number, offset in gates.needed().items() if is_short or gates.goals else ():
                if number in own:
                    own[number].end = max(own[number].end, offset)

    def _include(self, names: Iterable[str]) -> None:
        self._unread |= self._existing.intersection(names) - self.by_topic.keys()

    def _read(self) -> None:
        for topic in sorted(self._unread - self._identities.missing):
            count = topics.existing(self._side, topic, lister=self._client.list_topics).count
            self.by_topic[topic] = offsets.by_number(self._client, topic, range(count), OFFSET_END)
            self._unread.remove(topic)

    def _others_are_done(self, own: Mapping[Place, Partition]) -> bool:
        if self._patterns or any((t, n) not in own for t, ends in self.by_topic.items() for n in ends):
            if time.monotonic() - self._asked_at < _ASK_EVERY:
                return False
            self._asked_at = time.monotonic()
        matched = self._patterns.matched() if self._patterns else set()
        if matched is None:
            return False
        self._include(matched)
        self._read()
        subscribed = self.by_topic.keys() & (self._named | matched) - self._identities.missing
        others = {topic: [n for n in self.by_topic[topic] if (topic, n) not in own] for topic in subscribed}
        short = [self._short_of_end(topic, numbers) for topic, numbers in others.items()]
        return not any(short)

    def _short_of_end(self, topic: str, numbers: list[int]) -> bool:
        ends = self.by_topic[topic]
        short = {n: offset for n, offset in self._reached(topic, numbers).items() if offset < ends[n]}
        if topic not in self._others or self._others[topic][0] != short:
            self._others[topic] = short, time.monotonic()
        if topic in self._topics:
            is_stalled = time.monotonic() - self._others[topic][1] > _STALLED
            self._topics[topic].gates.goals = {number: ends[number] for number in short if is_stalled}
        return bool(short)

    def _reached(self, topic: str, numbers: list[int]) -> dict[int, int]:
        if not numbers:
            return {}
        reached = offsets.by_number(self._client, topic, numbers, OFFSET_BEGINNING)
        commits = offsets.group_commits(self._side, self._client, [(topic, number) for number in numbers])
        known: dict[int, Checkpoint | None] = {
            n: Checkpoint(found.offset) for (_, n), found in commits.items()
        }
        if store := self._options.store:
            self._identities.read([topic], TIMEOUT)
            known |= store.checkpoints(self._options.group, topic, self._identities.of(topic))
        for number in numbers:
            if checkpoint := known.get(number):
                reached[number] = max(reached[number], checkpoint.offset)
        return reached


def _is_done(partition: Partition, end: int) -> bool:
    is_unsettled = partition.is_in_doubt or partition.is_astray or partition.is_superseded
    is_unsettled |= partition.is_fenced  # its progress may never be committed
    return not (is_unsettled or partition.records or partition.tracker.offset < end)
