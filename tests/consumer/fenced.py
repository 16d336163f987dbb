"""Writes fences and cuts by hand, with a stock producer, and watches what a consumer makes of them."""

import json
import threading
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition

from tests.support.broker import wait_until


def fence(topic, after=None, **members):
    """The header as the manual gives it."""
    body = {"version": 1, "topic": topic.name, "topic_id": "", **({} if after is None else {"after": after})}
    return "partitioners.fence", json.dumps(body | members).encode()


def write(topic, *records, name=None):
    """Each record is a partition, a value and any headers. All have one key, and are written in turn."""
    producer = Producer({**topic.servers, "linger.ms": 0})
    for partition, value, *headers in records:
        producer.produce(name or topic.name, value, "k", partition=partition, headers=headers)
        assert producer.flush(30) == 0


def cut_log(broker, topic, *cuts):
    """Each cut after the first is a count, `starts` and `after`. They are at offsets 2, 4 and so on."""
    name = f"{topic.name}.placement"
    if name not in broker.topics():
        broker.create_topic(2, name)

    def entry(kind, base, count, **members):
        rule = {"version": 1, "partitions": count, "settings": {"partitioner": "java"}}
        return 0, json.dumps({"version": 1, "kind": kind, "base": base, "rule": rule, "by": "", **members})

    def cut(base, change, count, starts, after):
        return entry(
            "cut", base, count, change=change, topic_id="", ends=[], starts=starts, after=after, fenced=[]
        )

    entries = [cut(None, None, topic.partitions, {}, {})]
    for number, (count, starts, after) in enumerate(cuts):
        entries += [entry("propose", 2 * number, count, timeout_ms=1000, token="t")]
        entries += [cut(2 * number, 2 * number + 1, count, starts, after)]
    write(topic, *entries, name=name)


def metadata(topic):
    with closing(Consumer(topic.config)) as plain:
        asked = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        return [each.metadata for each in plain.committed(asked, 30)]


class Handler:
    """Notes each value as it finishes. One that begins with "old" does not finish until `release`."""

    def __init__(self):
        self.seen, self.errors, self._released = [], [], threading.Event()
        self.release = self._released.set

    def __call__(self, messages, connection=None):
        for message in messages if isinstance(messages, list) else [messages]:
            if message.value().startswith(b"old"):
                assert self._released.wait(60)
            self.seen.append(message.value().decode())

    def on_error(self, error, message):
        self.errors.append(error)

    def wait_for(self, count):
        wait_until(lambda: len(self.seen) >= count, what=f"{count} records")
        return self.seen


def wait_for_waits(consumer, topic, expected, cause):
    named = {f"{topic.name} [{number}]": offsets for number, offsets in expected.items()}
    wait_until(lambda: consumer.stats()["waiting"] == named, what=f"the waits {named}")
    assert consumer.stats()["waiting_causes"] == dict.fromkeys(named, cause)
