"""Parking under seeded kills, zombies, rebalances and moves. PARKING_RUNS sets how many seeds."""

import logging
import os

import pytest

from partitioners.consumer import park_desk, park_ledger, park_marks, park_replays, park_scans, parking
from tests.consumer.parked_world import World

RUNS = int(os.environ.get("PARKING_RUNS", "30"))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "partitioners.consumer")
    monkeypatch.setattr(park_desk, "SUMMARY_EVERY", 10)
    monkeypatch.setattr(park_scans, "_SHORT_GAP", 5)
    monkeypatch.setattr(parking, "TAIL", 3)


def run(seeds, **how):
    for seed in seeds:
        try:
            World(seed, **how).run().check()
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise


@pytest.mark.parametrize("has_store", [False, True])
def test_every_key_is_handled_in_order_and_with_a_store_once(has_store):
    run(range(RUNS), has_store=has_store)


@pytest.mark.parametrize(("catches_up", "handled"), [(True, []), (False, [1])])
def test_a_gate_that_opens_before_the_park_topic_is_read_lets_a_key_overtake(catches_up, handled):
    world = World(1, has_store=False, catches_up=catches_up)
    for number, member in enumerate(world.members):
        world.owners[number].release(number)
        member.assign(number)
    source, heir = world.members
    world.bad[b"a", 0] = float("inf")
    world.topic[0].append((b"a", 0, {}))
    world.topic[1].append((b"a", 1, {0: 1}))
    while world.commits[0].offset < 1:
        for step in (*source.steps, source.commit):
            step()
    for step in (heir.take_survey, heir.fetch, heir.start_job, heir.end_job):
        step()
    assert world.handled[b"a"] == handled


def test_a_run_to_the_end_leaves_a_record_that_was_parked_beyond_it_and_never_marked():
    world = World(1, has_store=True)
    killed = world.owners[0]
    [heir] = [member for member in world.members if member is not killed]
    world.bad[b"a", 0] = float("inf")
    world.topic[0].append((b"a", 0, {}))
    while not killed.ledger.stays:
        for step in (
            killed.fetch,
            killed.start_job,
            killed.end_job,
            killed.do_task,
            killed.write,
            killed.step,
        ):
            step()
    world.bad.clear()
    heir.assign(0)
    for end in (0, float("inf")):
        heir.partitions["t", 0].end = end
        for step in [step for step in heir.steps if end or step != heir.fetch] * 200:
            world.now += 0.005
            step()
        assert not heir.fate.is_busy
    assert world.handled[b"a"] == [0]


@pytest.mark.parametrize(
    ("kind", "name", "naive"),
    [
        (park_ledger.Stay, "covers", lambda *_: False),
        (park_ledger.Tenures, "admits", lambda *_: True),
        (park_ledger.Ledger, "limit", lambda *_: float("inf")),
        (park_replays.Replays, "_is_kept", lambda *_: False),
        (
            park_marks.Marks,
            "is_untidy",
            property(lambda marks: marks.epoch is not None and bool(marks._used)),
        ),
    ],
    ids=[
        "parking twice",
        "counting every entry",
        "ignoring a move",
        "replaying before the mark",
        "forgetting marks early",
    ],
)
def test_each_safeguard_is_needed(monkeypatch, kind, name, naive):
    monkeypatch.setattr(kind, name, naive)
    with pytest.raises(AssertionError, match="b'"):
        run(range(2000), has_store=True)
