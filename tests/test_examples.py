import json
import os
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
