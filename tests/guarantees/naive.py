"""The obvious ways to consume. A test of order runs one too, to show that its records could be reordered."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.guarantees.checker import Fault, faults

_BATCH = 2000


def assert_a_plain_loop_reorders(topic, sent):
    """For a topic that grew: a new partition's records overtake the backlog of the old ones."""
    _assert_reorders(topic, sent, lambda records: records)


def assert_a_thread_pool_reorders(topic, sent):
    def handle_all(records):
        handled = []

        def handle(record):
            time.sleep(random.choice([0] * 9 + [0.02]))
            handled.append(record)

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(handle, records))
        return handled

    _assert_reorders(topic, sent, handle_all)


def _assert_reorders(topic, sent, handle_all):
    config = {**topic.without_login, "group.id": f"{topic.name}-naive", "enable.auto.commit": False}
    # Its backlog stays on the broker, as one too large to prefetch would.
    config |= {"max.partition.fetch.bytes": 1000, "fetch.wait.max.ms": 10}
    handled, total, deadline = [], sum(map(len, sent.values())), time.monotonic() + 60
    with closing(Consumer(config)) as consumer:
        partitions = consumer.list_topics(topic.name, 30).topics[topic.name].partitions
        consumer.assign([TopicPartition(topic.name, number, OFFSET_BEGINNING) for number in partitions])
        while Fault.OVERTAKEN not in faults(sent, handled):
            assert len(handled) < total, "the naive consumer kept order, so this test shows nothing"
            assert time.monotonic() < deadline, f"the naive consumer read {len(handled)} of {total}"
            messages = [message for message in consumer.consume(_BATCH, 0.2) if not message.error()]
            handled += handle_all([(message.key().decode(), int(message.value())) for message in messages])
