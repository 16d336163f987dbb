import json

import pytest

from partitioners import ConfigError, Producer, create
from partitioners.adapters.hooks import for_aiokafka, for_kafka_python
from partitioners.settings.client import linger_ms
from partitioners.settings.keyless import OFF, KeylessSettings
from partitioners.strategies import Placement, settings
from partitioners.strategies.per_topic import PerTopic

ADAPTIVE = "partitioner.adaptive.partitioning.enable"
TIMEOUT = "partitioner.availability.timeout.ms"
RACK_AWARE = "partitioner.rack.aware"
JAVA = {"partitioner": "java"}


@pytest.fixture(autouse=True)
def _forget_warnings():
    settings._warn_once.cache_clear()


def in_force(config, topic="orders"):
    return PerTopic(settings.Settings(config)).keyless(topic)


def test_the_defaults_are_javas():
    assert in_force(JAVA) == KeylessSettings(True, 0, False)


@pytest.mark.parametrize("values", [(False, 2**40, True), (" FALSE", str(2**40), "true")])
def test_strings_and_natural_values(values):
    given = dict(zip((ADAPTIVE, TIMEOUT, RACK_AWARE.upper()), values, strict=True))
    assert in_force(JAVA | given) == KeylessSettings(False, 2**40, True)


def test_a_topic_inherits_each_one_that_it_does_not_set():
    topics = {"a": "sticky", "b": JAVA | {RACK_AWARE: False}, "c": "round_robin"}
    config = {"partitioner": "single", TIMEOUT: 9, RACK_AWARE: True, "partitioner.topics": json.dumps(topics)}
    found = [in_force(config, topic) for topic in "abcd"]
    assert found == [KeylessSettings(True, 9, True), KeylessSettings(True, 9, False), OFF, OFF]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({ADAPTIVE: "maybe"}, "enable must be true or false"),
        ({RACK_AWARE: "eu-1a"}, "aware must be true or false"),
        ({TIMEOUT: -1}, "timeout.ms must be a whole number from 0"),
        ({TIMEOUT: True}, "whole number"),
        ({"partitioner.adaptive.partitioning": True}, f"Did you mean '{ADAPTIVE}'"),
        ({"partitioner.availability.timeout": 5}, f"Did you mean '{TIMEOUT}'"),
        ({"partitioner.rack_aware": True}, f"Did you mean '{RACK_AWARE}'"),
        ({RACK_AWARE: True}, "needs client.rack"),
        ({RACK_AWARE: True, "client.rack": " "}, "needs client.rack"),
        ({"partitioner.topics": {"a": JAVA | {RACK_AWARE: True}}}, "needs client.rack"),
        ({"partitioner": "round_robin", TIMEOUT: 5}, "not used by round_robin"),
        ({"partitioner": lambda key, count: 0, TIMEOUT: 5}, "not used by your own"),
        ({"partitioner.topics": {"a": {"partitioner": "murmur2", TIMEOUT: 5}}}, "'a'.*not used by murmur2"),
    ],
)
def test_a_bad_one_fails_at_construction(given, message):
    with pytest.raises(ConfigError, match=message):
        Producer(JAVA | given)


@pytest.mark.parametrize("name", ["round_robin", "single", "consistent", "murmur2", "fnv1a"])
def test_javas_defaults_suit_any_strategy(name):
    assert in_force({"partitioner": name, ADAPTIVE: True, TIMEOUT: 0, RACK_AWARE: False}) == OFF


def test_a_timeout_without_adaptive_partitioning_is_logged(connect, caplog):
    connect({ADAPTIVE: False, TIMEOUT: 5})
    assert f"{TIMEOUT} has no effect while {ADAPTIVE} is false" in caplog.text


@pytest.mark.parametrize("build", [create, for_aiokafka, for_kafka_python])
def test_what_sees_no_brokers_says_so_once(build, caplog):
    build(JAVA | {ADAPTIVE: True, TIMEOUT: 0, RACK_AWARE: False})
    assert caplog.messages == []
    for _ in range(2):
        build(JAVA | {TIMEOUT: 5, RACK_AWARE: True})
    assert [text.partition(" has no effect")[0] for text in caplog.messages] == [TIMEOUT, RACK_AWARE]


@pytest.mark.parametrize(("name", "value"), [(ADAPTIVE, "false"), (TIMEOUT, "5"), (RACK_AWARE, "true")])
def test_they_are_no_part_of_a_placement(name, value):
    assert Placement(JAVA | {name: value}, 3) == Placement(JAVA, 3)
    with pytest.raises(ConfigError, match="not a setting of a stored placement"):
        Placement.from_json(json.dumps({"version": 1, "partitions": 3, "settings": JAVA | {name: value}}))


def test_linger_is_read_as_librdkafka_reads_it():
    configs = [{}, {"linger.ms": 0}, {"linger.ms": "0.5"}, {"linger.ms": 1, "queue.buffering.max.ms": "1e3"}]
    assert list(map(linger_ms, configs)) == [5, 0, 0.5, 1000]
