"""Runs the whole matrix again and again, each time with a new seed, until the time is up or a test fails."""

import argparse
import itertools
import random
import subprocess
import sys
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="that of the first round")
    options, for_pytest = parser.parse_known_args()
    if not 0 < options.minutes < float("inf"):
        parser.error("--minutes must be a positive number")
    until = time.time() + 60 * options.minutes
    line = [
        sys.executable,
        "-m",
        "pytest",
        "-vx",
        Path(__file__).parent,
        "--whole-matrix",
        f"--until={until}",
    ]
    for seed in itertools.count(options.seed):
        print(f"Seed {seed}, with {(until - time.time()) / 60:.1f} minutes left", flush=True)
        if subprocess.run([*line, f"--seed={seed}", *for_pytest]).returncode:
            sys.exit(f"Failed with seed {seed}. `make matrix SEED={seed}` starts with the same choices.")
        if time.time() > until:
            print(f"Nothing failed with seeds {options.seed} to {seed}.")
            return


if __name__ == "__main__":
    main()
