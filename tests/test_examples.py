import os
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyarrow
import pytest
from pyarrow import parquet

from tests.support.clients import read_all
from tests.support.recorded import java_placement

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def environment(cluster):
    return os.environ | {
        "PRODUCER_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
        "PRODUCER_PARTITIONER": "region",
        "PRODUCER_PARTITIONER_REGIONS": "BJ=3; SH=7; *",
    }


def test_prefork(environment, cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = [
            "--config",
            "python:prefork",
            "--workers",
            "2",
            "--preload",
            "--bind",
            f"fd://{listener.fileno()}",
        ]
        line = [sys.executable, "-m", "gunicorn", *options, "prefork:app"]
        with subprocess.Popen(line, cwd=EXAMPLES, env=environment, pass_fds=[listener.fileno()]) as server:
            try:
                address, post = (
                    f"http://127.0.0.1:{listener.getsockname()[1]}",
                    build_opener(ProxyHandler({})).open,
                )
                answers = [post(f"{address}/{key}", b"paid", 60).read() for key in ["BJ:1", "SH:1"] * 4]
            finally:
                server.terminate()
    assert (answers, server.returncode) == ([b"3", b"7"] * 4, 0)
    assert len(read_all(cluster.bootstrap_servers, "orders")) == 8


def test_asyncio_service(environment):
    line = [sys.executable, EXAMPLES / "asyncio_service.py", "BJ:1", "SH:1"]
    assert subprocess.check_output(line, env=environment, text=True).split() == ["3", "7"]


def test_dask_backfill(tmp_path):
    expected = {key.decode(): partition for key, partition in java_placement(12).items() if key.isascii()}
    (tmp_path / "in").mkdir()
    for part in range(2):
        parquet.write_table(pyarrow.table({"key": list(expected)[part::2]}), tmp_path / f"in/{part}.parquet")
    subprocess.run(
        [sys.executable, EXAMPLES / "dask_backfill.py", tmp_path / "in", tmp_path / "out"], check=True
    )
    assert {
        row["key"]: row["partition"] for row in parquet.read_table(tmp_path / "out").to_pylist()
    } == expected
