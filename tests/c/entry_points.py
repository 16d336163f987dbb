"""Takes every strategy through every way into the native code. memcheck.py runs this under valgrind."""

from array import array
from contextlib import suppress
from types import SimpleNamespace

import pyarrow as pa

from partitioners import Partitioner, Producer, create, testing
from partitioners.adapters import for_aiokafka, for_kafka_python
from partitioners.strategies.registry import BUILT_IN

COUNT = 12
HEADERS = {"user": b"ann"}
LONG = b"BJ:" + bytes(range(200))
# Each length, for the hashes' tails, and one key often enough to become hot.
KEYS = [None, *(LONG[:size] for size in range(40)), LONG, *[b"acme:1"] * 230, b"SH:1"]
OBJECTS = [*KEYS, "BJ:text", "北京:1", "\ud800", bytearray(b"SH:2"), memoryview(b"SH:3")]
# Enough for two threads to get a share each.
THREADED_ROWS = 40_000
CLUSTER = SimpleNamespace(
    partitions_for_topic=lambda topic: set(range(COUNT)), available_partitions_for_topic=lambda topic: {1, 5}
)


class Own(Partitioner):
    def partition(self, key, partitions, *, value=None):
        return len(key or b"") % partitions


HOT = {"hot.keys": "acme=0", "route.by": "prefix"}
PINS = {"pins": "acme=1-3; SH=4; hex:=0", "pins.subkey": "key", "route.by": "prefix"}
VARIANTS = {
    "java": [{}, {"route.by": "prefix", "partitions": 5}, {"route.by": "skip:0"}, PINS],
    "stable": [{"base": 5}],
    "region": [{"regions": "BJ=30%; *"}, {"regions": "BJ=0-3; *", "region.from": lambda key, *_: key} | PINS],
    "weighted": [{"weights": "0=3; *=1"}],
    "hot_key": [
        HOT | {"hot.mode": "isolate"},
        HOT | {"hot.mode": "subkey", "hot.subkey": "key"},
        {"hot.mode": "spread"},
    ],
}


def spec(name, settings):
    return {"partitioner": name} | {f"partitioner.{setting}": value for setting, value in settings.items()}


def single_calls(settings):
    partitioner = create(settings)
    yield from (partitioner.partition(key, COUNT) for key in OBJECTS)
    yield from (partitioner.partition(key, COUNT, value=b"v", headers=HEADERS) for key in OBJECTS)
    yield from (partitioner.partition(key=key, partitions=COUNT) for key in OBJECTS)
    partitioner.hot_keys()


def columns(settings):
    partitioner, column = create(settings), pa.array(KEYS, pa.binary())
    forms = [column, column[3:], column.cast(pa.large_binary()), pa.array(KEYS, pa.binary_view())]
    for keys in (OBJECTS, iter(OBJECTS), *forms, column.dictionary_encode()):
        yield from partitioner.partition_many(keys, COUNT)
    many = pa.concat_arrays([column] * (THREADED_ROWS // len(column)))
    yield from set(partitioner.partition_many(many, COUNT, threads=2))


def hooks(settings):
    key_hook, record_hook = for_aiokafka(settings), for_kafka_python(settings)
    for available in (range(COUNT), [1, 5]):
        yield from (key_hook(key, range(COUNT), available) for key in OBJECTS)
    yield from (record_hook.partition("orders", key, key, b"v", b"v", CLUSTER) for key in OBJECTS)


def produce(bootstrap, topics):
    settings = {"bootstrap.servers": bootstrap, "partitioner": "java", "partitioner.topics": topics}
    with Producer(settings | {"partitioner.max.block.ms": 120_000}) as producer:
        for topic in topics:
            for key in KEYS[:50]:
                producer.produce(topic, b"v", key)
                producer.produce(topic, key=key, headers=HEADERS, on_delivery=lambda *_: None)
            producer.produce_batch(topic, [{"key": key, "value": b"v"} for key in KEYS[:50]])
        assert producer.flush(120) == 0
        assert [sum(producer.partition_counts(topic).values()) for topic in topics] == [150] * len(topics)


def fields_and_refusals():
    for settings in (
        spec("java", {"route.by": "header:user"}),
        spec("java", {"route.by": "json:id"}),
        spec("java", {"route.by": "skip:9"}),
        spec("stable", {"base": COUNT + 1}),
        spec("region", {"regions": "BJ=0", "region.from": "header:user"}),
        spec("hot_key", HOT | {"hot.mode": "subkey", "hot.subkey": "header:user"}),
    ):
        partitioner = create(settings)
        for key in (None, b"acme", LONG, 7, array("B", LONG)):
            with suppress(TypeError, ValueError):
                partitioner.partition(key, COUNT)
            with suppress(TypeError, ValueError):
                partitioner.partition(key, COUNT, value=b'{"id": 1}', headers=HEADERS)
        with suppress(ValueError):
            partitioner.partition_many(pa.array(KEYS), COUNT)


def main():
    every = [spec(name, settings) for name in [*BUILT_IN, Own] for settings in VARIANTS.get(name, [{}])]
    for settings in every:
        for entry_point in (single_calls, columns, hooks):
            assert set(entry_point(settings)) <= set(range(COUNT)), (settings, entry_point)
    assert list(Own().partition_many(pa.array([b"abc"]), COUNT)) == [3]
    fields_and_refusals()
    topics = {f"topic-{number}": settings for number, settings in enumerate(every)}
    with testing.cluster(dict.fromkeys(topics, COUNT), brokers=1) as bootstrap:
        produce(bootstrap, topics)


if __name__ == "__main__":
    main()
