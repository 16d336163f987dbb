"""One call for one key. Every figure includes the Python loop that makes the calls."""

import confluent_kafka
import mmh3
from kafka.partitioner import murmur2 as kafka_python_murmur2

import partitioners
from benchmarks.workloads import uuid_keys

KEYS = uuid_keys(50_000)


def calls(partitioner, partitions=12):
    def run():
        for key in KEYS:
            partitioner.partition(key, partitions)

    return run


def confluent_murmur2():
    for key in KEYS:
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
