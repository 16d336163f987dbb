"""A pytest plug-in for confluent-kafka 2.12, which lacks some of what the tests use as oracles and tools."""

import ctypes

import confluent_kafka

from partitioners._native import librdkafka


def pytest_report_header():
    return f"confluent-kafka {confluent_kafka.__version__}"


def _from_librdkafka(name):
    function = librdkafka.library()[f"rd_kafka_msg_partitioner_{name}"]
    return lambda key, count: function(None, key, ctypes.c_size_t(len(key)), count, None, None)


for _name in ("murmur2", "consistent", "fnv1a"):
    if not hasattr(confluent_kafka, _name):
        setattr(confluent_kafka, _name, _from_librdkafka(_name))
