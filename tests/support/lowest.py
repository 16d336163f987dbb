"""A pytest plug-in for confluent-kafka 2.12, which lacks some of what the tests use as oracles and tools."""

import ctypes
import importlib.util
import sys

import confluent_kafka

from partitioners._native import librdkafka


def pytest_report_header():
    return f"confluent-kafka {confluent_kafka.__version__}"


def pytest_collection_modifyitems(config, items):
    left_out = []
    # Its embedded cluster cannot name a controller, without which no client can ask it for racks.
    if not hasattr(library := librdkafka.library(), "rd_kafka_mock_set_controller_id"):
        library.rd_kafka_mock_set_controller_id = lambda *arguments: 0
        left_out += [item for item in items if "striped" in item.fixturenames and "rack" in item.name]
    if not hasattr(confluent_kafka.Producer, "close"):  # so there is nothing to compare ours with
        left_out += [
            item for item in items if item.name == "test_a_fork_and_then_a_close_from_another_thread"
        ]
    if importlib.util.find_spec("confluent_kafka._serde_builder") is None:  # no serializer has a builder
        left_out += [item for item in items if "builder" in item.name]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def _from_librdkafka(name):
    function = librdkafka.library()[f"rd_kafka_msg_partitioner_{name}"]
    return lambda key, count: function(None, key, ctypes.c_size_t(len(key)), count, None, None)


if importlib.util.find_spec("confluent_kafka.aio") is None:
    confluent_kafka.aio = importlib.import_module("confluent_kafka.experimental.aio")
    sys.modules["confluent_kafka.aio"] = confluent_kafka.aio
for _name in ("murmur2", "consistent", "fnv1a"):
    if not hasattr(confluent_kafka, _name):
        setattr(confluent_kafka, _name, _from_librdkafka(_name))
