"""Runs a target on seeded bytes, with no atheris: `python -m tests.fuzz.seeded TARGET RUNS [FIRST]`."""

import random
import resource
import signal
import sys

from tests.fuzz.dice import Dice
from tests.fuzz.targets import TARGETS

#: For one input. The seconds are the processor's, so a busy machine does not matter.
MOST_SECONDS, MOST_BYTES = 5, 512 << 20


def input_for(seed):
    return random.Random(seed).randbytes(512)


def too_slow(*_):
    raise SystemExit(f"an input took over {MOST_SECONDS} s")


def run(target, runs, first=0):
    """The limit on memory stays with the process."""
    if sys.platform == "linux":
        with open("/proc/self/statm") as sizes:
            most = int(sizes.read().split()[0]) * resource.getpagesize() + MOST_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.signal(signal.SIGVTALRM, too_slow)
    for seed in range(first, first + runs):
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        try:
            target(Dice(input_for(seed)))
        except BaseException:
            print(f"To repeat it: python -m tests.fuzz.seeded {target.__name__} 1 {seed}", file=sys.stderr)
            raise
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)


if __name__ == "__main__":
    run(TARGETS[sys.argv[1]], *map(int, sys.argv[2:]))
