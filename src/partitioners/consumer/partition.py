"""An assigned partition: its records in memory, and where its fetching stands."""

import dataclasses
import math
from collections.abc import Iterable

from confluent_kafka import TopicPartition

from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.gate import Gate
from partitioners.consumer.scheduler import Queue
from partitioners.consumer.tracker import OffsetTracker


class Partition(Queue):
    def __init__(self, topic: str, number: int, start: Checkpoint, finished: Iterable[int] = ()) -> None:
        super().__init__(OffsetTracker(start, finished))
        self.topic, self.number = topic, number
        self.first_count = start.first_count
        self.gate = Gate(number, start.settles_at)
        #: The next offset to take from Kafka.
        self.position = start.offset
        #: Under `until_end`, the offset to stop at.
        self.end: float = math.inf
        self.high_watermark = 0
        self.is_paused = False
        #: A record was put back, so fetching must start again from `position`.
        self.must_seek = False
        self.committed: Checkpoint | None = None
        #: Its number in the store, which fences earlier owners.
        self.epoch = 0
        self.is_fenced = False
        #: The offsets whose lane could not be read, with the reason.
        self.unreadable: dict[int, Exception] = {}

    @property
    def limit(self) -> float:
        """No record from here on may be taken yet."""
        return min(self.end, self.gate.limit)

    def at(self, offset: int = -1001) -> TopicPartition:
        return TopicPartition(self.topic, self.number, offset)

    def checkpoint(self) -> Checkpoint:
        progress = self.tracker.checkpoint()
        return dataclasses.replace(progress, first_count=self.first_count, settles_at=self.gate.settles_at)

    def __str__(self) -> str:
        return f"{self.topic} [{self.number}]"
