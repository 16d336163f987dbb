from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.scheduler import Queue, Retries, Scheduler
from partitioners.consumer.tracker import OffsetTracker


class Scheduling(RuleBasedStateMachine):
    """Two partitions whose records succeed, fail, are buried, or outlast their assignment, in any order."""

    @initialize(batch_size=st.sampled_from([None, 1, 4]))
    def start(self, batch_size):
        self.batch_size, self.now = batch_size, 0
        self.scheduler = Scheduler(Retries(1, 1, 1), batch_size)
        self.queues = [Queue(OffsetTracker(Checkpoint(0))) for _ in range(2)]
        self.logs, self.finished, self.jobs = [[], []], set(), []

    @rule(partition=st.integers(0, 1), keys=st.text("abc", min_size=1, max_size=5))
    def fetch(self, partition, keys):
        for key in keys:
            offset = len(self.logs[partition])
            self.logs[partition].append(key)
            self.scheduler.add(self.queues[partition], offset, 10, (partition, offset, key), key)

    @rule()
    def dispatch(self):
        while job := self.scheduler.next_job(self.now):
            records = [entry[2] for entry in job.entries]
            assert records == sorted(records)
            assert len({partition for partition, *_ in records}) == 1
            assert len(records) <= (self.batch_size or len(records))
            for partition, offset, key in records:
                earlier = {
                    (partition, at, key)
                    for at, each in enumerate(self.logs[partition][:offset])
                    if each == key
                }
                assert earlier <= self.finished | set(records)
            assert not self.finished & set(records)
            job.queue.running.add(job)
            self.jobs.append(job)

    @precondition(lambda self: self.jobs)
    @rule(data=st.data(), fails=st.booleans())
    def end_a_job(self, data, fails):
        job = data.draw(st.sampled_from(self.jobs))
        fails &= not job.is_burial
        last = len(job.entries) - fails
        self.end(
            job,
            (0 if fails else last) if self.batch_size else data.draw(st.integers(int(not fails), last)),
            fails,
        )

    def end(self, job, done, fails):
        self.jobs.remove(job)
        job.queue.running.discard(job)
        job.done, job.error = done, RuntimeError() if fails else None
        if job.queue.is_open:
            self.finished.update(entry[2] for entry in job.entries[:done])
        if burial := self.scheduler.complete(job, self.now):
            assert len(burial.entries) == 1
            burial.queue.running.add(burial)
            self.jobs.append(burial)

    @rule()
    def time_passes(self):
        self.now += 1

    @rule(partition=st.integers(0, 1))
    def reassign(self, partition):
        old = self.queues[partition]
        start = old.tracker.checkpoint()
        self.scheduler.drop(old)
        new = self.queues[partition] = Queue(OffsetTracker(start))
        self.scheduler.succeed(new, [job for job in self.jobs if job.entries[0][2][0] == partition])
        for offset, key in list(enumerate(self.logs[partition]))[start.offset :]:
            self.scheduler.add(new, offset, 10, (partition, offset, key), key)

    @invariant()
    def a_key_is_in_one_job_at_a_time(self):
        keys = [key for job in self.jobs for key in {(p, key) for *_, (p, _, key), _ in job.entries}]
        assert len(keys) == len(set(keys))

    @invariant()
    def the_buffer_and_the_commits_are_what_is_unfinished(self):
        left = [
            [at for at, key in enumerate(log) if (p, at, key) not in self.finished]
            for p, log in enumerate(self.logs)
        ]
        assert (self.scheduler.records, self.scheduler.bytes) == (
            sum(map(len, left)),
            10 * sum(map(len, left)),
        )
        assert [q.tracker.offset for q in self.queues] == [
            min(each, default=len(log)) for each, log in zip(left, self.logs, strict=True)
        ]

    def teardown(self):
        """Whatever has happened, everything can still finish."""
        for _ in range(200 if hasattr(self, "jobs") else 0):
            self.time_passes()
            self.dispatch()
            for job in list(self.jobs):
                self.end(job, len(job.entries), False)
        assert not hasattr(self, "jobs") or (self.scheduler.records, self.scheduler.jobs_out) == (0, 0)


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=200, stateful_step_count=30)


def test_the_pause_doubles_up_to_its_limit():
    assert [Retries(9, 0.5, 3).pause(failures) for failures in (1, 2, 3, 4, 5000)] == [0.5, 1, 2, 3, 3]


def test_a_marker_behind_the_overflow_is_passed_in_the_end():
    scheduler, queue = Scheduler(Retries(0, 0, 0)), Queue(OffsetTracker(Checkpoint(0)))
    for offset in range(30_000):
        scheduler.add(queue, offset, 1, None, "key")
    assert queue.overflow
    scheduler.skip_to(queue, 30_001)
    while job := scheduler.next_job(0):
        job.done = len(job.entries)
        scheduler.complete(job, 0)
    assert queue.tracker.offset == 30_001
