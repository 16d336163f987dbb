"""Each wheel runs these on its own platform, so they need no compiler, fork or Java."""

import sys

from confluent_kafka import KafkaError, cimpl

from partitioners._native import librdkafka
from tests.support.clients import read_all


def test_a_record_goes_through_the_plugin_whole(connect, cluster):
    producer = connect()
    producer.produce(
        "orders", "päid", "1234", timestamp=1_700_000_000_000, headers={"by": "card", "no": None}
    )
    assert producer.flush(30) == 0
    [record] = read_all(cluster.bootstrap_servers, "orders")
    assert (record.partition(), record.key(), record.value()) == (0, b"1234", "päid".encode())
    assert (record.timestamp()[1], record.headers()) == (1_700_000_000_000, [("by", b"card"), ("no", None)])
    assert producer.stats()["topics"]["orders"]["partitions"][0]["acknowledged"] == 1


def test_a_failure_comes_back_through_the_plugin_and_not_the_stock_report(connect):
    reports = []
    settings = {"delivery.report.only.error": True, "linger.ms": 60_000}
    producer = connect(settings | {"on_delivery": lambda error, m: reports.append((error.code(), m.key()))})
    producer.produce("orders", key="1234")
    producer.purge()
    assert (cimpl.Producer.flush(producer, 30), reports) == (0, [])
    assert (producer.flush(30), reports) == (0, [(KafkaError._PURGE_QUEUE, b"1234")])


def test_windows_is_given_no_path_that_it_would_misread(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert librdkafka.as_plugin("C:/Users/Ann/link.pyd") == "C:/Users/Ann/link.pyd"
    assert librdkafka.as_plugin("C:/Users/Zoë/link.pyd") == "link.pyd"
