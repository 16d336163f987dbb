"""A quick sample of each fuzz target. `make fuzz` searches further, under the sanitizers."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

PLANT = """
from partitioners.moves import fences
from tests.fuzz import seeded
fences.Fence.is_about = lambda self, *_: self.cut is None or {fault}
seeded.MOST_SECONDS = 0.2
seeded.run(seeded.TARGETS["headers"], 300)
"""


def python(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_a_sample_finds_no_fault(target):
    run = python("-m", "tests.fuzz.seeded", target, "300")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        ("1 // self.cut", "ZeroDivisionError"),
        ("bytes(min(self.cut, 2**31))", "MemoryError"),
        ("any(each < 0 for each in range(self.cut))", "an input took over"),
    ],
)
def test_a_planted_fault_is_found(fault, sign):
    assert sign in python("-c", PLANT.format(fault=fault)).stderr
