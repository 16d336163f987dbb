"""What `weighted` costs to set up on many topics. Each run is a new process, which has no tables yet."""

import subprocess
import sys

import pytest

SECONDS, MEBIBYTES = 2, 30
SCRIPT = """
import re, sys, time
from pathlib import Path
from partitioners import create

def mebibytes(name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

create({"partitioner": "java"})
counts, before, started = list(map(int, sys.argv[1:])), mebibytes("VmRSS"), time.process_time()
topics = []
for count in counts * (200 // len(counts)):
    topics.append(create({"partitioner": "weighted", "partitioner.weights": "0-3=2; *=1"}))
    topics[-1].partition(b"key", count)
print(time.process_time() - started, mebibytes("VmHWM") - before)
"""


@pytest.mark.parametrize("counts", [range(6, 66, 6), range(1000, 1010)], ids=["small", "large"])
def test_200_topics_of_10_counts(report, counts):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *map(str, counts)], text=True)
    seconds, mebibytes = map(float, output.split())
    report(
        f"`weighted` on 200 topics of {counts[0]:,} to {counts[-1]:,} partitions: {seconds:.2f} s and "
        f"{mebibytes:.0f} MiB at the peak; the targets are {SECONDS} s and {MEBIBYTES} MiB"
    )
    assert seconds < 2 * SECONDS
    assert mebibytes < 2 * MEBIBYTES
