"""Decides which records may run now. No I/O, no clock and no locks: one thread calls it."""

import heapq
import itertools
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

from partitioners.cluster import retry
from partitioners.consumer.errors import StoreUnavailable
from partitioners.consumer.tracker import OffsetTracker

#: A record's offset, size, message and lane.
Entry: TypeAlias = tuple[int, int, Any, "Lane"]
#: How many of a lane's records one worker may take in a row, which saves a hand-over for each.
LONGEST_RUN = 64
_STORE_PAUSE = 1.0


@dataclass(frozen=True)
class Retries:
    count: int
    backoff: float
    max_backoff: float

    def pause(self, failures: int) -> float:
        return retry.pause(failures, self.max_backoff, self.backoff)


class Lane:
    """Records that must run one at a time. It is ready, in a job or backing off, and never two of those."""

    __slots__ = ("alone", "entries", "failures", "name")

    def __init__(self, name: Hashable) -> None:
        self.name = name
        self.entries: deque[Entry] = deque()
        self.failures = 0
        #: How many of its first records were in a batch that failed, and so run one by one.
        self.alone = 0


class Queue:
    """One partition's records in memory, for as long as it is assigned."""

    # With `Partition`'s, these would pass the 30 attributes that CPython reads quickly.
    __slots__ = (
        "bytes",
        "fetched_to",
        "is_open",
        "lanes",
        "overflow",
        "ready",
        "records",
        "running",
        "successor",
        "tracker",
    )

    def __init__(self, tracker: OffsetTracker) -> None:
        self.tracker = tracker
        self.records = self.bytes = 0
        self.is_open = True
        #: The jobs that a worker has started. Workers add and remove them.
        self.running: set[Job] = set()
        self.lanes: dict[Hashable, Lane] = {}
        self.ready: deque[Lane] = deque()
        #: Records that would overfill the commit's metadata: (offset, size, message, lane's name).
        self.overflow: deque[tuple[int, int, Any, Hashable]] = deque()
        #: Where the fetched offsets end, which the tracker learns once the overflow is empty.
        self.fetched_to = 0
        self.successor: Queue | None = None


class Job:
    __slots__ = ("credited", "done", "entries", "error", "is_burial", "lanes", "queue")

    def __init__(self, queue: Any, lanes: list[Lane], entries: list[Entry]) -> None:
        self.queue, self.lanes, self.entries = queue, lanes, entries
        #: How many of the entries a worker has finished, and what the next one raised.
        self.done = self.credited = 0
        self.error: BaseException | None = None
        self.is_burial = False


