"""An assigned partition: its records in memory, and where its fetching stands."""

import math
from collections import deque
from collections.abc import Collection

from confluent_kafka import OFFSET_BEGINNING, OFFSET_INVALID, Message, TopicPartition

from partitioners._native.schedule.queues import Queue
from partitioners._native.schedule.tracker import OffsetTracker
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.moves.gate import Gate


class Partition(Queue):
    def __init__(self, topic: str, number: int, start: Checkpoint, finished: Collection[int] = ()) -> None:
        super().__init__(OffsetTracker(start.end, start.unfinished, finished))
        #: Where the records that were done before this assignment end.
        self.reached_at_start = max([start.end, *(offset + 1 for offset in finished)])
        self._start, self._finished = start, finished
        self.topic, self.number = topic, number
        self.place = topic, number
        self.first_count = start.first_count
        self.gate = Gate(number, start.settles_at)
        #: The records that were fetched and that the gate holds back, each with its offset and size.
        self.room: deque[tuple[int, int, Message]] = deque()
        self.room_bytes = 0
        self.is_room_full = False
        #: Why it is stopped at a fence that cannot be read.
        self.unread_fence: Exception | None = None
        #: The next offset to take from Kafka.
        self.position = start.offset
        #: No record before `read_to` had a later leader epoch when it was read. So the broker can tell where
        #: its log has been cut since (KIP-320).
        self.leader_epoch: int | None = None
        self.read_to = 0
        #: Under `until_end`, the offset to stop at.
        self.end: float = math.inf
        self.high_watermark = 0
        self.is_paused = False
        #: What librdkafka hands over does not follow on from `position`, so fetching must start again there.
        self.must_seek = False
        #: The log may not hold `position`, and the broker has yet to say.
        self.is_in_doubt = False
        #: It does not, and nothing is fetched until `Recovery` has found a new one.
        self.is_astray = False
        #: Its topic has been made again, so its offsets are about other records.
        self.is_superseded = False
        self.committed: Checkpoint | None = None
        self._latest: tuple[object, Checkpoint] | None = None
        #: Its number in the store, which fences earlier owners.
        self.epoch = 0
        self.stored_leader_epoch: int | None = None
        self.is_fenced = False
        #: In a replay, the offset of the record that has used up its retries already.
        self.failed_before: int | None = None

    @property
    def may_fetch(self) -> bool:
        if not self.is_open or self.is_astray:
            return False
        return self.is_in_doubt or (self.position < self.end and not self.is_room_full)

    @property
    def admitted_to(self) -> int:
        """Every record before this offset has been given to the scheduler."""
        return self.room[0][0] if self.room else self.position

    def was_done_at_start(self, offset: int) -> bool:
        return offset in self._finished or (offset < self._start.end and offset not in self._start.unfinished)

    def at(self, offset: int = OFFSET_INVALID) -> TopicPartition:
        return TopicPartition(self.topic, self.number, offset)

    def at_position(self) -> TopicPartition:
        """A seek to this makes the broker check it against the epoch."""
        return TopicPartition(
            self.topic, self.number, self.position, leader_epoch=_or_none(self.leader_epoch)
        )

    def at_assignment(self) -> TopicPartition:
        """Only a seek is checked, so until then fetch from where nothing can fail or be skipped."""
        return self.at(OFFSET_BEGINNING) if self.must_seek else self.at_position()

    def at_commit(self, checkpoint: Checkpoint, *, with_epoch: bool) -> TopicPartition:
        is_covered = with_epoch and checkpoint.end <= self.read_to and not self.is_superseded
        epoch = _or_none(self.leader_epoch if is_covered else None)
        return TopicPartition(self.topic, self.number, checkpoint.offset, checkpoint.encode(), epoch)

    def checkpoint(self) -> Checkpoint:
        if self.is_superseded:
            return Checkpoint(0, first_count=self.first_count)
        parts = *self.tracker.progress(), self.first_count, self.gate.settles_at
        if self._latest is None or self._latest[0] != parts:  # most are as they were, in a large assignment
            self._latest = parts, Checkpoint(*parts)
        return self._latest[1]

    def __str__(self) -> str:
        return f"{self.topic} [{self.number}]"


def _or_none(leader_epoch: int | None) -> int:
    return -1 if leader_epoch is None else leader_epoch
