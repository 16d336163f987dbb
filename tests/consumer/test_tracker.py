import random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from partitioners._native.schedule.tracker import OffsetTracker
from partitioners.consumer.checkpoint import Checkpoint


def stored(tracker):
    checkpoint = Checkpoint(*tracker.progress())
    assert len(checkpoint.encode()) < 4096
    return Checkpoint.decode(checkpoint.offset, checkpoint.encode())


class Tracking(RuleBasedStateMachine):
    """A log with gaps, fetched and finished in any order, by one owner after another."""

    def __init__(self):
        super().__init__()
        self.log, self.finished, self.running = [], set(), []
        self.position = self.end = 0
        self.tickets = {}
        self.tracker = OffsetTracker(0)

    def unfetched(self):
        return [offset for offset in self.log if offset >= self.position]

    @rule(gaps=st.lists(st.sampled_from([0, 0, 1, 200, 10**6]), max_size=8), markers=st.integers(0, 2))
    def append(self, gaps, markers):
        for gap in gaps:
            self.log.append(self.end + gap)
            self.end += gap + 1
        self.end += markers

    @precondition(unfetched)
    @rule(data=st.data())
    def compact(self, data):
        self.log.remove(data.draw(st.sampled_from(self.unfetched())))

    @rule(count=st.integers(1, 8))
    def fetch(self, count):
        for offset in self.unfetched()[:count]:
            self.tickets[offset] = self.tracker.begin(offset)
            assert (self.tickets[offset] == -1) == (offset in self.finished)
            self.running += [offset] * (offset not in self.finished)
            self.position = offset + 1
        if not self.unfetched():
            self.tracker.skip_to(self.end)
            self.position = self.end
            assert self.tracker.offset == min(self.running, default=self.end)

    @precondition(lambda self: self.running)
    @rule(data=st.data())
    def finish(self, data):
        offset = data.draw(st.sampled_from(self.running))
        self.running.remove(offset)
        self.finished.add(offset)
        self.tracker.finish(self.tickets[offset])

    @rule()
    def hand_over(self):
        start = stored(self.tracker)
        self.tracker, self.running = OffsetTracker(start.end, start.unfinished), []
        self.position = self.tracker.offset

    @invariant()
    def a_commit_passes_nothing_unfinished(self):
        assert all(offset in self.finished for offset in self.log if offset < self.tracker.offset)


TestTracking = Tracking.TestCase
TestTracking.settings = settings(max_examples=150, stateful_step_count=30)


@pytest.mark.parametrize(("step", "stuck_share"), [(1, 0.5), (1, 0.02), (1, 1), (130, 0.5), (20_000, 0.5)])
def test_it_stops_running_ahead_before_the_metadata_could_overflow(step, stuck_share):
    generator, tracker, stuck = random.Random(step), OffsetTracker(10**18), []
    for offset in range(10**18, 10**18 + 10**6 * step, step):
        if not tracker.has_room_for(offset):
            break
        ticket = tracker.begin(offset)
        if generator.random() < stuck_share:
            stuck.append(offset)
            last = ticket
        else:
            tracker.finish(ticket)
    else:
        pytest.fail("it never stopped")
    assert offset - stuck[0] > 23_000
    tracker.finish(last)
    assert stored(tracker).unfinished == tuple(stuck[:-1])


def test_one_stuck_record_does_not_stop_it():
    tracker = OffsetTracker(0)
    tracker.begin(0)
    for offset in range(1, 100_000):
        assert tracker.has_room_for(offset)
        tracker.finish(tracker.begin(offset))
    assert stored(tracker) == Checkpoint(100_000, (0,))


@pytest.mark.parametrize(
    ("text", "checkpoint"),
    [
        ("kp1:7:04:0:0:d", Checkpoint(7, (), 4)),
        ("kp1:7:04:1800000000:400:dAawC", Checkpoint(407, (7, 8, 308), 4, 1_800_000_000)),  # steps 01, AC 02
        ("kp1:7:04:0:6:bFw==", Checkpoint(13, (7, 8, 9, 11), 4)),  # bits 00010111
    ],
)
def test_the_stored_format_is_pinned(text, checkpoint):
    assert (Checkpoint.decode(7, text), checkpoint.encode()) == (checkpoint, text)


@pytest.mark.parametrize(
    "text", [None, "", "other", "kp2:7:4:0:6:bFw==", "kp1:6:4:0:6:bFw==", "kp1:7:4:0:6:bF", "kp1:7:4:0:6:b"]
)
def test_metadata_that_is_not_ours_or_not_whole_skips_nothing(text):
    assert Checkpoint.decode(7, text) == Checkpoint(7)
