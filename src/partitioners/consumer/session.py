"""One run of the consumer: the loop that polls, dispatches and commits, and what a rebalance does to it."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, TopicPartition

from partitioners.consumer import starts
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.commits import Commits
from partitioners.consumer.ends import Ends
from partitioners.consumer.errors import Fenced, Rebalanced
from partitioners.consumer.intake import Intake
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.consumer.scheduler import Job, Scheduler
from partitioners.consumer.surveys import Surveys
from partitioners.consumer.workers import Workers

T = TypeVar("T")
_IDLE_WAIT, _BUSY_WAIT, _CHORES_EVERY = 0.05, 0.01, 0.05
_JOBS_PER_WORKER = 8
_ASSIGN_PATIENCE = 60.0
_REJOIN_AFTER_FENCE = 3.0


class Session:
    _commits: Commits

    def __init__(self, options: Options) -> None:
        self.is_over = False
        self._options = options
        self._scheduler = Scheduler(options.retries, options.batch_size, commits_first=options.commits_first)
        self._partitions: dict[tuple[Any, Any], Partition] = {}
        #: Revoked partitions with a handler still running.
        self._straggling: list[Partition] = []
        self._returned: SimpleQueue[Job | None] = SimpleQueue()
        self._uncommitted_jobs: list[Job] = []
        self._stopping = self._hurried = self._is_polling = False
        self._failure: BaseException | None = None
        self._ends: Ends | None = None
        self._rejoin_at: float | None = None
        self._snapshot: dict[str, Any] = {"lag": 0, "expired": 0, "waiting": {}}
        # A queued job costs nothing, but a batch should fill as it waits, and a committed job must run soon.
        is_eager = options.batch_size is None and not options.commits_first
        self._most_jobs = options.workers * (_JOBS_PER_WORKER if is_eager else 1)

    def stop(self, *, at_once: bool = False) -> None:
        self._stopping, self._hurried = True, self._hurried or at_once
        for partition in list(self._partitions.values()):
            partition.is_open = False
        self._returned.put(None)

    def stats(self) -> dict[str, Any]:
        jobs = [
            job for p in [*list(self._partitions.values()), *self._straggling] for job in p.running.copy()
        ]
        scheduler, is_batched = self._scheduler, self._options.batch_size
        return {
            "handled": scheduler.handled,
            "retried": scheduler.retried,
            "dead": scheduler.dead,
            "in_flight": sum(len(job.entries) if is_batched else 1 for job in jobs),
            "buffered": scheduler.records,
            **self._snapshot,
        }

    def run(self, until_end: bool) -> None:
        options = self._options
        with contextlib.ExitStack() as closing:
            closing.callback(setattr, self, "is_over", True)
            self._workers = Workers(options, self._returned.put)
            closing.callback(self._workers.close)
            self._client = Consumer(
                options.client_config() | {"on_commit": lambda *r: self._commits.on_reply(*r)}
            )
            self._commits = Commits(self._client, options, self._partitions.values)
            self._surveys = Surveys(options)
            closing.callback(self._surveys.close)
            closing.callback(lambda: self._commits.close(wait=not self._hurried))
            closing.callback(self._client.close)
            self._intake = Intake(self._client, options, self._scheduler, self._partitions, self._on_rewind)
            if until_end:
                self._ends, self._surveys.fixed_ends = Ends(self._client, options), {}
            try:
                self._loop()
            except BaseException as error:
                self._fail(error)
            self._stopping = True
            self._release(list(self._partitions.values()), commit=True)
        if self._failure is not None:
            raise self._failure

    def _loop(self) -> None:
        self._subscribe()
        chores_at = commit_at = 0.0
        while not self._stopping:
            self._dispatch()
            scheduler = self._scheduler
            is_idle = not scheduler.jobs_out
            wait = _IDLE_WAIT if is_idle and not scheduler.records else _BUSY_WAIT
            took = self._poll(wait if is_idle else 0)
            self._collect(0 if took or is_idle else wait)
            now = time.monotonic()
            if now >= chores_at:
                chores_at = now + _CHORES_EVERY
                self._do_chores(now)
                if now >= commit_at:
                    commit_at = now + self._options.commit_interval
                    self._commits.soon()

    def _poll(self, timeout: float) -> bool:
        self._is_polling = True
        try:
            return self._intake.poll(timeout, starved=self._scheduler.jobs_out < self._options.workers)
        except Rebalanced:
            return True
        finally:
            self._is_polling = False

    def _subscribe(self) -> None:
        self._client.subscribe(
            self._options.topics,
            on_assign=self._guarded(self._on_assign),
            on_revoke=self._guarded(functools.partial(self._on_revoke, commit=True)),
            on_lost=self._guarded(functools.partial(self._on_revoke, commit=False)),
        )

    def _dispatch(self) -> None:
        now, jobs = time.monotonic(), self._uncommitted_jobs
        while self._scheduler.jobs_out < self._most_jobs and (job := self._scheduler.next_job(now)):
            jobs.append(job)
        if self._options.commits_first and self._commits.now({job.queue for job in jobs}) is not None:
            return
        for job in jobs:
            if self._options.commits_first:  # it is committed, so a revocation must wait for it
                job.queue.running.add(job)
            self._workers.submit(job)
        jobs.clear()

    def _collect(self, timeout: float) -> None:
        with contextlib.suppress(Empty):
            job = self._returned.get(timeout > 0, timeout)
            now = time.monotonic()
            while True:
                if job is not None:
                    job.queue.running.discard(job)
                    (self._scheduler.complete if job.error is None else self._complete)(job, now)
                job = self._returned.get_nowait()

    def _complete(self, job: Job, now: float) -> None:
        """Take back a job that raised."""
        error: Any = job.error
        message, partition = job.entries[job.done][2], job.queue
        if isinstance(error, Fenced):
            self._on_fenced(partition, now)
        elif job.is_burial or not isinstance(error, Exception):
            error.add_note(f"The record at offset {message.offset()} of {partition} stays uncommitted.")
            if partition.is_open:
                self._fail(error)
        self._options.report(error, message)
        burial = self._scheduler.complete(job, now)
        if burial is not None and self._options.dead_letter:
            self._workers.submit(burial, error)
        elif burial is not None:
            error.add_note(f"The record at offset {message.offset()} of {partition} ran out of tries.")
            self._fail(error)

    def _do_chores(self, now: float) -> None:
        lag, waiting, partitions = 0, {}, list(self._partitions.values())
        self._straggling = [partition for partition in self._straggling if partition.running]
        ends = self._ends
        self._surveys.step(partitions, lambda topic: len(ends.by_topic.get(topic, ())) if ends else 0)
        if ends is not None:
            ends.by_topic |= dict(self._surveys.fixed_ends or {})
        for partition in partitions:
            for job in partition.running.copy():
                self._scheduler.credit(job)
            high = max(
                partition.high_watermark, self._client.get_watermark_offsets(partition.at(), cached=True)[1]
            )
            lag += max(high - partition.tracker.end, 0) + len(partition.tracker)
            if partition.gate.waiting_for:
                waiting[str(partition)] = dict(partition.gate.waiting_for)
            if ends is not None:
                partition.end = ends.of(partition)
        self._snapshot = {"lag": lag, "expired": self._intake.expired, "waiting": waiting}
        if ends is not None and ends.are_reached(self._partitions):
            self._stopping = True
        if self._rejoin_at is not None and now > self._rejoin_at:
            self._rejoin_at = None
            self._client.unsubscribe()
            self._subscribe()

    def _on_assign(self, assigned: list[TopicPartition]) -> None:
        opened: list[Partition] = []
        for topic, each in groupby(sorted(assigned, key=lambda p: p.topic), lambda p: p.topic):
            numbers = [partition.partition for partition in each]
            opened += self._patiently(starts.open_partitions, self._client, self._options, topic, numbers)
        if self._stopping:
            return
        positions = [partition.at(partition.position) for partition in opened]
        (self._client.incremental_assign if self._options.is_incremental else self._client.assign)(positions)
        self._client.resume(positions)  # a pause outlives an assignment
        for partition in opened:
            self._adopt(partition)
        # Without this, a crash under `latest` would skip whatever arrives before the next start.
        self._commits.now(partition for partition in opened if partition.committed is None)
        self._rejoin_at = None
        if self._options.on_assign:
            self._options.on_assign(positions)

    def _adopt(self, partition: Partition) -> None:
        place = partition.topic, partition.number
        earlier = [old for old in self._straggling if (old.topic, old.number) == place]
        self._scheduler.succeed(partition, [job for old in earlier for job in old.running.copy()])
        if self._ends is not None:
            partition.end = self._ends.of(partition)
        self._partitions[place] = partition

    def _on_revoke(self, revoked: list[TopicPartition], *, commit: bool) -> None:
        found = (self._partitions.get((each.topic, each.partition)) for each in revoked)
        self._release([partition for partition in found if partition is not None], commit=commit)

    def _release(self, partitions: Collection[Partition], *, commit: bool) -> None:
        if not partitions:
            return
        for partition in partitions:
            partition.is_open = False
        deadline = time.monotonic() + (self._options.drain_timeout if commit else 0)
        while any(p.running for p in partitions) and time.monotonic() < deadline and not self._hurried:
            self._collect(_BUSY_WAIT)
            if not self._options.commits_first:
                self._dispatch()
        for partition in partitions:
            for job in partition.running.copy():
                self._scheduler.credit(job)
        try:
            if self._options.on_revoke:
                self._options.on_revoke([partition.at() for partition in partitions])
        except Exception as error:
            self._fail(error)
        # Where records were taken for a commit that failed, committing now would only lose them.
        unsent = {job.queue for job in self._uncommitted_jobs}
        failed = self._commits.now(p for p in partitions if commit and not p.is_fenced and p not in unsent)
        if failed is not None and self._stopping and not self._options.commits_first:
            self._fail(KafkaException(failed))
        for partition in partitions:
            self._forget(partition)
        self._snapshot = self._snapshot | {"waiting": {}}

    def _forget(self, partition: Partition) -> None:
        self._scheduler.drop(partition)
        self._straggling.append(partition)
        del self._partitions[partition.topic, partition.number]
        for job in [job for job in self._uncommitted_jobs if job.queue is partition]:
            self._uncommitted_jobs.remove(job)
            self._scheduler.complete(job, 0)

    def _on_fenced(self, partition: Partition, now: float) -> None:
        """Usually a revocation is on its way. If not, a late claim fenced us, and a rejoin mends that."""
        if self._partitions.get((partition.topic, partition.number)) is partition:
            partition.is_open, partition.is_fenced = False, True
            self._rejoin_at = self._rejoin_at or now + _REJOIN_AFTER_FENCE

    def _on_rewind(self, old: Partition, offset: int) -> None:
        """The log is shorter than our position, as when a topic is recreated, so our offsets mean nothing."""
        self._options.report(
            LookupError(f"{old} went back from offset {old.position} to {offset}; reading on")
        )
        self._forget(old)
        partition = Partition(old.topic, old.number, Checkpoint(offset, first_count=old.first_count))
        partition.must_seek = True
        if store := self._options.store:
            partition.epoch = store.restart(self._options.group, old, partition.checkpoint())
        self._adopt(partition)

    def _patiently(self, call: Callable[..., list[T]], *arguments: Any) -> list[T]:
        deadline = time.monotonic() + _ASSIGN_PATIENCE
        while not self._stopping:
            try:
                return call(*arguments)
            except Exception as error:
                if time.monotonic() > deadline or (
                    isinstance(error, KafkaException) and error.args[0].fatal()
                ):
                    raise
                self._options.report(error)
                time.sleep(0.5)
        return []

    def _guarded(self, callback: Callable[[list[TopicPartition]], None]) -> Callable[..., None]:
        def guarded(client: Consumer, partitions: list[TopicPartition]) -> None:
            try:
                callback(partitions)
            except BaseException as error:
                self._fail(error)
            if self._is_polling:
                raise Rebalanced

        return guarded

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.stop()
