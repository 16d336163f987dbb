"""Polls records into the scheduler, and pauses partitions to bound the memory that they take."""

import math
import time
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from partitioners._native.schedule.headers import headers_of
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.patterns import Patterns
from partitioners.consumer.scheduler import Scheduler
from partitioners.consumer.troubles import Troubles
from partitioners.consumer.waiting import WaitingRooms
from partitioners.moves.fences import FENCE_HEADER
from partitioners.moves.marks import SWITCH_HEADER

_MOST_AT_ONCE = 2000
# Pausing throws away what was prefetched, so while the workers are busy we just stop polling, for this long.
_LONGEST_WITHOUT_POLL = 0.25
# A seek fails until librdkafka has begun to fetch. After this long, it has given up instead.
_LONGEST_START = 1.0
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
        identities: Identities,
        troubles: Troubles,
        patterns: Patterns,
        gatekeeper: Gatekeeper,
    ) -> None:
        self._client, self._options, self._scheduler = client, options, scheduler
        self._partitions, self._identities, self._troubles = partitions, identities, troubles
        self._patterns, self._gatekeeper = patterns, gatekeeper
        self._unsought_since: WeakKeyDictionary[Partition, float] = WeakKeyDictionary()
        self._shared_records = math.ceil(options.max_records / 2)
        self._shared_bytes = math.ceil(options.max_bytes / 2)
        self.rooms = WaitingRooms(gatekeeper, partitions, self._shared_records, self._shared_bytes)
        self._by_key = options.order is not None and options.order.name == "key"
        self._polled_at = 0.0

    def poll(self, timeout: float, *, starved: bool) -> bool:
        """Take what there is room for, and return whether there was anything. `starved`: a worker is idle."""
        if not self._steer(starved):
            self._identities.confirm()
            return False
        self._polled_at = time.monotonic()
        message = self._client.poll(timeout)
        is_drained = message is None or self._take_from(message)
        self._identities.confirm(self._polled_at if is_drained else None)
        return message is not None

    def admit_waiting(self) -> None:
        """Schedule the records that their gates no longer hold back."""
        for partition in self.rooms.occupied():
            while self._has_room(partition, 1) and (record := self.rooms.leave(partition)):
                offset, size, message = record
                lane = message.key() if self._by_key else self._lane(partition, message)
                self._scheduler.add(partition, offset, size, message, lane)
                self._scheduler.skip_to(partition, partition.admitted_to)

    def _take_from(self, message: Message | None) -> bool:
        """Take this and what follows it at once, and return whether librdkafka had no more."""
        poll, scheduler, partitions = self._client.poll, self._scheduler, self._partitions
        last, taken = None, 0
        while message is not None:
            partition = partitions.get((message.topic(), message.partition()))
            if partition is not last and partition is not None:
                last = partition
                self._identities.heard.add(partition.topic)
            if message.error() is not None:
                self._on_event(message, partition)
            elif partition is not None and not partition.must_seek:
                self._take(partition, message)
                is_tight = scheduler.records >= self._shared_records or scheduler.bytes >= self._shared_bytes
                if partition.must_seek or (is_tight and not self._has_room(partition, 1)):
                    return False
            if (taken := taken + 1) == _MOST_AT_ONCE:
                return False
            message = poll(0)
        return True

    def _take(self, partition: Partition, message: Message) -> None:
        offset, key, epoch = message.offset() or 0, message.key(), message.leader_epoch()
        is_usual = (
            offset == partition.position and epoch == partition.leader_epoch and not partition.is_in_doubt
        )
        if not is_usual and not self._reach(partition, offset, epoch):
            return
        if offset >= partition.end:
            partition.must_seek = True
            return
        size = len(message) + (len(key) if key else 0)
        for name, value in headers_of(message) or ():
            size += len(name) + len(value or b"")
            if name == SWITCH_HEADER:
                self._gatekeeper.on_switch(partition, offset)
            elif name == FENCE_HEADER:
                self._gatekeeper.on_fence(partition, offset, value)
        partition.position = offset + 1
        if offset >= partition.read_to:
            partition.read_to = offset + 1
        if partition.room or (offset >= partition.gate.limit and not self.rooms.admits(partition, offset)):
            self.rooms.enter(partition, offset, size, message)
            return
        self._scheduler.add(
            partition, offset, size, message, key if self._by_key else self._lane(partition, message)
        )

    def _reach(self, partition: Partition, offset: int, epoch: int | None) -> bool:
        """Move up to the record at `offset`, and return whether it belongs to the log that we know."""
        if offset < partition.position:  # from before a seek
            partition.must_seek = True
            return False
        if offset >= partition.read_to:
            partition.leader_epoch = epoch
        elif epoch is not None and partition.leader_epoch is not None and epoch > partition.leader_epoch:
            self._troubles.note(partition, cut=offset)  # it stands where an older leader's record did
            return False
        partition.position, partition.is_in_doubt = offset, False
        self._scheduler.skip_to(partition, partition.admitted_to)
        return True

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
        if error.code() == KafkaError._PARTITION_EOF:
            if partition is not None and not partition.must_seek:
                self._on_end(partition, message.offset() or 0)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            if partition is not None:
                self._troubles.on_error(partition, error)
        elif error.fatal() or error.code() in _HOPELESS:
            raise KafkaException(error)
        else:
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                self._patterns.on_unavailable(message.topic())
            self._options.report(KafkaException(error))

    def _on_end(self, partition: Partition, end: int) -> None:
        if end <= partition.position:
            self._reach(partition, end, partition.leader_epoch)
            return
        # It has passed transaction markers, whose epoch may be later than the last record's.
        [reached] = self._client.position([partition.at()])
        if self._reach(partition, end, reached.leader_epoch if reached.offset == end else None):
            partition.read_to = max(partition.read_to, end)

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
            is_barred = not partition.may_fetch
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
            self._client.seek(partition.at_position())
            partition.must_seek = False
            self._unsought_since.pop(partition, None)
        except KafkaException:
            partition.must_seek, now = True, time.monotonic()  # so it is paused and tried again
            if now - self._unsought_since.setdefault(partition, now) > _LONGEST_START:
                del self._unsought_since[partition]
                self._troubles.note(partition, is_stopped=True)
