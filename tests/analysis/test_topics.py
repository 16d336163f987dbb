"""Counting a topic's keys, beside what a plain consumer reads."""

from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import Producer
from partitioners.analysis import count_topic, topics
from partitioners.analysis.counts import Database
from partitioners.cluster import offsets
from partitioners.cluster.side import SideClient
from tests.support.clients import read_all


def filled(broker, keys, partitioner="java"):
    topic, config = broker.create_topic(3), {"bootstrap.servers": broker.bootstrap}
    with Producer(config | {"partitioner": partitioner}) as producer:
        producer.produce_columns(topic, key=keys)
    return topic, config


def seen(topic, config, watcher=None):
    """Return the records of each key and partition, and the number of rows that held them."""
    with closing(Database()) as database, SideClient(config) as side:
        topics.read_into(database, side, topic, config, None, None, None, lambda _: watcher)
        rows = database.rows("SELECT key, part, sum(n) FROM seen GROUP BY ALL")
        return {(key, part): n for key, part, n in rows}, database.row("SELECT count(*) FROM seen")[0]


@pytest.mark.parametrize("watcher", [None, len], ids=["keys alone", "whole records"])
def test_keys_of_every_shape(broker, watcher):
    keys = [None, b"\xff" * 100_000, *(b"\0" * size for size in range(20))]
    keys += [b"a" * at + b"b" + b"a" * (20 - at) for at in range(21)]
    topic, config = filled(broker, keys * 7, "round_robin")
    expected = Counter((record.key(), record.partition()) for record in read_all(broker.bootstrap, topic))
    assert seen(topic, config, watcher)[0] == expected
    assert {None, b""} <= {key for key, _ in expected}


@pytest.mark.slow
def test_rows_follow_the_keys_and_not_the_records(broker, monkeypatch):
    monkeypatch.setattr(topics, "_FEW_ROWS", 1)
    keys = [b"%d" % number for number in range(300_000)]  # more than a tally holds
    counted, rows = seen(*filled(broker, keys * 12))
    assert {key: n for (key, _), n in counted.items()} == dict.fromkeys(keys, 12)
    assert rows < 9 * len(keys)


def test_ctrl_c_closes_the_reader(broker):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count_topic(*filled(broker, [b"k"] * 200_000), progress=interrupt)


def test_a_leader_that_is_not_ready_is_asked_again(broker, monkeypatch):
    real, failures = offsets.high_watermarks, [KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION)]

    def failing_once(*asked):
        if failures:
            raise KafkaException(failures.pop())
        return real(*asked)

    topic, config = filled(broker, [b"k"])
    monkeypatch.setattr(offsets, "high_watermarks", failing_once)
    assert (sum(seen(topic, config)[0].values()), failures) == (1, [])
