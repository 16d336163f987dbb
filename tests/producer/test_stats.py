import json
import random
from collections import Counter

import pytest

from partitioners import Partitioner
from tests.support.broker import wait_until
from tests.support.clients import deliver, read_all

STRATEGIES = [
    {"partitioner": "java"},
    {"partitioner": "round_robin"},
    {"partitioner": "region", "partitioner.regions": "BJ=0-3; *"},
    {"partitioner": "hot_key", "partitioner.hot.mode": "spread"},
    {"partitioner": lambda key, partitions: 0},
]


def of(producer, topic="orders"):
    return producer.stats()["topics"][topic]


def test_acknowledged_records_and_bytes_are_what_the_topic_holds_with_no_poll(connect, cluster):
    producer = connect()
    for number in range(300):
        key, how = str(number), [{}, {"on_delivery": print}, {"partition": 5}][number % 3]
        producer.produce("orders", bytes(number), key, **how)
    wait_until(lambda: not of(producer)["undelivered"])
    records, sizes = Counter(), Counter()
    for record in read_all(cluster.bootstrap_servers, "orders"):
        records[record.partition()] += 1
        sizes[record.partition()] += len(record.key()) + len(record.value())
    assert of(producer)["partitions"] == {
        n: {
            "queued": records[n],
            "acknowledged": records[n],
            "acknowledged_bytes": sizes[n],
            "failed": 0,
            "failed_bytes": 0,
        }
        for n in range(12)
    }
    assert of(producer)["placement"] == {"version": 1, "partitions": 12, "settings": {"partitioner": "java"}}
    assert json.loads(json.dumps(producer.stats()))["topics"].keys() == {"orders"}


def test_failures_are_counted_and_refusals_are_not(connect, cluster):
    producer = connect({"message.timeout.ms": 300})
    producer.prepare("orders")
    cluster.go_down()
    producer.produce("orders", "value", "1234")
    with pytest.raises(Exception, match="UNKNOWN_PARTITION"):
        producer.produce("orders", "value", "1234", partition=12)
    producer.close()
    failed = {
        n: (p["failed"], p["failed_bytes"]) for n, p in of(producer)["partitions"].items() if p["failed"]
    }
    assert (failed, of(producer)["undelivered"]) == ({0: (1, 9)}, 0)


@pytest.mark.parametrize("settings", STRATEGIES, ids=lambda settings: str(settings["partitioner"])[:12])
def test_the_heaviest_keys_show_under_every_strategy(connect, settings):
    producer, generator = connect(settings), random.Random(1)
    for _ in range(10):
        producer.produce("orders", key="acme")
    assert of(producer)["heaviest_keys"] == {"acme": 1}
    for number in range(90_000):  # in a fixed round, which a fixed sampling gap would misread
        producer.produce(
            "orders",
            key=["acme", None, b"\xff", "acme"][number % 8 % 4] if number % 8 < 4 else generator.randbytes(8),
        )
    heaviest = of(producer)["heaviest_keys"]
    assert heaviest == {"acme": pytest.approx(0.25, abs=0.04), "hex:ff": pytest.approx(0.125, abs=0.03)}


def test_a_key_that_has_cooled_gives_way(connect):
    producer = connect()
    for key, rounds in (("old", 6), ("x" * 500, 16)):
        for _ in range(rounds):
            producer.produce_batch("orders", [{"key": key}] * 50_000)
            producer.purge(blocking=False)
            producer.flush()
    [(key, share), *_] = of(producer)["heaviest_keys"].items()
    assert (key, share > 0.85) == ("x" * 120 + "...", True)


def test_records_that_fell_to_the_star_are_counted(connect):
    producer = connect({"partitioner": "region", "partitioner.regions": "BJ=0-3; SH=4-6; *"})
    deliver(producer, "orders", ["BJ:1", "SH:1", "bj:1", "NY:1", None])
    producer.produce("orders", key="BJ:1", partition=11)
    assert producer.produce_batch("orders", [{}, {"key": "NY:2"}]) == 2
    assert of(producer)["fell_to_star"] == 5


def test_the_settings_of_your_own_partitioner_are_not_shown(connect):
    class Own(Partitioner):
        takes = ("token",)

        def partition(self, key, partitions):
            return 0

    producer = connect({"partitioner": Own, "partitioner.token": "s3cret"})
    producer.produce("orders")
    producer.produce("other", partition=0)
    assert "s3cret" not in json.dumps(producer.stats())
    assert (of(producer)["placement"]["partitions"], of(producer, "other")["placement"]) == (12, None)
