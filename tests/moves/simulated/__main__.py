"""Runs many seeds on every core, then leaves out each step. Given a scenario and a seed, tells that run."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.moves.simulated.omissions import OMISSIONS
from tests.moves.simulated.runs import SCENARIOS, broken_in, failures, first_to_catch

_SHARE = 250
_MOST_TO_CATCH = 20_000


def tell(scenario, seed):
    for _, broken, world in failures(scenario, [seed]):
        print(world.account(), f"{type(broken).__name__}: {broken}", sep="\n")
        return 1
    print("It keeps every promise.")
    return 0


def search(runs, first):
    shares = [range(at, min(at + _SHARE, first + runs)) for at in range(first, first + runs, _SHARE)]
    scenarios = ["grown" if position % 4 == 3 else "managed" for position in range(len(shares))]
    with ProcessPoolExecutor() as pool:
        broken = [line for lines in pool.map(broken_in, scenarios, shares) for line in lines]
        print(*broken, f"{len(broken)} of {runs:,} runs broke a promise.", sep="\n", flush=True)
        seeds = list(pool.map(partial(first_to_catch, most_seeds=_MOST_TO_CATCH), OMISSIONS))
    for step, seed in zip(OMISSIONS, seeds, strict=True):
        print(f"Without {step}:", "NOT CAUGHT" if seed is None else f"caught by seed {seed}")
    return int(bool(broken) or None in seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.moves.simulated", description=__doc__)
    parser.add_argument("scenario", nargs="?", choices=SCENARIOS)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    sys.exit(tell(given.scenario, given.seed) if given.scenario else search(given.runs, given.first))
