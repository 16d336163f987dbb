"""The tool's state machines, stepped through one story each."""

import contextlib
from dataclasses import replace

import pytest

from partitioners.moves import asking, cutting
from partitioners.moves.changes import LEASES, Abort, Cut, Propose
from partitioners.moves.leases import Lease
from tests.admin.world import World


def writes(kind):
    return lambda request: isinstance(request, asking.Append) and isinstance(request.entry, kind)


def on_proposal(world, action):
    world.before = lambda request: writes(Propose)(request) and action()


def test_the_steps_come_in_the_order_that_makes_them_safe():
    world = World()
    world.producer("a")
    assert world.change().status == "cut"
    steps = world.requests[[*map(writes(Propose), world.requests)].index(True) :]
    highs = [n for n, request in enumerate(steps) if isinstance(request, asking.Watermarks)]
    leases = [n for n, request in enumerate(steps) if getattr(request, "partition", None) == LEASES]
    assert 0 < leases[0] < leases[-1] < highs[0] < highs[-1] < [*map(writes(Cut), steps)].index(True)
    assert world.held < 0.1


def test_a_lease_written_just_before_the_proposal_is_waited_out():
    world = World()
    on_proposal(world, lambda: world.append(Lease("late", "late", 8000)))
    assert world.change().status == "cut"
    assert 8 <= world.held < 8.5


def test_a_renewal_that_comes_while_the_tool_is_frozen_is_not_missed():
    world = World()
    on_proposal(world, lambda: world.append(Lease("a", "a", 2000)))
    answer = world.answer

    def freeze_after_reading(request):
        found = answer(request)
        if (
            world.changes.open
            and getattr(request, "partition", None) == LEASES
            and not found
            and world.now < 1005
        ):
            world.append(Lease("a", "a", 20_000))
            world.pass_time(5)
        return found

    world.answer = freeze_after_reading
    assert world.change().status == "cut"
    assert world.held >= 20


@pytest.mark.parametrize(("ago", "least", "most"), [(20, 15, 17), (33, 2, 4), (36, 0, 2), (4000, 0, 2)])
def test_a_dead_producers_lease_runs_out_before_anything_is_held(ago, least, most):
    world = World()
    world.append(Lease("dead", "dead", 30_000), ago)
    assert world.change().status == "cut"
    assert least <= world.now - 1000 <= most
    assert world.held == 0


def test_a_closed_producer_is_not_waited_for():
    world = World()
    world.append(Lease("a", "a", 30_000))
    world.append(Lease("a", "a", 0))
    assert (world.change().status, world.held) == ("cut", 0)


def test_a_producer_that_is_never_ready_is_named():
    world = World()
    world.producer("pod-7", can_be_ready=False)
    assert "'pod-7' to be ready" in world.change(timeout=10).reason
    assert world.kinds == ["Propose", "Abort"]
    assert 9 <= world.held <= 10


def test_the_fence_adds_up_and_drops_what_has_expired():
    world = World((10, 20, 30, 40), "java", after={0: 4, 1: 7, 2: 9}, fenced=[3])
    world.lows = {1: 7}
    # Java puts "kafka" at 80 of 100, and so at 0 of 4.
    pinned = world.change({"partitioner": "java", "partitioner.pins": "kafka=2"}).cut
    assert (pinned.after, pinned.fenced, pinned.starts) == ({0: 10, 2: 9}, (2, 3), {2: 30})
    again = world.change("sarama", topic_id="another").cut
    assert (again.after, again.ends) == ({0: 10, 1: 20, 2: 30, 3: 40}, (10, 20, 30, 40))


def test_a_topic_that_was_made_again_starts_with_no_fence():
    world = World(rule="java", after={0: 500}, fenced=[1])
    cut = world.change("java", topic_id="another").cut
    assert (cut.after, cut.fenced, cut.topic_id) == ({}, (), "another")