class Scheduler:
    def __init__(
        self, retries: Retries, batch_size: int | None = None, *, commits_first: bool = False
    ) -> None:
        """With `commits_first`, a record counts as finished once it is in a job, and is never run again."""
        self.records = self.bytes = 0
        self.handled = self.retried = self.dead = 0
        self.jobs_out = 0
        self._retries, self._batch_size, self._commits_first = retries, batch_size, commits_first
        self._turns: deque[Queue] = deque()
        self._backing_off: list[tuple[float, int, Queue, Lane]] = []
        self._tie_breaks = itertools.count()

    def add(self, queue: Queue, offset: int, size: int, message: Any, name: Hashable) -> None:
        if queue.overflow or not queue.tracker.has_room_for(offset):
            queue.overflow.append((offset, size, message, name))
        elif not self._admit(queue, offset, size, message, name):
            return
        queue.records += 1
        queue.bytes += size
        self.records += 1
        self.bytes += size

    def skip_to(self, queue: Queue, offset: int) -> None:
        """Nothing more will be added before `offset`."""
        queue.fetched_to = offset
        self._refill(queue)

    def next_job(self, now: float) -> Job | None:
        while self._backing_off and self._backing_off[0][0] <= now:
            self._offer(*heapq.heappop(self._backing_off)[2:])
        while self._turns:
            queue = self._turns.popleft()
            if queue.is_open:
                job = self._job_from(queue)
                if queue.ready:
                    self._turns.append(queue)
                self.jobs_out += 1
                if self._commits_first:
                    for entry in job.entries:
                        queue.tracker.finish(entry[0])
                return job
        return None

    def credit(self, job: Job) -> None:
        """Take note of what a job has finished, even if it is still running."""
        queue, finished = job.queue, job.entries[job.credited : job.done]
        job.credited += len(finished)
        if job.is_burial:
            self.dead += len(finished)
        else:
            self.handled += len(finished)
        if queue.tracker is None or not finished:
            return
        freed, finish = 0, None if self._commits_first else queue.tracker.finish
        for offset, size, _, lane in finished:
            lane.entries.popleft()
            lane.failures = 0
            if lane.alone:
                lane.alone -= 1
            freed += size
            if finish:
                finish(offset)
        self._release(queue, len(finished), freed)
        if queue.overflow:
            self._refill(queue)

    def complete(self, job: Job, now: float) -> Job | None:
        """Take a job back. If its record is out of retries, return its burial, which holds its lane."""
        self.credit(job)
        self.jobs_out -= 1
        queue, due = job.queue, None
        if not queue.is_open:
            self._hand_on(job)
            return None
        if isinstance(job.error, StoreUnavailable):  # no fault of the record's, so it uses no retry
            due = now + _STORE_PAUSE
        elif job.error is not None:
            failed = job.entries if self._batch_size else job.entries[job.done : job.done + 1]
            if len(failed) > 1 and not self._commits_first:
                for *_, lane in failed:
                    lane.alone += 1
                due = now + self._retries.pause(1)
            else:
                job.lanes[0].failures += 1
                if job.lanes[0].failures > self._retries.count:
                    burial = Job(queue, job.lanes, failed)
                    burial.is_burial = True
                    self.jobs_out += 1
                    return burial
                due = now + self._retries.pause(job.lanes[0].failures)
            self.retried += len(failed)
        for lane in job.lanes:
            if due is None:
                self._offer(queue, lane)
            else:
                heapq.heappush(self._backing_off, (due, next(self._tie_breaks), queue, lane))
        return None

    def drop(self, queue: Queue) -> None:
        """Forget a partition. Its running jobs still have to be completed."""
        queue.is_open = False
        self._release(queue, queue.records, queue.bytes)
        queue.tracker = None  # type: ignore[assignment]
        for lane in queue.lanes.values():
            lane.entries.clear()
        queue.overflow.clear()

    def succeed(self, queue: Queue, stragglers: list[Job]) -> None:
        """Make a partition's new queue wait, lane by lane, for jobs that outlasted its last assignment."""
        for job in stragglers:
            job.queue.successor = queue
            for lane in job.lanes:
                queue.lanes[lane.name] = lane

    def _hand_on(self, job: Job) -> None:
        successor = job.queue.successor
        for lane in job.lanes if successor and successor.is_open else ():
            if successor.lanes.get(lane.name) is lane:
                lane.failures = lane.alone = 0
                self._offer(successor, lane)

    def _admit(self, queue: Queue, offset: int, size: int, message: Any, name: Hashable) -> bool:
        if not queue.tracker.begin(offset):
            return False
        lane = queue.lanes.get(name)
        if lane is None:
            lane = queue.lanes[name] = Lane(name)
            if not queue.ready:
                self._turns.append(queue)
            queue.ready.append(lane)
        lane.entries.append((offset, size, message, lane))
        return True

    def _refill(self, queue: Queue) -> None:
        while queue.overflow and queue.tracker.has_room_for(queue.overflow[0][0]):
            record = queue.overflow.popleft()
            if not self._admit(queue, *record):
                self._release(queue, 1, record[1])
        queue.tracker.skip_to(queue.overflow[0][0] if queue.overflow else queue.fetched_to)

    def _release(self, queue: Queue, records: int, size: int) -> None:
        queue.records -= records
        queue.bytes -= size
        self.records -= records
        self.bytes -= size

    def _offer(self, queue: Queue, lane: Lane) -> None:
        if not lane.entries:
            del queue.lanes[lane.name]
            if queue.overflow:
                self._refill(queue)
            return
        if not queue.ready:
            self._turns.append(queue)
        queue.ready.append(lane)

    def _job_from(self, queue: Queue) -> Job:
        lane = queue.ready.popleft()
        is_retry = lane.alone or lane.failures
        room = 1 if is_retry else self._batch_size or (1 if self._commits_first else LONGEST_RUN)
        lanes, entries = [lane], list(itertools.islice(lane.entries, room))
        if self._batch_size:
            while (
                len(entries) < room and queue.ready and not (queue.ready[0].alone or queue.ready[0].failures)
            ):
                lanes.append(queue.ready.popleft())
                entries += itertools.islice(lanes[-1].entries, room - len(entries))
            entries.sort(key=itemgetter(0))
        return Job(queue, lanes, entries)
