"""Keeps a few of the records that a gate holds back, so that a short wait needs no pause and no seek."""

import time
from collections.abc import Mapping

from confluent_kafka import Message

from partitioners.cluster.offsets import Place
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.partition import Partition

_MOST_RECORDS, _MOST_BYTES = 1000, 1 << 20


class WaitingRooms:
    """They divide `records` and `size` equally, apart from the buffer. Each takes one record at least."""

    def __init__(
        self, gatekeeper: Gatekeeper, partitions: Mapping[Place, Partition], records: int, size: int
    ) -> None:
        self._topics, self._partitions = gatekeeper.topics, partitions
        self._records, self._size = records, size
        self._occupied: dict[Partition, None] = {}

    def __bool__(self) -> bool:
        return bool(self._occupied)

    def occupied(self) -> list[Partition]:
        self._occupied = {p: None for p in self._occupied if p.room and p.is_open}
        return list(self._occupied)

    def admits(self, partition: Partition, offset: int) -> bool:
        topic, head = self._topics[partition.topic], partition.gate.head
        if topic.gates.admits(partition.number, offset):
            return True
        if head != offset:
            topic.stopped_at = time.monotonic()
        return False

    def enter(self, partition: Partition, offset: int, size: int, message: Message) -> None:
        partition.room.append((offset, size, message))
        partition.room_bytes += size
        self._occupied[partition] = None
        records, most_bytes = self._records / len(self._partitions), self._size / len(self._partitions)
        has_most = len(partition.room) >= min(records, _MOST_RECORDS)
        if has_most or partition.room_bytes >= min(most_bytes, _MOST_BYTES):
            partition.is_room_full = partition.must_seek = True

    def leave(self, partition: Partition) -> tuple[int, int, Message] | None:
        """Return the first record, if its gate admits it."""
        if not partition.room or not self.admits(partition, partition.room[0][0]):
            return None
        record = partition.room.popleft()
        partition.room_bytes -= record[1]
        partition.is_room_full &= bool(partition.room)
        return record

    def put_back_stalled(self) -> None:
        for partition in self.occupied():
            if self._topics[partition.topic].gates.read_again(partition.number, time.time()):
                partition.position, partition.must_seek = partition.admitted_to, True
                partition.room.clear()
                partition.room_bytes, partition.is_room_full = 0, False
