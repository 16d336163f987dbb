"""Polls records into the scheduler, and pauses partitions to bound the memory that they take."""

import math
import time
from collections.abc import Callable, Hashable
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from partitioners.consumer.errors import RecordsExpired
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.scheduler import Scheduler
from partitioners.producer.growth import SWITCH_HEADER

_MOST_AT_ONCE = 2000
# Pausing throws away what was prefetched, so while the workers are busy we just stop polling, for this long.
_LONGEST_WITHOUT_POLL = 0.25
_HOPELESS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class Intake:
    """Half of the buffer goes to whichever partitions need it, and the other half is divided equally.

    So a partition that is stuck cannot keep the others out.
    """

    def __init__(
        self,
        client: Consumer,
        options: Options,
        scheduler: Scheduler,
        partitions: dict[tuple[Any, Any], Partition],
        on_rewind: Callable[[Partition, int], None],
    ) -> None:
        self.expired = 0
        self._client, self._options, self._scheduler = client, options, scheduler
        self._partitions, self._on_rewind = partitions, on_rewind
        self._shared_records, self._shared_bytes = options.max_records / 2, options.max_bytes / 2
        self._by_key = options.order is not None and options.order.name == "key"
        self._polled_at = 0.0

    def poll(self, timeout: float, *, starved: bool) -> bool:
        """Take what there is room for, and return whether there was anything. `starved`: a worker is idle."""
        if not self._steer(starved):
            return False
        self._polled_at = time.monotonic()
        poll, scheduler, partitions = self._client.poll, self._scheduler, self._partitions
        message = poll(timeout)
        if message is None:
            return False
        for taken in range(1, _MOST_AT_ONCE + 1):
            partition = partitions.get((message.topic(), message.partition()))
            if message.error() is not None:
                self._on_event(message, partition)
            elif partition is not None and not partition.must_seek:
                self._take(partition, message)
                is_tight = scheduler.records >= self._shared_records or scheduler.bytes >= self._shared_bytes
                if partition.must_seek or (is_tight and not self._has_room(partition, 1)):
                    break
            if taken == _MOST_AT_ONCE or (message := poll(0)) is None:
                break
        return True

    def _take(self, partition: Partition, message: Message) -> None:
        offset, key = message.offset() or 0, message.key()
        if offset != partition.position:
            if offset < partition.position:
                return self._on_rewind(partition, offset)
            self._advance(partition, offset)
        size = len(message) + (len(key) if key else 0)
        headers: Any = message.headers()
        for name, value in headers or ():
            size += len(name) + len(value or b"")
            if name == SWITCH_HEADER:
                partition.gate.on_switch(offset, math.ceil(time.time() + self._options.settling_time))
        if offset >= partition.end or (partition.gate.settles_at and offset >= partition.gate.cleared):
            partition.must_seek = True
            return
        partition.position = offset + 1
        self._scheduler.add(
            partition, offset, size, message, key if self._by_key else self._lane(partition, message)
        )

    def _lane(self, partition: Partition, message: Message) -> Hashable:
        field, key = self._options.order, message.key()
        if field is None:
            return None
        try:
            name = field.read(key, message.value(), message.headers())
            if name is None and key is not None:
                raise ValueError(f"this keyed record lacks the field {field.name}, which it is ordered by")
            return name
        except Exception as error:
            # It fails in the handler's place, and so is retried and buried like any other.
            partition.unreadable[message.offset() or 0] = error
            return None

    def _on_event(self, message: Message, partition: Partition | None) -> None:
        error: Any = message.error()
        if error.code() != KafkaError._PARTITION_EOF:
            if error.fatal() or error.code() in _HOPELESS:
                raise KafkaException(error)
            self._options.report(KafkaException(error))
        elif partition is not None and not partition.must_seek:
            end = message.offset() or 0
            self._on_rewind(partition, end) if end < partition.position else self._advance(partition, end)

    def _advance(self, partition: Partition, offset: int) -> None:
        """There is no record from the partition's position up to `offset`."""
        if offset > partition.position:
            low = self._client.get_watermark_offsets(partition.at(), cached=True)[0]
            if gone := range(partition.position, min(low, offset)):
                self.expired += len(gone)
                self._options.report(RecordsExpired(partition.topic, partition.number, gone))
            partition.position = offset
        self._scheduler.skip_to(partition, offset)

    def _has_room(self, partition: Partition, fraction: float) -> bool:
        records, size = self._shared_records * fraction, self._shared_bytes * fraction
        if self._scheduler.records < records and self._scheduler.bytes < size:
            return True
        return (
            partition.records * len(self._partitions) < records
            and partition.bytes * len(self._partitions) < size
        )

    def _steer(self, starved: bool) -> bool:
        """Pause and resume partitions, and return whether it is safe to poll."""
        barred, full, resuming = [], [], []
        for partition in self._partitions.values():
            is_barred = not partition.is_open or partition.position >= partition.limit
            if not partition.is_paused:
                if is_barred or partition.must_seek:
                    barred.append(partition)
                elif not self._has_room(partition, 1):
                    full.append(partition)
            elif not is_barred and self._has_room(partition, 0.9 if starved else 0.5):
                resuming.append(partition)
        must_poll = starved or time.monotonic() - self._polled_at > _LONGEST_WITHOUT_POLL
        if pausing := barred + full * must_poll:
            self._client.pause([partition.at() for partition in pausing])
            for partition in pausing:
                partition.is_paused = True
        if resuming:
            self._client.resume([partition.at() for partition in resuming])
            for partition in resuming:
                partition.is_paused = False
                self._seek(partition)
        return must_poll or not full

    def _seek(self, partition: Partition) -> None:
        """librdkafka resumes after the last record that it handed over, which we may have put back."""
        try:
            self._client.seek(partition.at(partition.position))
            partition.must_seek = False
        except KafkaException:  # it has not begun to fetch yet, so it is paused and tried again
            partition.must_seek = True
