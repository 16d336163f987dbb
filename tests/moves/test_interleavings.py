"""The real state machines in a simulated cluster. `make slow` runs 100,000 seeds."""

import math

import pytest

from tests.moves.simulated import promises
from tests.moves.simulated.omissions import OMISSIONS, RARE
from tests.moves.simulated.promises import Sent
from tests.moves.simulated.runs import SCENARIOS, broken_in, first_to_catch


@pytest.mark.parametrize(("scenario", "seeds"), [("managed", 200), ("grown", 100)])
def test_no_interleaving_reorders_loses_or_stalls(scenario, seeds):
    assert broken_in(scenario, range(seeds)) == []


@pytest.mark.parametrize("step", [step for step in OMISSIONS if step not in RARE])
def test_leaving_out_a_step_is_caught(step):
    assert first_to_catch(step, 3000) is not None


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_seed_fixes_its_run(scenario):
    worlds = [SCENARIOS[scenario](7) for _ in range(2)]
    for world in worlds:
        world.run()
    assert worlds[0].account() == worlds[1].account()


@pytest.mark.parametrize(
    ("producer", "acknowledged_at", "is_late", "is_promised"),
    [
        ("a", math.inf, False, True),
        ("a", math.inf, True, True),
        ("b", 1.5, False, True),
        ("b", 2.5, False, False),
        ("b", 1.5, True, False),
    ],
)
def test_the_order_that_is_checked(producer, acknowledged_at, is_late, is_promised):
    first, second = Sent(0, producer, 0, 1, acknowledged_at, is_late=is_late), Sent(0, "a", 1, 2)

    def is_refused(handled):
        try:
            promises.check_order("the group", handled, across_producers=True, late_ones=True)
        except promises.Reordered:
            return True
        return False

    assert not is_refused([first, second, first, second])
    assert is_refused([second, first]) == is_refused([first, second, first]) == is_promised
