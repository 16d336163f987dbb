"""A log handler that sends through the producer that logs, and threads that fail."""

import logging
from contextlib import contextmanager

from partitioners import Producer
from partitioners.cluster import topics
from tests.support.broker import wait_until
from tests.support.clients import deliver, read_all

STABLE = {"partitioner": "stable", "partitioner.base": 2, "topic.metadata.refresh.interval.ms": 100}


@contextmanager
def logging_through(send, caplog):
    caplog.set_level(logging.INFO, "partitioners")
    handler = logging.Handler()
    handler.emit = lambda record: send(record.getMessage())
    logging.getLogger("partitioners").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("partitioners").removeHandler(handler)


def test_a_handler_can_send_to_a_new_topic_during_a_growth(broker, caplog):
    topic, logs, keys = broker.create_topic(2), broker.create_topic(2), list(map(str, range(50)))
    producer = Producer({"bootstrap.servers": broker.bootstrap, **STABLE})
    with logging_through(lambda line: producer.produce(logs, line), caplog), producer:
        for count in (3, 4):  # the second shows that the refresh thread lives
            deliver(producer, topic, keys)
            broker.grow_topic(topic, count)
            wait_until(lambda count=count: max(deliver(producer, topic, keys)) == count - 1)
    lines = [record.value().decode() for record in read_all(broker.bootstrap, logs)]
    assert (sum("went from" in line for line in lines), any("waited" in line for line in lines)) == (2, True)


def test_a_handler_that_raises_is_shown_and_stops_nothing(broker, caplog, capfd):
    topic = broker.create_topic(2)
    with (
        logging_through(lambda _: 1 / 0, caplog),
        Producer({"bootstrap.servers": broker.bootstrap, **STABLE}) as ours,
    ):
        ours.prepare(topic)
        for count in (3, 4):
            broker.grow_topic(topic, count)
            wait_until(lambda count=count: len(ours.partition_counts(topic)) == count)
    assert capfd.readouterr().err.count("ZeroDivisionError: division by zero") >= 2


def test_a_background_failure_is_logged_and_the_thread_goes_on(connect, monkeypatch, caplog):
    real, faults = topics.partitions, [MemoryError("once")]

    def failing_once(*asked):
        if faults:
            raise faults.pop()
        return real(*asked)

    monkeypatch.setattr(topics, "partitions", failing_once)
    producer = connect()
    assert deliver(producer, "orders", ["1234"]) == [0]
    producer.close()
    assert "partitioners-refresh failed" in caplog.text
    assert "MemoryError: once" in caplog.text
