"""`produce_columns` on the real broker, delivery included, beside the stock client and Java's producer."""

import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import confluent_kafka

import partitioners
from benchmarks.tables import STOCK_SETTINGS, STOCK_WAYS, orders
from tests.support import java as jvm

OURS, JAVA = "`produce_columns`, real broker", "Java's producer, from arrays"


@contextmanager
def java_sender(directory, bootstrap, topic, table):
    """One JVM serves every round, with its full compiler, so that it is warm."""
    (directory / "keys").write_bytes(b"\n".join(table["key"].to_pylist()))
    source = Path(__file__).with_name("SendTable.java")
    subprocess.run(["javac", "-proc:none", "-cp", jvm.classpath(), "-d", directory, source], check=True)
    line = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    line += ["-cp", f"{directory}:{jvm.classpath()}", "SendTable", bootstrap, topic, directory / "keys"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"

        yield send


def test_on_the_real_broker(race, broker, tmp_path):
    table, topic = orders(300_000), broker.create_topic(12)
    with (
        partitioners.Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as ours,
        confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap} | STOCK_SETTINGS) as stock,
        java_sender(tmp_path, broker.bootstrap, topic, table) as send_in_java,
    ):
        contenders = {name: partial(way, stock, topic, table) for name, way in STOCK_WAYS.items()}
        contenders[OURS] = partial(ours.produce_columns, topic, key=table["key"], value=table["value"])
        contenders[JAVA] = send_in_java
        for _ in range(3):
            send_in_java()
        race.run(contenders, items=len(table), rounds=9)
    broker.delete_topic(topic)
    race.compare(OURS, min(STOCK_WAYS, key=race.nanoseconds))
    race.compare(OURS, JAVA)
