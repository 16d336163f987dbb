"""Tries parked keys again, and runs their records through the workers a window at a time."""

import bisect
import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Protocol, cast

from partitioners._native.schedule.queues import Job
from partitioners.cluster.topics import ids_differ
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Reject
from partitioners.consumer.lanes import lane_of
from partitioners.consumer.options import log
from partitioners.consumer.park_desk import Desk, Seat, described, named
from partitioners.consumer.park_entries import Entry, Parked, Progress, Source
from partitioners.consumer.park_ledger import SKIP, Stay
from partitioners.consumer.park_log import ParkTopicDamaged
from partitioners.consumer.park_marks import Marks, row_number
from partitioners.consumer.park_scans import Scan, Window
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts

_LONGEST_WINDOW, _MOST_KEYS = 2000, 256
# The share of the consumer's buffer that replays may take.
_SHARE = 4
_SHORT_PAUSE, _AFTER_ERROR = 0.1, 1.0


class Reader(Protocol):
    def end(self) -> int: ...
    def follow(self, timeout: float) -> list[tuple[int, Entry | None]]: ...
    def scan(self, scan: Scan) -> None: ...


class Replay(Partition):
    """A queue of its own, so that it can be dropped at a failure. Its place is its row in the store."""

    def __init__(self, seat: Seat, stay: Stay, window: Window, now: float) -> None:
        self.offsets = [entry.offset for _, entry, _ in window.records]
        super().__init__(stay.source.topic, row_number(stay.source.partition), Checkpoint(self.offsets[0]))
        self.seat, self.source = seat, stay.source
        self.parked_at = [offset for offset, _, _ in window.records]
        self.failed_before = self.offsets[0] if stay.error else None
        #: How many of its records have been logged as done, and when.
        self.logged, self.logged_at = 0, now
        self.error = ""

    @property
    def done(self) -> int:
        return bisect.bisect_left(self.offsets, self.tracker.offset)

    def __str__(self) -> str:
        return f"{self.seat.partition} (parked)"


