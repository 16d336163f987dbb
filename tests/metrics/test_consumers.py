import gc
import threading
import weakref

import pytest

from partitioners import metrics
from partitioners.consumer import OrderedConsumer, Reject, RetryAfter
from partitioners.metrics import figures
from tests.support.broker import wait_until
from tests.support.scraping import promtool

HANDLED = "consumer_handled_records_total"


def states(page):
    return {state for state, count in page.by("state", "consumer_status").items() if count}


def test_counts_add_up_over_runs_and_outlive_the_consumer(new_topic, broker, registry, scrape, caplog):
    def handler(message):
        if message.key() == b"bad":
            raise Reject("no")

    caplog.set_level("CRITICAL", "partitioners.consumer")  # a captured traceback would hold the consumer
    topic = new_topic(2)
    config = {"bootstrap.servers": broker.bootstrap, "group.id": topic.name}
    consumer = OrderedConsumer(config, [topic.name], handler, dead_letter=broker.create_topic(1))
    metrics.prometheus(consumer, registry=registry)
    assert states(scrape()) == {"new"}
    for keys in (["a", "b", "bad"], ["c"]):
        topic.send(keys)
        consumer.run(until_end=True)
    assert consumer.stats()["handled"] == 1
    page = scrape()
    assert (page.by("group", HANDLED), states(page)) == ({topic.name: 3}, {"stopped"})
    topic.send(["d"])
    consumer.run(until_end=True)
    ref = weakref.ref(consumer)
    del consumer
    gc.collect()
    page = scrape()
    assert (ref(), page.total(HANDLED), page.total("consumer_dead_records_total")) == (None, 4, 1)
    assert states(page) == set()


def test_a_run_that_raises_shows_without_its_error(new_topic, registry, scrape):
    def handler(message):
        raise RuntimeError("hunter2")

    topic = new_topic(1)
    topic.send(["a"])
    metrics.prometheus(consumer := topic.consumer(handler, retries=0), keys=10, registry=registry)
    with pytest.raises(RuntimeError):
        consumer.run()
    page = scrape()
    assert (states(page), page.total("consumer_failed_runs_total")) == ({"failed"}, 1)
    assert "hunter2" not in page.text


def test_lag_and_stuck_and_parked_keys(new_topic, broker, registry, scrape, monkeypatch):
    def handler(message):
        if message.key() == b"slow":
            return may_return.wait(60)
        raise RetryAfter(0.2) if message.key() == b"ann@example.com" else RuntimeError("hunter2")

    monkeypatch.setattr(figures, "STUCK_AFTER", 0)
    topic, may_return = new_topic(1), threading.Event()
    topic.send(["ann@example.com", "ann@example.com", "bob@example.com", "slow"])
    consumer = topic.start(handler, retries=0, park=broker.create_topic(1, config={"retention.ms": "-1"}))
    metrics.prometheus(consumer, registry=registry)
    try:
        wait_until(
            lambda: scrape().total("consumer_parked_keys") == scrape().total("consumer_stuck_keys") == 1
        )
        wait_until(lambda: scrape().total("consumer_lag_records", topic=topic.name, partition="0") == 3)
        unasked = scrape()
        metrics.prometheus(consumer, keys=1, registry=registry)
        asked = scrape()
    finally:
        may_return.set()
    assert "example.com" not in unasked.text
    assert unasked.total("consumer_oldest_stuck_age_seconds") > 0
    assert (states(asked), asked.total("consumer_parked_records_total")) == ({"running"}, 1)
    assert list(asked.by("key", "consumer_stuck_key_age_seconds")) == ["ann@example.com"]
    assert list(asked.by("key", "consumer_parked_key_age_seconds")) == ["bob@example.com"]
    assert "hunter2" not in asked.text
    promtool("check", "metrics", page=asked.text)
