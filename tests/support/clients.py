"""Reads topics back with the stock consumer, and injects faults into the embedded cluster."""

import ctypes
import time
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from partitioners.testing import EmbeddedCluster

PRODUCE_API, METADATA_API = 0, 3


def read_all(bootstrap, topic):
    """Return a topic's committed records. Each partition's are in order."""
    config = {"bootstrap.servers": bootstrap, "group.id": "reader", "enable.auto.commit": False}
    config |= {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "log_level": 0}
    with closing(Consumer(config)) as consumer:
        unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
        records = []
        deadline = time.monotonic() + 60
        while unfinished:
            assert time.monotonic() < deadline, f"partitions {unfinished} of {topic} never ended"
            for message in consumer.consume(10_000, 0.02):
                if message.error() is None:
                    records.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        return records


def partitions_by_key(records):
    found = {}
    for record in records:
        found.setdefault(record.key(), set()).add(record.partition())
    return found


def deliver(producer, topic, keys, **arguments):
    """Send keys, and return the partition that each one's delivery report names."""
    reports = {}
    for position, key in enumerate(keys):
        producer.produce(
            topic,
            key=key,
            on_delivery=lambda error, message, at=position: reports.update(
                {at: error or message.partition()}
            ),
            **arguments,
        )
    assert producer.flush(60) == 0
    return [reports[position] for position in range(len(reports))]


class FaultyCluster(EmbeddedCluster):
    ALL_BROKERS = -1

    def go_down(self):
        self.call("broker_set_down", self.ALL_BROKERS)

    def come_up(self):
        self.call("broker_set_up", self.ALL_BROKERS)

    def delay_replies(self, milliseconds):
        self.call("broker_set_rtt", self.ALL_BROKERS, milliseconds)

    def fail_topic(self, topic, code):
        self.call("topic_set_error", topic.encode(), code)

    def set_leader(self, topic, partition, broker):
        self.call("partition_set_leader", topic.encode(), partition, broker)

    def fail_requests(self, api, *codes):
        array = (ctypes.c_int * len(codes))(*codes)
        self.call("push_request_errors_array", api, ctypes.c_size_t(len(codes)), array)

    def track_requests(self):
        self.call("start_request_tracking")

    def count_requests(self, api):
        library, size = self._library, ctypes.c_size_t()
        library.rd_kafka_mock_get_requests.restype = ctypes.POINTER(ctypes.c_void_p)
        library.rd_kafka_mock_request_api_key.restype = ctypes.c_int16
        requests = library.rd_kafka_mock_get_requests(self._cluster, ctypes.byref(size))
        apis = [library.rd_kafka_mock_request_api_key(ctypes.c_void_p(r)) for r in requests[: size.value]]
        return apis.count(api)