class TestPlainGroups:
    def test_one_that_lags_is_waited_for_while_nothing_is_held(self):
        world = World()
        world.group("billing", {0: 10, 1: 3})
        world.after(20, lambda: world.group("billing", {0: 10, 1: 10}))
        assert (world.change().status, world.held) == ("cut", 0)
        assert world.now >= 1020

    def test_one_that_never_catches_up_is_named_and_the_topic_is_not_grown(self):
        world = World()
        world.group("billing", {0: 10, 1: 3})
        assert "'billing' to catch up on partition 1" in world.change(count=4).reason
        assert (world.kinds, len(world.highs)) == ([], 2)

    @pytest.mark.parametrize("how", [{"obeys_fences": True}, {"is_running": False}, {}])
    def test_ours_and_the_stopped_and_the_ignored_are_not_waited_for(self, how):
        world = World()
        world.group("billing", {0: 0}, **how)
        assert world.change(ignore_groups=[] if how else ["billing"]).status == "cut"

    def test_one_that_starts_during_the_hold_is_waited_for(self):
        world = World()
        on_proposal(world, lambda: world.group("late", {0: 1, 1: 1}))
        assert "'late'" in world.change().reason

    def test_one_that_restarts_during_the_hold_is_still_waited_for(self):
        world = World()
        world.group("billing", {0: 10, 1: 10})
        on_proposal(world, lambda: (world.write(), world.group("billing", {0: 10, 1: 10}, is_running=False)))
        assert "'billing'" in world.change().reason

    def test_markers_and_expired_records_need_no_commit(self):
        world = World()
        world.markers, world.lows = {(0, 8), (0, 9)}, {1: 10}
        world.group("billing", {0: 8})
        assert world.change().status == "cut"

    def test_an_open_transaction_is_not_taken_for_an_aborted_one(self):
        world = World()
        world.markers, world.open_from = {(0, 8), (0, 9)}, {0: 8}
        world.group("billing", {0: 8, 1: 10})
        assert world.change().status == "aborted"

    def test_a_quiet_partition_needs_no_commit_from_a_group_that_is_caught_up(self):
        world = World()
        world.group("latest", {0: 10})
        assert world.change(timeout=5).status == "cut"
        assert world.now >= 1012

    @pytest.mark.parametrize("commits", [{}, {0: 9}])
    def test_it_does_from_any_other(self, commits):
        world = World()
        world.group("latest", commits)
        reason = world.change().reason
        assert "'latest'" in reason
        assert "--ignore-group" in reason

    def test_it_does_once_a_record_comes(self):
        world = World()
        world.group("latest", {0: 10})
        on_proposal(world, lambda: world.write(1))
        assert "where it has no commit" in world.change().reason

    def test_the_proposal_waits_until_the_new_partitions_are_assigned(self):
        world = World()
        world.group("billing", {0: 10, 1: 10})
        world.after(300, lambda: world.group("billing", {0: 10, 1: 10}))
        assert (world.change(count=3).status, world.held) == ("cut", 0)
        assert world.now >= 1301

    def test_that_wait_has_a_bound_and_is_repeated_by_the_next_try(self):
        world = World()
        world.group("billing", {0: 10, 1: 10})
        for _ in range(2):
            assert "'billing' to be assigned" in world.change(count=3).reason
        assert world.kinds == []


class TestStrangers:
    def busy(self, producers, rate, **more):
        world = World()
        for number in range(producers):
            world.producer(f"pod-{number}", rate=rate, phase=10 * (number + 1) / producers, **more)
        world.pass_time(15)
        return world

    @pytest.mark.parametrize("is_transactional", [False, True])
    @pytest.mark.parametrize("producers", [1, 5])
    def test_leased_traffic_passes_with_no_wait_for_a_renewal(self, producers, is_transactional):
        world = self.busy(producers, 20, is_transactional=is_transactional)
        assert world.change().status == "cut"
        assert world.now - 1015 <= 2.5

    @pytest.mark.parametrize("producers", [0, 1, 2, 9])
    def test_one_pod_that_was_not_rolled_is_refused_before_anything_changes(self, producers):
        world = self.busy(producers, 20)
        world.every(1 / 20, world.write)
        with pytest.raises(ValueError, match="a writer with no lease"):
            world.change(count=3)
        assert (world.kinds, len(world.highs)) == ([], 2)
        assert world.change(ignore_unleased=True).status == "cut"

    def test_what_a_dead_producer_sent_last_is_no_stranger(self):
        world = World()
        world.append(Lease("dead", "dead", 9000))
        for number in range(50):
            world.after(number / 20, world.write)
        assert world.change().status == "cut"

    def test_a_producer_that_dies_in_the_watch_is_no_stranger_and_hides_none(self):
        world = self.busy(1, 20)
        world.after(1, lambda: world.append(Lease("brief", "brief", 2000)))
        world.after(1.1, lambda: [world.write() for _ in range(50)])
        assert world.change().status == "cut"
        world.after(1, lambda: world.append(Lease("brief again", "brief again", 2000)))
        world.every(1 / 20, world.write)
        with pytest.raises(ValueError, match="a writer with no lease"):
            world.change("sarama")

    def test_a_producer_that_does_not_answer_is_named_with_nothing_held(self):
        world = self.busy(1, 20)
        world.append(Lease("deaf", "deaf", 300_000))
        assert "'deaf' to answer" in world.change().reason
        assert world.kinds == []

    def test_a_moving_record_after_all_are_ready_aborts(self):
        world = self.busy(1, 20)
        world.moving = {(1, 10)}
        on_proposal(world, lambda: world.after(0.15, lambda: world.write(1)))
        assert "partition 1 at offset 10" in world.change().reason
        assert world.kinds == ["Propose", "Abort"]


