"""Finds a new position where the log no longer holds ours: it has expired or was cut."""

import time

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException

from partitioners.cluster import offsets, retry
from partitioners.cluster.side import SideClient
from partitioners.consumer.assignment import Assignment
from partitioners.consumer.dispatch import Dispatcher
from partitioners.consumer.ends import Ends
from partitioners.consumer.errors import LogCut, RecordsExpired
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.status import Status
from partitioners.consumer.troubles import Troubles


class Recovery:
    def __init__(
        self,
        client: Consumer,
        side: SideClient,
        options: Options,
        troubles: Troubles,
        assignment: Assignment,
        dispatcher: Dispatcher,
        identities: Identities,
        ends: Ends | None,
        status: Status,
    ) -> None:
        self._client, self._side, self._options, self._troubles = client, side, options, troubles
        self._assignment, self._identities, self._ends = assignment, identities, ends
        self._dispatcher, self._status = dispatcher, status
        self._suspended_at: float | None = None
        self._failures, self._due = 0, 0.0
        #: The positions beyond the log's end that the broker has been asked about, with their epochs.
        self._asked: set[tuple[str, int, int, int]] = set()
        self._stopped: set[offsets.Place] = set()

    @property
    def is_at_work(self) -> bool:
        return bool(self._troubles.waiting or self._stopped or self._suspended_at)

    def step(self, now: float) -> None:
        """Raises if the consumer must not go on."""
        try:
            self._refetch(now)  # first, so that a look-up which keeps failing cannot leave handlers suspended
            if now >= self._due:
                self._mend()
                self._failures = 0
        except Exception as error:
            if isinstance(error, KafkaException) and error.args[0].fatal():
                raise
            self._options.report(error)
            self._failures += 1
            self._due = time.monotonic() + retry.pause(self._failures)

    def _mend(self) -> None:
        own, waiting = self._assignment.partitions, self._troubles.waiting
        for partition, trouble in list(waiting.items()):
            if own.get(partition.place) is not partition:
                del waiting[partition]
            elif trouble.is_stopped:
                self._stopped.add(partition.place)
        if not self._identities.check({p.topic for p in waiting}) or self._identities.are_clients_stale:
            return
        for topic in {partition.topic for partition in waiting}:
            troubled = [p for p in waiting if p.topic == topic and self._identities.exists(p)]
            numbers = [partition.number for partition in troubled]
            lows = offsets.low_watermarks(self._side, topic, numbers)
            highs = offsets.high_watermarks(self._side, topic, numbers)
            for partition in troubled:
                self._relocate(
                    partition, waiting[partition].cut, lows[partition.number], highs[partition.number]
                )
                waiting.pop(partition, None)
                partition.is_astray = False

    def _refetch(self, now: float) -> None:
        """Once the running handlers have ended, as they must for any change of assignment."""
        own = self._assignment.partitions
        self._stopped &= own.keys()
        ready = [own[place] for place in self._stopped if not own[place].is_astray]
        if not ready:
            self._suspended_at = None
        elif self._suspended_at is None:
            self._suspended_at = now
        elif self._dispatcher.is_idle or now - self._suspended_at > self._options.drain_timeout:
            self._assignment.refetch(ready)
            self._stopped -= {partition.place for partition in ready}
        self._dispatcher.suspend(bool(ready))  # so until the next step, after a poll

    def _relocate(self, partition: Partition, cut: int | None, low: int, high: int) -> None:
        position, epoch = partition.position, partition.leader_epoch
        if cut is not None:
            self._resume(partition, cut, is_known=True)
        elif position < low:
            self._status.expired += low - position
            self._options.report(RecordsExpired(partition.topic, partition.number, range(position, low)))
            self._assignment.skip_to(partition, low)
        elif position <= high:
            return
        elif epoch is not None and (*partition.place, position, epoch) not in self._asked:
            self._asked.add((*partition.place, position, epoch))
            partition.is_in_doubt = True  # so the next seek asks
        else:
            self._resume(partition, self._by_the_setting(partition, low, high), is_known=False)

    def _by_the_setting(self, partition: Partition, low: int, high: int) -> int:
        reset, has_store = self._options.given_reset, self._options.store is not None
        if reset == "latest":
            return offsets.at(self._client, [partition.place], OFFSET_END)[partition.place].offset
        if reset == "earliest" and not has_store:
            return low
        cure = "Set auto.offset.reset to latest to go on from the end"
        cure += (
            ". With a store it is never read again" if has_store else ", or to earliest to read it all again"
        )
        problem = (
            f"the group is at offset {partition.position} of {partition}, but its log ends at {high}, as "
            f"after an unclean election or a restore, and where it was cut is not known. {cure}"
        )
        raise KafkaException(KafkaError(KafkaError.OFFSET_OUT_OF_RANGE, problem, fatal=True))

    def _resume(self, old: Partition, offset: int, *, is_known: bool) -> None:
        reached = max(old.tracker.end, old.read_to, offset)
        old.leader_epoch = old.leader_epoch if is_known else None
        self._assignment.restart(old, offset)
        if self._ends is not None:
            self._ends.on_restart(old.topic)
        self._options.report(LogCut(old.topic, old.number, reached, offset, is_known))
