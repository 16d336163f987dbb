"""The fate under `park`: a record goes to that topic, and so do its key's later ones, until it succeeds.

A lane is diverted from the workers for exactly as long as the ledger has its key. A job holds its lane until
its entries are in the ledger, so no record can slip between the two.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, cast

from confluent_kafka import KafkaException

from partitioners._native.schedule.queues import Entry, Job
from partitioners.cluster import retry, topics
from partitioners.cluster.side import TIMEOUT
from partitioners.consumer import park_checks
from partitioners.consumer.errors import Reject
from partitioners.consumer.fates import Fate, OnRefusal
from partitioners.consumer.options import log
from partitioners.consumer.park_desk import Desk, Seat, described, named
from partitioners.consumer.park_entries import Claim, Key, Parked, Source, Summary
from partitioners.consumer.park_log import ParkReader, ParkWriter
from partitioners.consumer.park_replays import Reader, Replay, Replays
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts
from partitioners.errors import ConfigError, reason_for

#: Once a key that is coming back has no more parked records than this, its new ones wait in the buffer.
TAIL = 1000
_PATIENCE = 60.0
_BRIEFLY = 0.005
_MOST_MARKERS = 4


class _Unmarked(Reject):
    """Rolls back a look at the store's marks. A store lets a `Reject` through as it is."""


def open_parking(parts: Parts, on_refusal: OnRefusal, burial: Fate | None) -> "Parking":
    options, topic = parts.options, parts.options.park or ""
    with contextlib.ExitStack() as closing:
        if burial is not None:
            closing.callback(burial.close)
        writer = ParkWriter(options.config, topic, options.report, parts.stopping.fail)
        closing.callback(writer.close)
        writer.check_topic()
        topics.existing(parts.side, topic)
        park_checks.check_topic(parts.side, topic)
        reader = ParkReader(parts.side, topic, options.group, options.report)
        closing.callback(reader.close)
        threads = ThreadPoolExecutor(1 + _MOST_MARKERS, "partitioners-park")
        closing.callback(threads.shutdown, wait=False)

        def is_passing(error: Exception) -> bool:
            is_kafkas = isinstance(error, KafkaException) and not parts.stopping.is_asked
            return is_kafkas and reason_for(error.args[0].code()) not in ("missing", "forbidden")

        ledger = retry.retrying(reader.load, _PATIENCE, is_passing, options.report)
        desk = Desk(options.group, ledger, writer.append, time.time)
        return Parking(parts, on_refusal, burial, desk, reader, threads, closing.pop_all().close)