class TestRaces:
    @pytest.mark.parametrize("kind", [Propose, Cut])
    @pytest.mark.parametrize("is_stored", [False, True])
    def test_a_write_with_no_answer_is_resolved_by_reading(self, kind, is_stored):
        world, lost = World(), []
        answer = world.answer

        def lose_the_first(request):
            if lost or not writes(kind)(request):
                return answer(request)
            return lost.append(is_stored and answer(request))

        world.answer = lose_the_first
        assert world.change().status == "cut"
        assert world.kinds == ["Propose", "Cut"]

    def test_a_producers_abort_that_comes_first_counts(self):
        world = World()
        world.before = lambda r: writes(Cut)(r) and world.append(Abort(base=0, change=1, reason="theirs"))
        assert world.change() == cutting.Decision("aborted", "theirs")
        assert world.changes.cut.offset == 0

    def test_the_loser_of_two_proposals_leaves_the_winners_alone(self):
        world = World()
        world.before = lambda r: writes(Propose)(r) and world.append(replace(r.entry, token="other"))
        assert "proposed first" in world.change().reason
        assert world.changes.open.token == "other"

    def test_a_plan_that_another_cut_overtook_is_dropped(self):
        world = World()
        stale = world.cutting("sarama")
        world.change()
        assert "since this one was planned" in world.run(stale.run()).reason
        assert world.kinds == ["Propose", "Cut"]

    def test_an_interruption_at_any_request_leaves_no_change_open(self):
        ended = set()
        for step in range(1, 1000):
            world = World()
            world.producer("a")
            machine = world.cutting()
            world.before = lambda _, world=world, step=step: 1 / (len(world.requests) - step)
            with contextlib.suppress(ZeroDivisionError):
                world.run(machine.run())
                break
            status = world.run(machine.abort("interrupted")).status
            assert world.changes.open is None
            assert (status == "cut") == (world.changes.cut.offset > 0)
            ended.add((status, *world.kinds))
        assert ended == {("aborted",), ("aborted", "Propose", "Abort"), ("cut", "Propose", "Cut")}

    @pytest.mark.parametrize(("ago", "waited"), [(100, 0), (50, 10)])
    def test_a_dead_tools_proposal_is_aborted_after_its_timeout(self, ago, waited):
        world = World()
        world.append(Propose(base=0, rule={}, timeout_ms=60_000, token="dead"), ago)
        world.run(cutting.settle(world.changes, 30))
        assert (world.kinds, world.now) == (["Propose", "Abort"], pytest.approx(1000 + waited, abs=0.3))

    def test_a_live_tools_proposal_is_waited_for_and_then_refused(self):
        world = World()
        world.append(Propose(base=0, rule={}, by="balance", timeout_ms=60_000, token="live"))
        with pytest.raises(ValueError, match="by 'balance', is open"):
            world.run(cutting.settle(world.changes, 5))
        assert world.kinds == ["Propose"]

    def test_the_first_of_two_first_cuts_counts(self):
        world = World()
        assert world.run(cutting.store(replace(world.changes.cut, by="second"))).by == ""