class Replays:
    def __init__(
        self,
        parts: Parts,
        desk: Desk,
        reader: Reader,
        background: Executor,
        bury: Callable[[Job, BaseException], None] | None,
    ) -> None:
        """`background` does the reading, one load at a time. `bury` makes a dead letter."""
        self._parts, self._options, self._scheduler = parts, parts.options, parts.scheduler
        self._desk, self._ledger, self._reader, self._background = desk, desk.ledger, reader, background
        self._bury = bury
        self._running: dict[Source, Replay] = {}
        #: The sources whose last entry has yet to be read back, each with its replay if it had one.
        self._logging: dict[Source, Replay | None] = {}
        self._marks: dict[Partition, Marks] = {}
        self._loading: Future[int] | None = None
        #: The rows that the latest load claims in the store.
        self._claimed: list[Marks] = []
        self._loads: list[tuple[Seat, Window]] = []
        self._began_at, self._look_at, self._calm_until = desk.clock(), 0.0, 0.0
        #: When each source last had a window, so that those which are behind take turns.
        self._served_at: dict[Source, float] = {}
        #: Under `until_end`, the sources whose next record lies beyond the end, and may lack its mark.
        self._deferred: set[Source] = set()

    @property
    def is_busy(self) -> bool:
        """Whether a key is on its way back, or has yet to have the try that was due when the run began."""
        began_ms = self._began_at * 1000
        return bool(self._running or self._logging) or any(
            self._due_at(stay) <= self._began_at
            and (not stay.error or stay.request or stay.failed_ms < began_ms)
            and stay.source not in self._deferred
            for _, stay in self._firsts()
        )

    def close(self, partitions: set[Partition]) -> bool:
        """Start no more of their records, and return whether none is running."""
        closing = [replay for replay in self._running.values() if replay.seat.partition in partitions]
        for replay in closing:
            self._scheduler.close(replay)
        return not (
            closing and any(job.is_running and job.queue in closing for job in self._scheduler.jobs())
        )

    def look_soon(self) -> None:
        self._look_at = 0.0

    def on_failed(self, job: Job, cause: BaseException) -> None:
        cast(Replay, job.queue).error = described(cause)
        self._scheduler.close(job.queue)
        self._scheduler.rest(job)

    def step(self, *, gives_up_on: set[Partition] | None = None) -> None:
        """`gives_up_on` names the partitions whose running handlers are waited for no longer."""
        now = self._desk.clock()
        for replay in list(self._running.values()):
            self._tend(replay, now, is_given_up=replay.seat.partition in (gives_up_on or ()))
        if self._loading is not None:
            self._finish_load(self._loading, now)
        if self._loading is None and now >= max(self._look_at, self._calm_until):
            self._load(now)

    def _firsts(self) -> list[tuple[Seat, Stay]]:
        """Return our stays that wait for no other partition's."""
        ledger, seats = self._ledger, self._desk.seats
        own = [(seat, stay) for stay in ledger.stays.values() if (seat := seats.get(stay.source.place))]
        return [(seat, stay) for seat, stay in own if self._is_ours(seat) and ledger.is_first(stay)]

    def _is_ours(self, seat: Seat) -> bool:
        return seat.partition.is_open and self._desk.seat_of(seat.partition) is seat

    def _due_at(self, stay: Stay) -> float:
        if not stay.error or stay.request:
            return 0.0
        failed_at = stay.failed_ms / 1000
        if failed_at > self._desk.clock() + self._options.park_retry:  # by a clock that is ahead
            return 0.0
        return failed_at + self._options.park_retry

    def _load(self, now: float) -> None:
        options, running = self._options, self._running.values()
        self._served_at = {s: at for s, at in self._served_at.items() if s in self._ledger.stays}
        idle = [
            (max(self._due_at(stay), self._served_at.get(stay.source, 0)), seat, stay)
            for seat, stay in self._firsts()
            if stay.source not in self._running and stay.source not in self._logging
        ]
        self._look_at = min((at for at, _, _ in idle if at > now), default=math.inf)
        room = max(options.max_records // _SHARE, 1) - sum(replay.records for replay in running)
        size = max(options.max_bytes // _SHARE, 1) - sum(replay.bytes for replay in running)
        due = sorted((each for each in idle if each[0] <= now), key=lambda each: each[0])
        due = due[: min(room, _MOST_KEYS)] if room > 0 and size > 0 else []
        most = min(room // max(sum(not stay.error for _, _, stay in due), 1), _LONGEST_WINDOW)
        self._loads = [(seat, Window(stay, 1 if stay.error else most)) for _, seat, stay in due]
        steps = self._store_steps()
        if steps or due:
            scan = Scan([window for _, window in self._loads], size)
            self._loading = self._background.submit(self._read, steps, scan)

    def _store_steps(self) -> list[Callable[[], None]]:
        options, steps = self._options, list[Callable[[], None]]()
        if options.store is None:
            return steps
        self._claimed = []
        self._marks = {p: marks for p, marks in self._marks.items() if self._desk.seat_of(p)}
        replays = [*self._running.values(), *filter(None, self._logging.values())]
        for partition, marks in self._marks.items():
            if marks.is_untidy and partition.is_open:
                steps.append(marks.tidying(r.offsets[0] for r in replays if r.seat.partition is partition))
        for partition in dict.fromkeys(seat.partition for seat, _ in self._loads):
            if partition not in self._marks or self._marks[partition].epoch is None:
                topic_id = self._parts.identities.of(partition.topic)
                marks = self._marks[partition] = Marks(options.store, options.group, partition, topic_id)
                self._claimed.append(marks)
                steps.append(marks.claiming({s for s in self._ledger.stays if s.place == partition.place}))
        return steps

    def _read(self, steps: list[Callable[[], None]], scan: Scan) -> int:
        """Return how far the ledger must have come, to show that no claim in the store was a zombie's."""
        for step in steps:
            step()
        end = self._reader.end() if steps else 0
        if scan.windows:
            self._reader.scan(scan)
        return end

    def _finish_load(self, loading: Future[int], now: float) -> None:
        if not loading.done() or (loading.exception() is None and loading.result() > self._ledger.position):
            return
        loads, self._loads, self._loading = self._loads, [], None
        if (error := loading.exception()) is not None:
            self._options.report(error)
            for marks in self._claimed:  # since they may be a zombie's
                marks.epoch = None
            self._calm_until, self._look_at = now + _AFTER_ERROR, 0.0
            return
        # A handler that has outlasted an earlier assignment still holds its key.
        jobs = [job for job in self._scheduler.jobs() if job.is_running and job.queue.is_dropped]
        taken = {(_home(job), entry.lane) for job in jobs for entry in job.entries}
        for seat, window in loads:
            self.look_soon()
            stay = self._ledger.stays.get(source := window.stay.source)
            if stay is not None and self._is_ours(seat):
                has_begun = (source.place, source.lane) not in taken and self._begin(seat, stay, window, now)
                self._served_at[source] = now + (0 if has_begun else _SHORT_PAUSE)

    def _begin(self, seat: Seat, stay: Stay, window: Window, now: float) -> bool:
        if window.lost:
            self._on_lost(seat, stay, window)
            return True
        if window.records and (first := window.records[0][0]) > self._ledger.limit(stay):
            self._log(
                seat, stay.source, None, "", 0, first, first
            )  # which gives the other partition its turn
            return True
        del window.records[self._usable(seat, stay, window) :]
        if not window.records:
            return False
        first, entry, message = window.records[0]
        if stay.request == SKIP and self._bury is None:
            log.warning("offset %d of %s is skipped, as was asked", entry.offset, named(stay.source))
            self._log(seat, stay.source, None, "", 1, first, first + 1)
            return True
        if stay.error:
            what = "goes to the dead_letter topic, as was asked" if stay.request == SKIP else "is tried again"
            log.info("offset %d of %s %s", entry.offset, named(stay.source), what)
        replay = self._running[stay.source] = Replay(seat, stay, window, now)
        if marks := self._marks.get(seat.partition):
            replay.epoch = marks.epoch or 0
        for _, entry, message in window.records:
            flaw: Exception | None = Reject(f"skipped after {stay.error}") if stay.request == SKIP else None
            try:
                lane_of(message, self._options.order)
            except Exception as error:
                flaw = flaw or error
            self._scheduler.add(replay, entry.offset, message, stay.source.lane, flaw)
        return True

    def _usable(self, seat: Seat, stay: Stay, window: Window) -> int:
        """Return how many of the window's records may run now."""
        partition, limit, marks = seat.partition, self._ledger.limit(stay), self._marks.get(seat.partition)
        end, unfinished = partition.tracker.progress()
        pending, previous = set(unfinished), -1
        if marks is not None and marks.epoch is None:
            return 0
        for place, (parked_at, entry, _) in enumerate(window.records):
            # One that is still in its own partition too would be handled there once its key is back.
            is_in_both = (entry.offset >= end or entry.offset in pending) and self._is_kept(partition, entry)
            if is_in_both and partition.end <= partition.tracker.offset:  # this run will not come to it
                is_in_both = marks is not None
                if is_in_both and not place:
                    self._deferred.add(stay.source)
            if is_in_both or parked_at > limit or entry.offset <= previous:
                return place
            if marks is not None and not marks.reserve(entry.offset, parked_at):
                return place
            previous = entry.offset
        return len(window.records)

    def _is_kept(self, partition: Partition, entry: Parked) -> bool:
        """Whether the partition's log may still have this record at its offset."""
        is_cut = 0 <= entry.leader_epoch < (partition.leader_epoch or 0) and partition.read_to <= entry.offset
        is_replaced = ids_differ(entry.topic_id, self._parts.identities.of(partition.topic))
        return not (is_cut or is_replaced)

    def _on_lost(self, seat: Seat, stay: Stay, window: Window) -> None:
        problem = f"{window.lost:,} parked record(s) of {named(stay.source)} were deleted from the park topic"
        if stay.request == SKIP:
            log.warning("%s, and are skipped as was asked", problem)
            first = window.records[0][0] if window.records else window.stay.last
            self._log(seat, stay.source, None, "", window.lost, first, first + (not window.records))
        else:
            error = ParkTopicDamaged(f"{problem}. `partitioners parked skip` goes on without them")
            self._options.report(error)
            self._log(seat, stay.source, None, described(error), 0, stay.anchor, stay.head)

    def _tend(self, replay: Replay, now: float, *, is_given_up: bool) -> None:
        seat, done = replay.seat, replay.done
        if not self._is_ours(seat) or replay.is_fenced:
            self._scheduler.close(replay)
        if done < len(replay.offsets) and (replay.is_open or (replay.running and not is_given_up)):
            if done > replay.logged and now >= replay.logged_at + self._options.commit_interval:
                self._log_progress(replay, done, now, is_last=False)
            return
        done = replay.done  # a handler may have ended since
        self._scheduler.drop(replay)
        del self._running[replay.source]
        self.look_soon()
        if replay.is_fenced and (marks := self._marks.get(seat.partition)) and marks.epoch == replay.epoch:
            marks.epoch = None
        if done or replay.error:
            self._log_progress(replay, done, now, is_last=True)
        if replay.error:
            text = "%s stays parked, since offset %d failed: %r"
            log.warning(text, named(replay.source), replay.offsets[done], replay.error)

    def _log_progress(self, replay: Replay, done: int, now: float, *, is_last: bool) -> None:
        anchor = replay.parked_at[min(done, len(replay.offsets) - 1)]
        members = replay.error * is_last, done - replay.logged, anchor, anchor + (done == len(replay.offsets))
        replay.logged, replay.logged_at = done, now
        if is_last:
            self._log(replay.seat, replay.source, replay, *members)
        elif self._desk.seat_of(replay.seat.partition) is replay.seat:
            self._desk.write(replay.seat, Progress, replay.source, *members)

    def _log(self, seat: Seat, source: Source, replay: Replay | None, *members: object) -> None:
        """Write a `Progress`, and start nothing of the source's until it is in the ledger."""

        def then(has_counted: bool) -> None:
            del self._logging[source]
            self.look_soon()
            is_over = source not in self._ledger.stays
            if has_counted and (marks := self._marks.get(seat.partition)):
                reached = replay.offsets[replay.logged - 1] + 1 if replay and replay.logged else 0
                marks.on_logged(source, math.inf if is_over or (replay and replay.error) else reached)
            if has_counted and is_over:
                log.warning("%s is back: it has no parked record left", named(source))

        if self._desk.seat_of(seat.partition) is seat:
            self._logging[source] = replay
            self._desk.write(seat, Progress, source, *members, then=then)


def _home(job: Job) -> tuple[str, int]:
    return job.queue.source.place if isinstance(job.queue, Replay) else cast(Partition, job.queue).place