class Parking:
    def __init__(
        self,
        parts: Parts,
        on_refusal: OnRefusal,
        burial: Fate | None,
        desk: Desk,
        reader: Reader,
        background: Executor,
        close: Callable[[], object],
    ) -> None:
        self.records_parked = 0
        self._parts, self._options, self._scheduler = parts, parts.options, parts.scheduler
        self._on_refusal, self._burial, self._close = on_refusal, burial, close
        self._desk, self._ledger, self._reader, self._background = desk, desk.ledger, reader, background
        self._replays = Replays(parts, desk, reader, background, burial.set_aside if burial else None)
        #: The jobs that wait for the last parked records of their key.
        self._held: dict[Key, list[Job]] = {}
        self._releasing: list[Seat] = []
        #: The failed jobs of which the store has said that they took no effect.
        self._undone: list[tuple[Job, BaseException]] = []
        #: How far the ledger has been read and acted on.
        self._read_to = desk.ledger.position
        self._news = threading.Condition()
        self._is_broken = False

    @property
    def is_busy(self) -> bool:
        return self._replays.is_busy

    def parked(self) -> list[dict[str, Any]]:
        """Those of our own partitions. One that waits behind another partition's has that one's error."""
        now, found = self._desk.clock(), []
        for stay in self._ledger.stays.copy().values():
            if stay.source.place in self._desk.seats:
                errors = [each.error for each in [stay, *self._ledger.keys.get(stay.source.key, ())]]
                topic, partition, lane = stay.source
                age, error = max(now - stay.since_ms / 1000, 0), next(filter(None, errors), "")
                where = {"topic": topic, "partition": partition, "key": lane}
                found.append(where | {"records": stay.records, "age": age, "error": error})
        return found

    def catch_up(self) -> None:
        end = self._reader.end()
        with self._news:
            self._news.wait_for(lambda: self._read_to >= end or self._is_broken, TIMEOUT)
        if self._read_to < end:
            raise topics.unavailable(f"waits go on until the park topic {self._options.park!r} has been read")

    def set_aside(self, job: Job, cause: BaseException) -> None:
        if self._burial is not None and isinstance(cause, Reject):
            self._burial.set_aside(job, cause)
        elif self._options.store is None:
            self._give_up(job, cause)
        else:
            self._background.submit(self._ask_store, job, cause)

    def step(self, now: float) -> None:
        self._follow(0)
        while self._undone:
            self._give_up(*self._undone.pop(0))
        for job in self._scheduler.take_diverted():
            self._on_diverted(job)
        self._replays.step()
        if self._releasing or self._is_broken:
            self._leave_seats()

    def on_assign(self, partitions: Collection[Partition]) -> None:
        if any(partition.topic == self._options.park for partition in partitions):
            self._refuse(partitions, ConfigError(park_checks.OWN_PARK_TOPIC.format(self._options.park)))
            return
        seats = [self._desk.claim(partition) for partition in partitions]
        stopping = self._parts.stopping
        self._wait(lambda: stopping.is_asked or all(s.claim is not None for s in seats), _PATIENCE)
        if any(seat.claim is None for seat in seats):
            problem = f"the park topic {self._options.park!r} did not answer for {_PATIENCE:.0f} s"
            self._refuse(partitions, None if stopping.is_asked else topics.unavailable(problem))
        for key in self._ledger.keys:
            self._divert(key, partitions)
        self._replays.look_soon()

    def on_release(self, partitions: Collection[Partition]) -> None:
        """A replay's progress is logged now, since it would be void after the next owner's claim."""
        leaving, replays = set(partitions), self._replays
        seats = [seat for seat in self._desk.seats.values() if seat.partition in leaving]
        self._wait(lambda: replays.close(leaving), self._options.drain_timeout / 2)
        replays.step(gives_up_on=leaving)
        self._wait(lambda: not any(seat.awaited for seat in seats), min(TIMEOUT, self._options.drain_timeout))
        self._releasing += seats
        kept = {key: [job for job in jobs if job.queue not in leaving] for key, jobs in self._held.items()}
        self._held = {key: jobs for key, jobs in kept.items() if jobs}

    def close(self) -> None:
        self._is_broken = True
        with self._news:
            self._news.notify_all()
        while self._undone:
            self._scheduler.rest(self._undone.pop()[0])
        self._leave_seats()
        self._close()

    def _refuse(self, partitions: Collection[Partition], error: Exception | None) -> None:
        for partition in partitions:
            self._scheduler.close(partition)
        if error is not None:
            self._parts.stopping.fail(error)

    def _wait(self, is_over: Callable[[], bool], patience: float) -> None:
        deadline, stopping = self._desk.clock() + patience, self._parts.stopping
        while not (is_over() or self._is_broken or stopping.is_hurried) and self._desk.clock() < deadline:
            self._follow(_BRIEFLY)

    def _leave_seats(self) -> None:
        """Give up those whose entries have had their wait."""
        releasing, self._releasing = self._releasing, []
        for seat in list(self._desk.seats.values()) if self._is_broken else releasing:
            if self._desk.seats.get(seat.partition.place) is seat:
                self._desk.leave(seat)

    def _follow(self, timeout: float) -> None:
        try:
            found = [] if self._is_broken else self._reader.follow(timeout)
        except Exception as error:
            self._is_broken = True
            return self._parts.stopping.fail(error)
        ledger = self._ledger
        for offset, entry in found:
            if offset < ledger.position or not ledger.apply(offset, entry) or entry is None:
                continue
            if not isinstance(entry, Claim | Summary):
                self._on_change(entry.source, offset, is_record=isinstance(entry, Parked))
            self._desk.on_counted(offset, entry)
        if found:
            with self._news:
                self._read_to = ledger.position
                self._news.notify_all()
            self._desk.sum_up_if_due()

    def _on_change(self, source: Source, offset: int, *, is_record: bool) -> None:
        stay = self._ledger.stays.get(source)
        if not is_record or (stay is not None and stay.anchor == offset):
            self._divert(source.key, self._parts.partitions.values())
            self._replays.look_soon()
        if source.key in self._held and not self._is_nearly_back(source.key):
            for job in self._held.pop(source.key):
                self._scheduler.put_back(job)

    def _divert(self, key: Key, partitions: Collection[Partition]) -> None:
        topic, lane = key
        for partition in partitions:
            if partition.topic == topic and (isinstance(lane, bytes) or lane == partition.number):
                change = partition.diverted.add if key in self._ledger.keys else partition.diverted.discard
                change(lane if isinstance(lane, bytes) else None)

    def _is_nearly_back(self, key: Key) -> bool:
        stays = self._ledger.keys.get(key, [])
        return len(stays) == 1 and not stays[0].error and stays[0].records <= TAIL

    def _on_diverted(self, job: Job) -> None:
        source = _source(job)
        if source.key not in self._ledger.keys:
            self._scheduler.rest(job)
            self._scheduler.put_back(job)
        elif (
            source in self._ledger.stays
            and self._is_nearly_back(source.key)
            and not self._is_parked(source, job.entries[0])
        ):
            # Or a busy key would always have more on the way to the park topic, and never be back.
            self._scheduler.rest(job)
            self._held.setdefault(source.key, []).append(job)
        else:
            self._park(job, "")

    def _ask_store(self, job: Job, cause: BaseException) -> None:
        """An attempt can time out in a commit that goes through, and no later replay would see its mark."""

        def refuse(fresh: Collection[object], _: object) -> None:
            if fresh:
                raise _Unmarked

        store = self._options.store
        assert store is not None
        try:
            store.handle(self._options.group, cast(Partition, job.queue), job.messages, None, refuse)
        except _Unmarked:
            with self._news:
                if self._is_broken:
                    self._scheduler.rest(job)
                else:
                    self._undone.append((job, cause))
        except BaseException as error:
            self._on_refusal(job, error)
        else:
            self._scheduler.finish(job)

    def _give_up(self, job: Job, cause: BaseException) -> None:
        if isinstance(job.queue, Replay):
            self._replays.on_failed(job, cause)
        else:
            self._park(job, described(cause))

    def _park(self, job: Job, error: str) -> None:
        partition, source = cast(Partition, job.queue), _source(job)
        if (seat := self._desk.seat_of(partition)) is None or not partition.is_open:
            return self._scheduler.rest(job)
        topic_id = self._parts.identities.of(source.topic)
        fresh = [entry for entry in job.entries if not self._is_parked(source, entry)]

        def then(has_counted: bool) -> None:
            if not has_counted:
                return self._scheduler.rest(job)
            if error:
                text = "%s is parked in %s, after %d attempt(s) at offset %d: %r"
                first = job.entries[0]
                log.warning(text, named(source), self._options.park, first.tries, first.offset, error)
            if self._options.store is None:
                self._finish(job)
            else:
                self._background.submit(self._mark, job)

        for entry in fresh:
            message, epoch = entry.message, entry.message.leader_epoch()
            origin = topic_id, entry.offset, -1 if epoch is None else epoch, *message.timestamp()
            last = then if entry is fresh[-1] else None
            self._desk.write(seat, Parked, source, error, *origin, record=message, then=last)
        if not fresh:
            then(True)

    def _mark(self, job: Job) -> None:
        """A record's replay waits for this, so that it cannot be handled in its own partition as well."""
        store, partition = self._options.store, cast(Partition, job.queue)
        assert store is not None
        try:
            store.handle(self._options.group, partition, job.messages, None, lambda *_: None)
        except BaseException as error:
            return self._on_refusal(job, error)
        self._finish(job)

    def _finish(self, job: Job) -> None:
        with self._news:
            self._scheduler.finish(job, True)
            self.records_parked += 0 if job.queue.is_dropped else len(job.entries)

    def _is_parked(self, source: Source, entry: Entry) -> bool:
        """Whether a crash has left it in both places, and it needs no second copy."""
        if (stay := self._ledger.stays.get(source)) is None:
            return False
        # With no store, the key's earlier records in another partition may have just been parked as
        # repeats. These must then follow them again, or the key would end on an old record.
        if self._options.store is None and any(
            each.last > stay.last for each in self._ledger.keys[source.key]
        ):
            return False
        return stay.covers(
            self._parts.identities.of(source.topic), entry.offset, entry.message.leader_epoch()
        )


def _source(job: Job) -> Source:
    return Source(*cast(Partition, job.queue).place, cast(bytes | None, job.entries[0].lane))
