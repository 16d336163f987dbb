"""Producers that number each key's records, and remember what they sent."""

import contextlib
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from partitioners import Producer

STABLE = {"partitioner": "stable", "partitioner.base": 4}
MANAGED = {"partitioner": "managed", "partitioner.lease.ms": 6000}
KEYS = 60


class Writer:
    """Sends numbered records for keys of its own, in bursts."""

    def __init__(self, topic, name, refresh_ms, settings=None, *, rule=STABLE):
        self.topic, self.sent, self.failures = topic, defaultdict(list), []
        self.keys = [f"{name}{number}" for number in range(KEYS)]
        own = {"topic.metadata.refresh.interval.ms": refresh_ms, "linger.ms": 20, "on_delivery": self._report}
        self.settings = {**topic.servers, **rule, **own, **(settings or {})}
        self.producer = Producer(self.settings)

    def burst(self, rounds=1):
        for key in self.keys * rounds:
            self.sent[key].append(len(self.sent[key]))
            self.producer.produce(self.topic.name, str(self.sent[key][-1]), key)
        self.producer.poll(0)

    def knows(self, count):
        return len(self.producer.partition_counts(self.topic.name)) == count

    def restart(self):
        self.producer.close()
        self.producer = Producer(self.settings)

    def _report(self, error, message):
        if error:
            self.failures.append((error, message.key(), message.value()))


def writers_for(topic, refreshes=(100, 400, 900), settings=None):
    return [Writer(topic, name, ms, settings) for name, ms in zip("abc", refreshes, strict=False)]


def finish(writers):
    """Deliver everything, and return each key's numbers."""
    for writer in writers:
        assert writer.producer.flush(120) == 0
        writer.producer.close()
        assert writer.failures == []
    return {key: numbers for writer in writers for key, numbers in writer.sent.items()}


@contextlib.contextmanager
def streaming(writers, interval=0.2):
    """Keep the writers sending, a burst each in every interval, while the block runs."""
    over = threading.Event()

    def stream():
        while not over.wait(interval):
            for writer in writers:
                writer.burst()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(stream)
        try:
            yield
        finally:
            over.set()
            running.result()
