"""Runs a scenario from a seed."""

import contextlib
from functools import cache, lru_cache
from unittest import mock

from partitioners.moves import changes, cutting, marks, reach
from partitioners.strategies import Placement
from tests.moves.simulated.grown import Grown
from tests.moves.simulated.managed import Managed
from tests.moves.simulated.omissions import OMISSIONS
from tests.moves.simulated.promises import Broken

SCENARIOS = {"managed": Managed, "grown": Grown}
# These are pure, and would take most of a run's time.
_REMEMBERED = [
    (Placement, "from_json", cache(Placement.from_json)),
    (reach, "of_change", lru_cache(4096)(reach.of_change)),
    (changes, "decode", lru_cache(64)(changes.decode)),
    (cutting, "rule_of", cache(changes.rule_of)),
]


def failures(scenario, seeds):
    """Yield each seed whose run breaks a promise, with the promise and the run's world."""
    with contextlib.ExitStack() as patches:
        for patch in [*_REMEMBERED, (changes, "MOST_NAMED", None), (marks, "MOST_NAMED", None)]:
            patches.enter_context(mock.patch.object(*patch))
        for seed in seeds:
            world = SCENARIOS[scenario](seed)
            changes.MOST_NAMED = marks.MOST_NAMED = world.most_named
            try:
                world.run()
            except Broken as broken:
                yield seed, broken, world
            except Exception as error:
                error.add_note(f"in the run {scenario} {seed}")
                raise


def first_to_catch(step, most_seeds):
    """Return the first seed whose run breaks the promise that rests on a step, when that is left out."""
    omission = OMISSIONS[step]
    with omission.applied(), contextlib.closing(failures(omission.scenario, range(most_seeds))) as found:
        return next((seed for seed, broken, _ in found if isinstance(broken, omission.breaks)), None)


def broken_in(scenario, seeds):
    """Return a line for each run that breaks a promise, with the command that tells its story."""
    return [
        f"python -m tests.moves.simulated {scenario} {seed}  # {type(broken).__name__}: {broken}"
        for seed, broken, _ in failures(scenario, seeds)
    ]
