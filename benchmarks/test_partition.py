"""One call for one key. Every figure includes the Python loop that makes the calls."""

import itertools

import confluent_kafka
import mmh3
import pytest
from kafka.partitioner import murmur2 as kafka_python_murmur2

import partitioners
from benchmarks.workloads import STRATEGIES, regional_keys, uuid_keys

KEYS = uuid_keys(50_000)


def calls(partitioner, partitions=12, keys=KEYS):
    def run():
        for key in keys:
            partitioner.partition(key, partitions)

    return run


def confluent_murmur2(keys=KEYS):
    for key in keys:
        confluent_kafka.murmur2(key, 12)


def mmh3_hash():
    for key in KEYS:
        mmh3.hash(key)


def kafka_python():
    for key in KEYS[:1000]:
        kafka_python_murmur2(key)


def test_java(race):
    ours = "`java.partition`"
    peers = {
        "`confluent_kafka.murmur2`": (confluent_murmur2, 3),
        "`mmh3.hash`": (mmh3_hash, 1.3),
        "kafka-python's `murmur2`": ((kafka_python, 1000), 100),
    }
    contenders = {name: contender for name, (contender, _) in peers.items()}
    race.run({ours: calls(partitioners.create("java")), **contenders}, items=len(KEYS), rounds=50)
    for name, (_, target) in peers.items():
        race.compare(ours, name, target)


def test_other_strategies(race):
    keys, peer = regional_keys(len(KEYS)), "`confluent_kafka.murmur2`"
    ours = {
        f"`partition`, {name}": calls(partitioners.create(s), keys=keys) for name, s in STRATEGIES.items()
    }
    ours["`partition`, `weighted`, 1,000 partitions"] = calls(
        partitioners.create(STRATEGIES["`weighted`"]), 1000, keys
    )
    race.run({**ours, peer: lambda: confluent_murmur2(keys)}, items=len(keys))
    for name in ours:
        race.compare(name, peer, 1)


def test_weighted_set_up(race):
    lightest = itertools.count(1)  # new weights each time, since their table is cached

    def set_up():
        first = next(lightest)
        weights = range(first, first + 1000)
        weighted = partitioners.create({"partitioner": "weighted", "partitioner.weights": weights})
        weighted.check_count(1000)
        return weighted

    ours, peer = "`weighted`, set-up for 1,000 partitions", "100,000 calls of kafka-python's `murmur2`"
    race.run({ours: set_up, peer: (kafka_python, 1000 / 100_000)}, items=1, rounds=5)
    race.compare(ours, peer, 1)
    on_heavier_half = sum(partition >= 500 for partition in set_up().partition_many(KEYS, 1000))
    assert on_heavier_half / len(KEYS) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("name", ["consistent", "fnv1a", "murmur2"])
def test_librdkafkas_hashes(race, name):
    ours, peer, function = f"`{name}.partition`", f"`confluent_kafka.{name}`", getattr(confluent_kafka, name)

    def peer_calls():
        for key in KEYS:
            function(key, 12)

    race.run({ours: calls(partitioners.create(name)), peer: peer_calls}, items=len(KEYS))
    race.compare(ours, peer, 1)
