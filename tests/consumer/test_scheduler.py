from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from partitioners._native.schedule.queues import Queue
from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.schedule.tracker import OffsetTracker
from partitioners._native.send.backports import new_message


def add(scheduler, queue, offset, key, partition=0):
    scheduler.add(queue, offset, new_message("t", partition, offset, None, bytes(10)), key)


def records(job):
    return [(entry.message.partition(), entry.offset, entry.lane) for entry in job.entries]


class Scheduling(RuleBasedStateMachine):
    """Two partitions whose records succeed, fail, are diverted, or outlast their assignment, in any order."""

    @initialize(batch_size=st.sampled_from([None, 1, 4]))
    def start(self, batch_size):
        self.batch_size, self.scheduler = batch_size, Scheduler(batch_size)
        self.queues = [Queue(OffsetTracker(0)) for _ in range(2)]
        self.logs, self.finished, self.jobs, self.resting = [[], []], set(), [], []

    @rule(partition=st.integers(0, 1), keys=st.text("abc", min_size=1, max_size=5))
    def fetch(self, partition, keys):
        for key in keys:
            add(self.scheduler, self.queues[partition], len(self.logs[partition]), key, partition)
            self.logs[partition].append(key)

    @rule(partition=st.integers(0, 1), key=st.sampled_from("abc"))
    def divert_or_not(self, partition, key):
        self.queues[partition].diverted.symmetric_difference_update(key)

    @rule(prefers_newest=st.booleans())
    def dispatch(self, prefers_newest=False):
        self.scheduler.prefers_newest = prefers_newest
        for job in [*iter(lambda: self.scheduler.take(None), None), *self.scheduler.take_diverted()]:
            taken = records(job)
            assert taken == sorted(taken)
            assert len({partition for partition, *_ in taken}) == 1
            assert {key in job.queue.diverted for *_, key in taken} == {not job.is_running}
            if job.is_running:
                assert len(taken) <= (1 if any(e.runs_alone for e in job.entries) else self.batch_size or 1)
            for partition, offset, key in taken:
                log = self.logs[partition][:offset]
                earlier = {(partition, at, key) for at, each in enumerate(log) if each == key}
                assert earlier <= self.finished | set(taken)
            assert not self.finished & set(taken)
            self.jobs.append(job)

    @precondition(lambda self: self.jobs)
    @rule(data=st.data(), fails=st.booleans(), is_split=st.booleans())
    def end_a_job(self, data, fails, is_split):
        job = data.draw(st.sampled_from(self.jobs))
        if not fails:
            return self.finish(job)
        self.jobs.remove(job)
        for entry in job.entries:
            entry.runs_alone |= is_split
            entry.tries += 1
        self.scheduler.rest(job)
        self.resting.append(job)

    def finish(self, job):
        self.jobs.remove(job)
        if job.queue.is_open:
            self.finished.update(records(job))
        self.scheduler.finish(job)

    @rule()
    def time_passes(self):
        while self.resting:
            self.scheduler.put_back(self.resting.pop())

    @rule(partition=st.integers(0, 1))
    def reassign(self, partition):
        old = self.queues[partition]
        self.scheduler.drop(old)
        new = self.queues[partition] = Queue(OffsetTracker(*old.tracker.progress()))
        for job in self.scheduler.jobs():
            if records(job)[0][0] == partition:
                self.scheduler.succeed(new, job)
        for offset, key in list(enumerate(self.logs[partition]))[new.tracker.offset :]:
            add(self.scheduler, new, offset, key, partition)

    @invariant()
    def a_key_is_in_one_job_at_a_time(self):
        keys = [key for job in self.jobs for key in {(p, key) for p, _, key in records(job)}]
        assert len(keys) == len(set(keys))
        assert set(self.scheduler.jobs()) == set(self.jobs)

    @invariant()
    def the_buffer_and_the_commits_are_what_is_unfinished(self):
        left = [
            [at for at, key in enumerate(log) if (p, at, key) not in self.finished]
            for p, log in enumerate(self.logs)
        ]
        count = sum(map(len, left))
        assert (self.scheduler.records, self.scheduler.bytes) == (count, 10 * count)
        assert [q.tracker.offset for q in self.queues] == [
            min(each, default=len(log)) for each, log in zip(left, self.logs, strict=True)
        ]

    def teardown(self):
        """Whatever has happened, everything can still finish."""
        for _ in range(200 if hasattr(self, "jobs") else 0):
            self.time_passes()
            self.dispatch()
            for job in list(self.jobs):
                self.finish(job)
        assert not hasattr(self, "jobs") or (self.scheduler.records, self.scheduler.jobs_out) == (0, 0)


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=200, stateful_step_count=30)


def test_a_marker_behind_the_overflow_is_passed_in_the_end():
    scheduler, queue = Scheduler(), Queue(OffsetTracker(0))
    for offset in range(30_000):
        add(scheduler, queue, offset, "key")
    assert queue.tracker.end < 30_000
    scheduler.skip_to(queue, 30_001)
    while job := scheduler.take(None):
        scheduler.finish(job)
    assert queue.tracker.offset == 30_001


def test_long_chains_are_freed_without_recursion():
    for keys in (1, 10**6):
        scheduler, queue, message = Scheduler(), Queue(OffsetTracker(0)), new_message("t", 0, 0)
        for offset in range(500_000):
            scheduler.add(queue, offset, message, offset % keys)
        scheduler.drop(queue)
        assert scheduler.records == 0


def test_a_busy_key_is_not_left_behind_by_many_quiet_ones():
    scheduler, queue, order = Scheduler(), Queue(OffsetTracker(0)), []
    for offset, key in enumerate(["busy"] * 50 + list(range(50))):
        add(scheduler, queue, offset, key)
    while job := scheduler.take(None):
        order.append(job.entries[0].offset)
        scheduler.finish(job)
    assert order == list(range(100))
