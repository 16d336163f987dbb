"""`partitioners audit` as a whole command, beside kcat printing the same keys."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from partitioners import Producer

UNPACKED = Path(__file__).parents[2] / "build/kcat"


@pytest.fixture(scope="session")
def kcat():
    """The command for the installed kcat, or else for Debian's, which is unpacked under build/."""
    if shutil.which("kcat"):
        return ["kcat"]
    if not (UNPACKED / "usr/bin/kcat").exists():
        UNPACKED.mkdir(parents=True, exist_ok=True)
        steps = subprocess.check_output(["apt-get", "--simulate", "install", "kcat"], text=True)
        subprocess.check_call(["apt-get", "download", *re.findall(r"(?m)^Inst (\S+)", steps)], cwd=UNPACKED)
        for package in sorted(UNPACKED.glob("*.deb"), key=lambda path: path.name.startswith("kcat")):
            subprocess.check_call(["dpkg", "-x", package, UNPACKED])
    libraries = os.pathsep.join(map(str, UNPACKED.glob("usr/lib/*-linux-*")))
    return ["env", f"LD_LIBRARY_PATH={libraries}", UNPACKED / "usr/bin/kcat"]


def fill(bootstrap, topic, records, value_bytes, distinct):
    random = np.random.default_rng(1)
    numbers = random.permutation(records) % distinct + 10**12
    with Producer({"bootstrap.servers": bootstrap, "partitioner": "java", "linger.ms": 50}) as producer:
        for some in np.array_split(numbers, max(records * value_bytes >> 26, 1)):
            keys = pc.binary_join_element_wise("order", pa.array(some).cast(pa.string()), "-")
            producer.produce_columns(topic, key=keys, value=[random.bytes(value_bytes)] * len(some))


@pytest.mark.parametrize("keys", ["few", "many"])
@pytest.mark.parametrize(("records", "value_bytes"), [(5_000_000, 100), (200_000, 10_000)])
def test_audit(race, broker, kcat, records, value_bytes, keys):
    topic, distinct = broker.create_topic(12), 1000 if keys == "few" else records
    fill(broker.bootstrap, topic, records, value_bytes, distinct)
    audit = [sys.executable, "-m", "partitioners", "audit", topic, "-b", broker.bootstrap]
    printing = [*kcat, "-C", "-b", broker.bootstrap, "-t", topic, "-e", "-q", "-f", r"%k\n"]
    # As it comes, kcat stops fetching for a second whenever its queue is full, and waits at the end.
    tuned = [*printing, "-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=2097151"]
    tuned += ["-X", "fetch.wait.max.ms=50"]
    name = f"`audit`, {records:,} values of {value_bytes:,} bytes, {distinct:,} keys"
    lines = {name: audit, "kcat": printing, "kcat, with no limit on its queue": tuned}
    assert subprocess.check_output(printing).count(b"\n") == records
    assert f"{records:,} records" in subprocess.check_output(audit, text=True)
    runs = {
        each: lambda line=line: subprocess.check_call(line, stdout=subprocess.DEVNULL)
        for each, line in lines.items()
    }
    race.run(runs, items=records, rounds=3)
    race.compare(name, "kcat", 0.6)
    race.compare(name, "kcat, with no limit on its queue")
    broker.delete_topic(topic)
