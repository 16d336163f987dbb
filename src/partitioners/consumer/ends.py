"""Where `run(until_end=True)` stops."""

import re
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaException

from partitioners.consumer import history, starts
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition

_ASK_EVERY = 0.5


class Ends:
    def __init__(self, client: Consumer, options: Options) -> None:
        self._options, subscription = options, options.topics
        self._client, self._asked_at = client, time.monotonic()
        topics = [topic for topic in subscription if not topic.startswith("^")]
        if patterns := [topic for topic in subscription if topic.startswith("^")]:
            existing = client.list_topics(timeout=starts.TIMEOUT).topics
            topics += [topic for topic in existing if any(re.match(pattern, topic) for pattern in patterns)]
        self.by_topic = {
            topic: starts.offsets(client, topic, range(starts.partition_count(client, topic)), OFFSET_END)
            for topic in topics
        }

    def of(self, partition: Partition) -> int:
        return self.by_topic.get(partition.topic, {}).get(partition.number, 0)

    def are_reached(self, own: Mapping[tuple[Any, Any], Partition]) -> bool:
        """Our partitions alone would not do: an assignment can come in parts, and start with none."""
        if any(p.records or p.tracker.offset < self.of(p) for p in own.values()):
            return False
        others = {topic: [n for n in ends if (topic, n) not in own] for topic, ends in self.by_topic.items()}
        if any(others.values()) and time.monotonic() - self._asked_at < _ASK_EVERY:
            return False
        self._asked_at = time.monotonic()
        try:
            return all(self._are_handled(topic, numbers) for topic, numbers in others.items() if numbers)
        except KafkaException as error:  # as while the group waits for a slow member
            self._options.report(error)
            return False

    def _are_handled(self, topic: str, numbers: list[int]) -> bool:
        lows = starts.offsets(self._client, topic, numbers, OFFSET_BEGINNING)
        known = starts.committed(self._client, topic, max(numbers) + 1)
        if store := self._options.store:
            known |= store.checkpoints(self._options.group, topic, history.topic_id(topic, self._options))
        return all(
            max(lows[n], known[n].offset if n in known else 0) >= self.by_topic[topic][n] for n in numbers
        )
