"""How long it takes to begin: imports, the command, and a consumer's first record."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from partitioners import Producer
from partitioners.consumer import OrderedConsumer, SqlStore

STOCK = "the stock consumer"


def config(nodes):
    return nodes.oauth | {"group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"}


def stock(nodes, topics):
    started = time.perf_counter()
    with closing(Consumer(config(nodes))) as consumer:
        consumer.subscribe(topics)
        assert consumer.poll(60).error() is None
        return time.perf_counter() - started


def ordered(nodes, topics, **options):
    def handler(*_):
        times.append(time.perf_counter())
        consumer.stop()

    started, times = time.perf_counter(), []
    consumer = OrderedConsumer(config(nodes), topics, handler, **options)
    consumer.run()
    return times[0] - started


@pytest.mark.slow
def test_first_record(race, shared_nodes, tmp_path):
    topics = [shared_nodes.create_topic(1) for _ in range(10)]
    with Producer({"bootstrap.servers": shared_nodes.bootstrap, "partitioner": "java"}) as producer:
        for topic in topics:
            producer.produce(topic, key="k")
    name, store = "`OrderedConsumer`, first record of ten topics, `oauth_cb`", f"sqlite:///{tmp_path}/db"
    ours = {
        name: lambda: ordered(shared_nodes, topics),
        f"{name} and a store": lambda: ordered(shared_nodes, topics, store=SqlStore(store)),
    }
    race.run({**ours, STOCK: lambda: stock(shared_nodes, topics)}, items=1, rounds=3, self_timed=True)
    for contender in ours:
        # The stock client takes a little over 1 s, so this is about 2 s more.
        race.compare(contender, STOCK, 0.4)


@pytest.mark.slow
def test_imports_and_commands(race, report, tmp_path):
    """Each is a whole process, with its bytecode cached as pip leaves it. The warm-up round writes that."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    config = "{'partitioner': 'murmur2', 'log_level': 0}"
    lines = {
        "`import confluent_kafka`": ["-c", "import confluent_kafka"],
        "`import partitioners`": ["-c", "import partitioners"],
        "import and `create`": ["-c", "import partitioners; partitioners.create('java')"],
        "import and `Producer`": ["-c", f"from partitioners import Producer; Producer({config})"],
        "the same in confluent-kafka": ["-c", f"from confluent_kafka import Producer; Producer({config})"],
        "`which`": ["-m", "partitioners", "which", "order-7", "-n", "12"],
        "`--help`": ["-m", "partitioners", "--help"],
    }
    runs = {
        name: lambda line=line: subprocess.check_output([sys.executable, *line], env=environment)
        for name, line in lines.items()
    }
    race.run(runs, items=1, rounds=15)
    race.compare("`import partitioners`", "`import confluent_kafka`", round(1 / 1.3, 2))
    race.compare("import and `create`", "`import confluent_kafka`")
    race.compare("import and `Producer`", "the same in confluent-kafka")
    which, usage = (race.nanoseconds(name) / 1e6 for name in ("`which`", "`--help`"))
    report(f"`partitioners which` takes {which:.0f} ms (target: 150), and `--help` {usage:.0f} ms.")
