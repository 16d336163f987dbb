"""A producer restarts across a growth, so no header and no tool tells of it. Stock producers write here."""

import itertools
import logging
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer, murmur2

from partitioners.cluster import samples, topics
from partitioners.consumer import growths
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.support.broker import wait_until

KEYS = [f"key-{number}" for number in range(60)]


class Traffic:
    """Each `send` is a new producer's, a second later than the last by its timestamps."""

    def __init__(self, topic):
        self.topic, self.sent, self.handled = topic, {}, []
        self.at_ms = int(time.time() - 100) * 1000
        self.released = threading.Event()

    def send(self, rounds, partitioner="murmur2_random", keys=KEYS, partition=lambda key: -1):
        producer = Producer({**self.topic.servers, "partitioner": partitioner})
        self.at_ms += 1000
        for key in keys * rounds:
            numbers = self.sent.setdefault(key, [])
            numbers.append(len(numbers))
            producer.produce(self.topic.name, str(numbers[-1]), key, partition(key), timestamp=self.at_ms)
        assert producer.flush(30) == 0

    def handler(self, slow):
        """Records of the `slow` partitions take until `released`."""

        def handle(message):
            assert message.partition() not in slow or self.released.wait(60)
            self.handled.append((message.key().decode(), int(message.value())))

        return handle

    def finish(self):
        self.released.set()
        wait_until(lambda: len(self.handled) >= sum(map(len, self.sent.values())))
        check(self.sent, self.handled, EXACTLY_ONCE)


def waiting(consumer, cause):
    return {int(name[-2]) for name, its in consumer.stats()["waiting_causes"].items() if its == cause}


def warnings(caplog):
    return [
        r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING and "grew" in r.getMessage()
    ]


def grown(new_topic, broker, before, after, **how):
    traffic = Traffic(new_topic(before))
    traffic.send(3, **how)
    broker.grow_topic(traffic.topic.name, after)
    traffic.send(2, **how)
    return traffic


@pytest.mark.parametrize("after", [4, 3])
def test_without_the_inference_keys_are_reordered(new_topic, broker, monkeypatch, after):
    monkeypatch.setattr(growths.Growths, "infer", lambda *_: growths.Inferred())
    traffic = grown(new_topic, broker, 2, after)
    traffic.topic.start(traffic.handler({0}), workers=200)
    wait_until(lambda: any((key, 0) not in traffic.handled for key, _ in traffic.handled.copy()))
    traffic.released.set()


def test_a_later_group_holds_the_new_partitions_back(new_topic, broker, caplog):
    caplog.set_level(logging.INFO)
    traffic = grown(new_topic, broker, 2, 4, partitioner="consistent_random")
    consumer = traffic.topic.start(traffic.handler({0, 1}), workers=200)
    wait_until(lambda: waiting(consumer, "new") == {2, 3})
    traffic.finish()
    assert "grew from 2 partitions" in caplog.text
    assert warnings(caplog) == []


@pytest.mark.parametrize("records", [0, 300])
def test_a_sample_that_is_cut_short_rules_no_growth_out(new_topic, broker, monkeypatch, caplog, records):
    def cut_short(*asked):
        with closing(read(*asked)) as messages:
            yield from sorted(messages, key=lambda message: message.timestamp())[:records]
        raise topics.unavailable("the rest never came")

    traffic, read = grown(new_topic, broker, 2, 4), samples.read
    monkeypatch.setattr(growths, "samples", SimpleNamespace(read=cut_short))
    consumer = traffic.topic.start(traffic.handler({0, 1}), workers=200)
    if records:
        wait_until(lambda: waiting(consumer, "new") == {2, 3})
        traffic.finish()
    wait_until(lambda: "a growth that no header shows may be missed" in caplog.text)
    traffic.released.set()


