"""Polls records into the scheduler, and pauses partitions to bound the memory that they take."""

import math
import time
from typing import Any
from weakref import WeakKeyDictionary

from confluent_kafka import KafkaError, KafkaException, Message

from partitioners._native.schedule.messages import headers_of, size_of
from partitioners._native.schedule.runs import add_run
from partitioners.consumer.gatekeeper import Gatekeeper
from partitioners.consumer.lanes import lane_of
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts
from partitioners.consumer.patterns import Patterns
from partitioners.consumer.troubles import Troubles
from partitioners.consumer.waiting import WaitingRooms
from partitioners.moves.fences import FENCE_HEADER
from partitioners.moves.marks import SWITCH_HEADER

# More would no longer be in the cache when their turn comes.
_MOST_AT_ONCE = 500
# Pausing throws away what was prefetched, so while the workers are busy we just stop polling, for this long.
_LONGEST_WITHOUT_POLL = 0.25
# A seek fails until librdkafka has begun to fetch. After this long, it has given up instead.
_LONGEST_START = 1.0
# While every partition flows and nothing comes, they are looked over only this often.
_QUIET = 0.5
_SPECIAL_HEADERS = frozenset([FENCE_HEADER, SWITCH_HEADER])
_HOPELESS = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class Intake:
    """Half of the buffer goes to whichever partitions need it, and the other half is divided equally.

    So a partition that is stuck cannot keep the others out.
    """

    def __init__(self, parts: Parts, troubles: Troubles, patterns: Patterns, gatekeeper: Gatekeeper) -> None:
        options = parts.options
        self._client, self._options, self._scheduler = parts.client, options, parts.scheduler
        self._partitions: dict[Any, Partition] = parts.partitions
        self._identities, self._troubles = parts.identities, troubles
        self._patterns, self._gatekeeper = patterns, gatekeeper
        self._unsought_since: WeakKeyDictionary[Partition, float] = WeakKeyDictionary()
        self._shared_records = math.ceil(options.max_records / 2)
        self._shared_bytes = math.ceil(options.max_bytes / 2)
        self.rooms = WaitingRooms(gatekeeper, parts.partitions, self._shared_records, self._shared_bytes)
        self._by_key = options.order is not None and options.order.name == "key"
        self._polled_at = self._quiet_until = 0.0
        self._usual_size = 1.0

    def poll(self, timeout: float, *, starved: bool) -> bool | None:
        """Take what there is room for, and return whether there was anything, or None if there is no room.

        `starved` is whether a worker is idle.
        """
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET
            if not self._steer(starved):
                self._identities.confirm()
                return None
        self._polled_at = time.monotonic()
        quiet_until, self._quiet_until = self._quiet_until, 0
        if (first := self._client.poll(timeout)) is None:
            self._quiet_until = quiet_until
            self._identities.confirm(self._polled_at)
            return False
        self._usual_size = max(len(first), 0.9 * self._usual_size, 1)
        # `consume` would wait to fill its list, so it only takes what is there already.
        wanted = self._room() - 1
        more = self._client.consume(wanted, 0) if wanted else []
        self._scheduler.is_held = True  # until their topics are known to be the ones that they were
        self._take_all([first, *more])
        self._identities.confirm(self._polled_at if len(more) < wanted else None)
        return True

    def admit_waiting(self) -> None:
        """Schedule the records that their gates no longer hold back."""
        for partition in self.rooms.occupied():
            while self._has_room(partition, 1) and (record := self.rooms.leave(partition)):
                self._add(partition, record[0], record[2])
                self._scheduler.skip_to(partition, partition.admitted_to)

    def _room(self) -> int:
        """Return how many records may be taken, whichever partition they are of."""
        scheduler = self._scheduler
        records, size = self._shared_records - scheduler.records, self._shared_bytes - scheduler.bytes
        if (records <= 0 or size <= 0) and (
            flowing := [p for p in self._partitions.values() if not p.is_paused]
        ):
            records = self._shared_records // len(self._partitions) - max(p.records for p in flowing)
            size = self._shared_bytes // len(self._partitions) - max(p.bytes for p in flowing)
        return max(min(records, int(size / self._usual_size), _MOST_AT_ONCE), 1)

    def _take_all(self, messages: list[Message]) -> None:
        place = 0
        while place < len(messages):
            message = messages[place]
            partition = self._partitions.get((message.topic(), message.partition()))
            if partition is not None:
                self._identities.heard.add(partition.topic)
                if (reached := self._take_run(partition, messages, place)) > place:
                    place = reached
                    continue
            if message.error() is not None:
                self._on_event(message, partition)
            elif partition is not None and not partition.must_seek:
                self._take(partition, message)
            place += 1

    def _take_run(self, partition: Partition, messages: list[Message], start: int) -> int:
        """Take as many as need none of the checks of `_take`, and return where they end."""
        is_unusual = partition.must_seek or partition.is_in_doubt or partition.room
        if is_unusual or not (self._by_key or self._options.order is None):
            return start
        reached, partition.position = add_run(
            self._scheduler,
            partition,
            messages,
            start,
            partition.position,
            min(partition.end, partition.gate.limit),
            partition.leader_epoch,
            self._by_key,
            _SPECIAL_HEADERS,
        )
        if reached > start:
            partition.read_to = max(partition.read_to, partition.position)
        return reached

    def _take(self, partition: Partition, message: Message) -> None:
        offset, epoch = message.offset() or 0, message.leader_epoch()
        is_usual = (
            offset == partition.position and epoch == partition.leader_epoch and not partition.is_in_doubt
        )
        if not is_usual and not self._reach(partition, offset, epoch):
            return
        if offset >= partition.end:
            partition.must_seek = True
            return
        for name, value in headers_of(message) or ():
            if name == SWITCH_HEADER:
                self._gatekeeper.on_switch(partition, offset)
            elif name == FENCE_HEADER:
                self._gatekeeper.on_fence(partition, offset, value)
        partition.position = offset + 1
        if offset >= partition.read_to:
            partition.read_to = offset + 1
        if partition.room or (offset >= partition.gate.limit and not self.rooms.admits(partition, offset)):
            self.rooms.enter(partition, offset, size_of(message), message)
        else:
            self._add(partition, offset, message)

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

    def _add(self, partition: Partition, offset: int, message: Message) -> None:
        try:
            lane, flaw = lane_of(message, self._options.order), None
        except Exception as error:
            # It fails in the handler's place, and so is retried and set aside like any other.
            lane, flaw = None, error.with_traceback(None)  # whose frames hold the whole poll
        self._scheduler.add(partition, offset, message, lane, flaw)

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
        barred, full, resuming, is_any_paused = [], [], [], False
        for partition in self._partitions.values():
            is_barred = not partition.may_fetch
            if not partition.is_paused:
                if is_barred or partition.must_seek:
                    barred.append(partition)
                elif not self._has_room(partition, 1):
                    full.append(partition)
                continue
            is_any_paused = True
            if not is_barred and self._has_room(partition, 0.9 if starved else 0.5):
                resuming.append(partition)
        if barred or is_any_paused or self._scheduler.records:
            self._quiet_until = 0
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
