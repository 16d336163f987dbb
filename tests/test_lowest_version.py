"""Runs our other tests again, on the lowest confluent-kafka that pyproject.toml allows."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.environments import python_with

ROOT = Path(__file__).parents[1]
CORE = ["tests/producer/test_install.py", "tests/producer/test_batch.py", "tests/test_backports.py"]
WIDE = ["tests/producer", "tests/adapters", "tests/cluster", "tests/consumer", "tests/admin", "tests/cli"]


def lowest_declared():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [version] = re.findall(r"confluent-kafka>=([\d.]+)", " ".join(required))
    return version


@pytest.mark.parametrize(
    "paths",
    [pytest.param([path], marks=[pytest.mark.slow, pytest.mark.timeout(1800)], id=path) for path in WIDE]
    + [pytest.param(CORE, id="core")],
)
def test_on_the_lowest_confluent_kafka(paths):
    version = lowest_declared()
    ask = "import confluent_kafka as k; print(k.__path__[0])"
    extras = "" if paths == CORE else "[avro,json,protobuf]"
    python = python_with(f"confluent-kafka{extras}=={version}")
    package = subprocess.check_output([python, "-c", ask], text=True)
    # Ahead of the tests' own packages, for their child processes too.
    search = [str(Path(package.strip()).parent), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search))}
    line = [sys.executable, "-m", "pytest", "-v", "-m", "not slow", "-p", "tests.support.lowest", *paths]
    done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    assert f"confluent-kafka {version}" in done.stdout