@pytest.mark.parametrize("failing", [{1}, set(range(2, 20))], ids=["the first, once", "all but the first"])
def test_a_sample_that_fails_costs_no_other_growth(new_topic, broker, monkeypatch, failing):
    def sometimes(*asked):
        if next(tries) in failing:
            raise topics.unavailable("nothing came")
        yield from read(*asked)

    traffic, read, tries = grown(new_topic, broker, 2, 4), samples.read, itertools.count(1)
    broker.grow_topic(traffic.topic.name, 8)
    traffic.send(2)
    monkeypatch.setattr(growths, "samples", SimpleNamespace(read=sometimes))
    consumer = traffic.topic.start(traffic.handler({0, 1}), workers=200)
    wait_until(lambda: waiting(consumer, "new") == set(range(2, 8)))
    traffic.finish()
    assert next(tries) > 2


def test_under_an_unknown_rule_the_keys_themselves_show_it(new_topic, broker):
    traffic = Traffic(new_topic(2))
    traffic.send(3, partition=lambda key: KEYS.index(key) % 2)
    broker.grow_topic(traffic.topic.name, 4)
    traffic.send(2, partition=lambda key: KEYS.index(key) % 4)
    consumer = traffic.topic.start(traffic.handler({0, 1}), workers=200)
    wait_until(lambda: waiting(consumer, "new") == {2, 3})
    traffic.finish()


def test_the_hash_shows_it_before_the_new_partitions_have_a_record(new_topic, broker):
    traffic = Traffic(new_topic(2))
    traffic.send(3)
    broker.grow_topic(traffic.topic.name, 4)
    consumer = traffic.topic.start(traffic.handler({0, 1}), workers=200)
    wait_until(lambda: consumer.stats()["buffered"])
    traffic.send(2)
    wait_until(lambda: waiting(consumer, "new") == {2, 3})
    traffic.finish()


def test_keys_that_moved_between_old_partitions_wait_at_that_time_with_a_warning(new_topic, broker, caplog):
    traffic = grown(new_topic, broker, 4, 6)
    broker.grow_topic(traffic.topic.name, 9)
    traffic.send(2)
    consumer = traffic.topic.start(traffic.handler({0}), workers=200)
    wait_until(lambda: waiting(consumer, "time") >= {1, 2, 3})
    traffic.finish()
    assert ["keys moved between the old ones too" in line for line in warnings(caplog)] == [True, True]


def test_a_running_group_with_a_backlog_finds_that_time_too(new_topic, broker, caplog):
    traffic = Traffic(new_topic(2))
    traffic.send(3)
    often = {"topic.metadata.refresh.interval.ms": 100}
    options = {"workers": 200, "max_buffered_records": 60, "drain_timeout": 0}
    cooperative = {"partition.assignment.strategy": "cooperative-sticky"}
    consumer = traffic.topic.start(traffic.handler({0, 1}), often | cooperative, **options)
    wait_until(lambda: consumer.stats()["buffered"])
    broker.grow_topic(traffic.topic.name, 3)
    traffic.send(2)
    wait_until(lambda: warnings(caplog))
    traffic.finish()


@pytest.mark.parametrize("filled", ["one after another", "with keys of their own", "by skewed keys"])
def test_a_topic_that_never_grew_never_waits(new_topic, filled, monkeypatch):
    traffic, sampled, read = Traffic(new_topic(3)), [], samples.read
    monkeypatch.setattr(samples, "read", lambda *args, **more: sampled.append(1) or read(*args, **more))
    if filled == "by skewed keys":
        traffic.send(3, keys=[key for key in KEYS if murmur2(key.encode(), 3) < 2])
        traffic.send(1)
    else:
        for number in range(3):
            keys = KEYS if filled == "one after another" else KEYS[number::3]
            traffic.send(3, keys=keys, partition=lambda _, number=number: number)
    seen = []

    def handler(message):
        seen.append(message.partition())
        assert message.partition() != 0 or traffic.released.wait(60)

    consumer = traffic.topic.start(handler, workers=200)
    wait_until(lambda: {1, 2} <= set(seen))
    assert (consumer.stats()["waiting"], bool(sampled)) == ({}, True)
    traffic.released.set()
