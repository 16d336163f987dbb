"""Uses one producer from many threads while its topic grows, and ends it under them. For the sanitizers."""

import dataclasses
import gc
import itertools
import logging
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest import mock

from confluent_kafka import KafkaError, KafkaException

from partitioners import Producer
from partitioners.cluster import topics
from tests.support.broker import wait_until
from tests.support.clients import PRODUCE_API, FaultyCluster

PARTITIONS = 12
SETTINGS = {"partitioner": "stable", "partitioner.base": 2, "topic.metadata.refresh.interval.ms": 20}
SETTINGS |= {"delivery.report.only.error": True, "queue.buffering.max.messages": 500, "log_level": 0}


class Round:
    def __init__(self, cluster):
        self.cluster, self.size, self.most_held = cluster, 2, 0
        self.accepted, self.failures, self.is_over = [], [], threading.Event()
        self.producer = None

    def run(self, ending, has_own_callbacks):
        failures = self.failures
        config = SETTINGS | {"bootstrap.servers": self.cluster.bootstrap_servers}
        self.producer = Producer(
            config | {"on_delivery": lambda _, message: failures.append(message.topic())}
        )
        own = self.send_with_callback if has_own_callbacks else self.send_batch
        calls = [self.send, self.send, own, self.send_columns, self.poll, self.flush, self.purge, self.read]
        with ThreadPoolExecutor(len(calls)) as pool:
            running = [pool.submit(self.repeat, call) for call in calls]
            try:
                self.grow()
                if ending != "drop":
                    self.producer.close(*ending)
            finally:
                self.is_over.set()
            for call in running:
                call.result()
        self.drop() if ending == "drop" else self.check_accounts()

    def repeat(self, call):
        for number in itertools.count():
            try:
                with suppress(BufferError):
                    call(number)
            except RuntimeError as error:
                if "closed" not in str(error):
                    raise
                return
            if self.is_over.is_set():
                return
            if number % 20 == 0:
                time.sleep(0.001)

    def grow(self):
        for self.size in range(2, PARTITIONS + 1, 2):
            self.cluster.fail_requests(PRODUCE_API, KafkaError.INVALID_RECORD)
            wait_until(lambda: len(self.producer.partition_counts("orders")) == self.size)
            enough = len(self.accepted) + 500
            wait_until(lambda enough=enough: len(self.accepted) > enough)

    def send(self, number):
        self.producer.produce("orders", bytes(number % 50), str(number), headers={"n": "1"})
        self.accepted.append(1)

    def send_with_callback(self, number):
        failures = self.failures
        self.producer.produce("orders", key=str(number), on_delivery=lambda *_: failures.append("orders"))
        self.accepted.append(1)

    def send_batch(self, number):
        """Of one message, since a close in the middle would leave the count unknown."""
        self.accepted.extend([1] * self.producer.produce_batch("orders", [{"key": str(number)}]))

    def send_columns(self, number):
        with suppress(KafkaException):  # a purge fails some of its rows
            self.producer.produce_columns("table", key=[str(row) for row in range(300)])

    def poll(self, number):
        self.producer.poll(number % 2 * 0.002)

    def flush(self, _):
        self.producer.flush(0.005)
        time.sleep(0.01)

    def purge(self, number):
        self.producer.purge(True, False, number % 2)
        time.sleep(0.05)

    def read(self, _):
        figures = self.producer.stats()["topics"].get("orders")
        self.most_held = max(self.most_held, figures["held"] if figures else 0)
        assert len(self.producer) >= 0
        time.sleep(0.001)

    def check_accounts(self):
        partitions = self.producer.stats()["topics"]["orders"]["partitions"].values()
        acknowledged = sum(figures["acknowledged"] for figures in partitions)
        assert len(self.accepted) == acknowledged + self.failures.count("orders")

    def drop(self):
        freed, self.producer = weakref.ref(self.producer), None
        wait_until(lambda: gc.collect() >= 0 and freed() is None)


def main():
    sys.setswitchinterval(1e-4)
    logging.getLogger("partitioners").addHandler(logging.NullHandler())
    real, held = topics.partitions, 0
    for ending, has_own_callbacks in itertools.product([(), (0,), "drop"], [False, True]):
        with closing(FaultyCluster(3)) as cluster:
            cluster.create_topic("orders", PARTITIONS)
            cluster.create_topic("table", PARTITIONS)
            current = Round(cluster)

            def shrunk(*asked, current=current):
                return dataclasses.replace(real(*asked), count=current.size)

            with mock.patch.object(topics, "partitions", shrunk):
                current.run(ending, has_own_callbacks)
        print(f"{len(current.accepted)} records, {len(current.failures)} failed, {current.most_held} held")
        held += current.most_held
    assert held


if __name__ == "__main__":
    main()
