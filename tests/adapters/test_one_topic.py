"""Every client writes the same keys to one topic on the real broker."""

from collections import Counter

import pytest

from tests.support import java, recorded, writers
from tests.support.clients import partitions_by_key, read_all

ROWS = recorded.rows("rules")[:600]
KEYS = [bytes.fromhex(row["key"]) for row in ROWS]


def write_with_every_python_client(broker, topic, settings):
    for writer in writers.ALL:
        writer(broker.bootstrap, topic, KEYS, settings)
    records = read_all(broker.bootstrap, topic)
    assert len(records) >= len(KEYS) * len(writers.ALL)
    return partitions_by_key(records)


def test_java_and_every_python_client_agree(broker):
    topic = broker.create_topic(12)
    from_java = java.produce(broker.bootstrap, topic, KEYS)
    found = write_with_every_python_client(broker, topic, {"partitioner": "java"})
    assert found == {key: {partition} for key, partition in zip(KEYS, from_java, strict=True)}


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [("region", "regions", "BJ=35%; SH=25%; *=40%"), ("weighted", "weights", "0-3=2; *=1")],
)
def test_the_python_clients_agree(broker, name, setting, value):
    settings = {"partitioner": name, f"partitioner.{setting}": value}
    found = write_with_every_python_client(broker, broker.create_topic(12), settings)
    assert found == {
        key: {int(row[f"12 {name}|{setting}={value}"])} for key, row in zip(KEYS, ROWS, strict=True)
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"partitioner": "round_robin"}, [30] * 4),
        ({"partitioner": "sticky"}, [30] * 4),
        (
            {"partitioner": "weighted", "partitioner.weights": "3,1,0,2"},
            pytest.approx([60, 20, 0, 40], abs=3),
        ),
    ],
)
def test_being_asked_twice_skews_nothing(broker, settings, expected):
    # Each record fills a batch, so kafka-python 3 asks twice for every one.
    counts = Counter(
        writers.kafka_python(broker.bootstrap, broker.create_topic(4), [None] * 120, settings, size=17_000)
    )
    assert [counts[partition] for partition in range(4)] == expected
