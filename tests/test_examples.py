import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyarrow
import pytest
from pyarrow import parquet

from partitioners import Producer
from tests.support.broker import wait_until
from tests.support.child import Child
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
            "--graceful-timeout",
            "3",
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


def backfill(cluster, directory, *options):
    line = [sys.executable, EXAMPLES / "parquet_backfill.py", cluster.bootstrap_servers, "orders", directory]
    return subprocess.run([*line, "--batch-rows=40", *options], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("options", [[], ["--dask"]], ids=["one process", "Dask"])
def test_parquet_backfill(cluster, tmp_path, options):
    keys = list(java_placement(12))[:200]
    for part in range(2):
        own = keys[part::2] * 2
        table = pyarrow.table({"key": own, "value": ["first"] * 100 + [None] * 100})
        parquet.write_table(table, tmp_path / f"{part}.parquet")
    done = backfill(cluster, tmp_path, *options)
    assert done.returncode == 0, done.stderr
    assert {"0.parquet: 40 of 200 rows", "1.parquet: 200 of 200 rows", "sent 400 rows"} <= set(
        done.stdout.splitlines()
    )
    found = {}
    for record in read_all(cluster.bootstrap_servers, "orders"):
        found.setdefault(record.key(), []).append((record.partition(), record.value()))
    assert found == {key: [(java_placement(12)[key], value) for value in (b"first", None)] for key in keys}


@pytest.mark.parametrize("options", [[], ["--dask"]], ids=["one process", "Dask"])
def test_parquet_backfill_says_where_it_stopped(cluster, tmp_path, options):
    values = [b"small"] * 45 + [bytes(2_000_000)]
    parquet.write_table(pyarrow.table({"key": ["k"] * 46, "value": values}), tmp_path / "big.parquet")
    done = backfill(cluster, tmp_path, *options)
    assert (done.returncode, len(read_all(cluster.bootstrap_servers, "orders"))) == (1, 45)
    assert "big.parquet: every row before 45 is in Kafka" in done.stderr


def test_retry_dead_letters(broker):
    topic = broker.create_topic(2)
    dead = broker.create_topic(1, f"{topic}.dead")
    line, down = (
        [sys.executable, EXAMPLES / "retry_dead_letters.py", broker.bootstrap, topic],
        os.environ | {"WAREHOUSE": "down"},
    )
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as producer:
        producer.produce(topic, key="order-7")
    with Child([*line, "serve"], env=down) as service:
        wait_until(lambda: service.check_alive() or read_all(broker.bootstrap, dead))
        service.stop()
    runs = [subprocess.check_output([*line, "retry"], env=env, text=True) for env in (down, None, None)]
    assert runs == ["", "shipped b'order-7'\n", ""]
    assert [dict(r.headers())["partitioners.origin.topic"] for r in read_all(broker.bootstrap, dead)] == [
        topic.encode()
    ] * 2


def test_orders_to_payments_is_exactly_once_across_kills(broker):
    orders, *outputs = (broker.create_topic(3) for _ in range(3))
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as producer:
        for number in range(90):
            producer.produce(
                orders, json.dumps({"id": number, "price": 5, "item": f"item-{number % 7}"}), str(number)
            )

    def written(topic):
        return sorted(json.loads(record.value())["order"] for record in read_all(broker.bootstrap, topic))

    line = [sys.executable, EXAMPLES / "orders_to_payments.py", broker.bootstrap, orders, *outputs, orders]
    for goal in (20, 50, 90):
        with Child(line) as service:
            wait_until(lambda goal=goal: service.check_alive() or len(written(outputs[1])) >= goal, 60)
    assert [written(topic) for topic in outputs] == [list(range(90))] * 2


@pytest.mark.slow
def test_live_change(jdk):
    """As `make move` runs it."""
    line = [sys.executable, "-m", "tests.support.with_broker", EXAMPLES / "live_change.py"]
    printed = subprocess.check_output(line, cwd=EXAMPLES.parent, text=True, timeout=240)
    checks = re.findall(r"(\w+): +(\d+) of 90 keys reordered, 0 of [1-9][\d,]+ records lost", printed)
    assert [(way, int(reordered) > 0) for way, reordered in checks] == [("naively", True), ("managed", False)]
