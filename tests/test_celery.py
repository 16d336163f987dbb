"""Real Celery workers. Records linger for a minute, so only a flush or a process's end delivers them."""

import contextlib
import json
import os
import signal
import subprocess

import pytest
from confluent_kafka import KafkaError

from tests.support.child import ROOT, Child
from tests.support.clients import PRODUCE_API, read_all
from tests.support.environments import python_with

slow = pytest.mark.slow
APP = "tests.support.celery_worker"
KEYS = [f"BJ:{number:02}" for number in range(20)]


@pytest.fixture
def python():
    return python_with("celery>=5.5")


@pytest.fixture
def worker(python, cluster, tmp_path):
    """Starts a worker, and gives it with a function that runs tasks and returns their results."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")]),
        "PRODUCER_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
        "PRODUCER_PARTITIONER": "region",
        "PRODUCER_PARTITIONER_REGIONS": "BJ=3; SH=7; *",
        "PRODUCER_LINGER_MS": "60000",
    }

    def run(*calls):
        line = [python, "-m", APP, json.dumps(calls)]
        return json.loads(subprocess.check_output(line, cwd=tmp_path, env=environment, timeout=120))

    @contextlib.contextmanager
    def start(*options, **variables):
        line = [python, "-m", "celery", "--app", APP, "worker", "--concurrency=2", *options]
        with Child(line, cwd=tmp_path, env=environment | variables) as child:
            yield child, run

    return start


def stored(cluster):
    records = read_all(cluster.bootstrap_servers, "orders")
    return sorted((record.key().decode(), record.partition()) for record in records)


@pytest.mark.parametrize(
    ("options", "how"),
    [
        pytest.param(["--max-tasks-per-child=7"], signal.SIGTERM, id="recycled"),
        pytest.param([], signal.SIGTERM, id="warm", marks=slow),
        pytest.param([], signal.SIGQUIT, id="cold", marks=slow),
        pytest.param(["--pool=threads"], signal.SIGTERM, id="threads", marks=slow),
    ],
)
def test_what_tasks_queued_is_delivered_when_their_process_ends(worker, cluster, options, how):
    with worker(*options) as (child, run):
        assert run(*(("record_view", key) for key in KEYS)) == ["None"] * 20
        assert len(stored(cluster)) < 20
        child.stop(how)
    assert stored(cluster) == [(key, 3) for key in KEYS]


@slow
def test_the_stock_producer_loses_it(worker, cluster):
    with worker() as (child, run):
        assert run(*(("record_view_naively", key) for key in KEYS)) == ["None"] * 20
        child.stop()
    assert stored(cluster) == []


@slow
@pytest.mark.parametrize("tasks", [1, 0], ids=["the tasks' producer", "the process's first producer"])
def test_a_shutdown_receiver_may_still_produce(worker, cluster, tasks):
    with worker("--concurrency=1", GOODBYE="yes") as (child, run):
        run(("record_view" if tasks else "record_view_naively", "BJ:1"))
        child.stop()
    assert stored(cluster) == [("BJ:1", 3)] * tasks + [("SH:worker", 7)]


@slow
def test_a_pool_that_we_cannot_hook_is_reported(python):
    script = """
import billiard.pool, partitioners.producer
start = billiard.process.BaseProcess._bootstrap
def start_otherwise(process):
    process.run, process._target = process._target, None
    return start(process)
billiard.process.BaseProcess._bootstrap = start_otherwise
pool = billiard.pool.Pool(1)
assert pool.apply(abs, [-1]) == 1
pool.terminate()
"""
    done = subprocess.run([python, "-c", script], capture_output=True, text=True, timeout=60, check=True)
    assert "worker_process_shutdown" in done.stderr


@slow
def test_success_means_delivered(worker, cluster):
    with worker() as (child, run):
        cluster.fail_requests(PRODUCE_API, KafkaError.MSG_SIZE_TOO_LARGE)
        assert "MSG_SIZE_TOO_LARGE" in run(("record_payment", "BJ:0", "paid"))[0]
        assert run(("record_payment", "BJ:1", "paid"), ("record_payment", "SH:1", "paid")) == ["3", "7"]
        assert stored(cluster) == [("BJ:1", 3), ("SH:1", 7)]
        child.stop()
