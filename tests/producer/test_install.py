"""`partitioners.install`, for producers that are built as a framework builds them."""

import asyncio
import gc
import logging
import multiprocessing
import weakref
import zlib

import confluent_kafka
import pytest
from confluent_kafka import Producer as ImportedEarlier
from confluent_kafka.serialization import StringSerializer

import partitioners
from partitioners import ConfigError, install
from partitioners.cluster.side import SideClient
from tests.support.clients import deliver, read_all
from tests.support.recorded import java_placement

try:
    from confluent_kafka.aio import AIOProducer
except ImportError:
    from confluent_kafka.experimental.aio import AIOProducer

INIT_PRODUCER_ID_API = 22
KEYS = [key for key in java_placement(12) if key and key.isascii()][:40]
JAVA = [java_placement(12)[key] for key in KEYS]
CRC = [zlib.crc32(key) % 12 for key in KEYS]
ORDERS = {"partitioner.topics": {"^ord": "java"}}


class DefinedEarlier(ImportedEarlier):
    def __init__(self, config):
        super().__init__(config)
        self.seen = []

    def produce(self, topic, **record):
        self.seen.append(record["key"])
        super().produce(topic, **record)


class WithItsOwnNew(DefinedEarlier):
    def __new__(cls, config):
        return super().__new__(cls)


class WithAnAlias(ImportedEarlier):
    send = ImportedEarlier.produce

    def produce(self, topic, **record):
        self.send(topic, **record)


class NamesItsBase(ImportedEarlier):
    def produce(self, topic, **record):
        ImportedEarlier.produce(self, topic, **record)


class WithSlots(ImportedEarlier):
    __slots__ = ("name",)


@pytest.fixture
def config(cluster):
    return {"bootstrap.servers": cluster.bootstrap_servers, "log_level": 0}


@pytest.mark.parametrize(
    "kind", [ImportedEarlier, DefinedEarlier, WithItsOwnNew, WithAnAlias, confluent_kafka.SerializingProducer]
)
def test_a_class_from_before_places_by_the_settings_until_that_is_undone(config, kind):
    before = kind(config)
    with install(ORDERS):
        during = kind(config)
    after = kind(config)
    assert isinstance(during, kind)
    assert type(after) is kind
    assert deliver(during, "orders", KEYS) == JAVA != CRC
    assert deliver(before, "orders", KEYS) == deliver(after, "orders", KEYS) == CRC
    assert getattr(during, "seen", KEYS) == KEYS


def test_a_class_defined_meanwhile_is_stock_afterwards(config):
    with install("java"):

        class Later(confluent_kafka.Producer):
            pass

        assert deliver(Later(**config), "orders", KEYS) == JAVA
    assert deliver(Later(config), "orders", KEYS) == CRC


def test_a_serializing_producer_is_placed_by_the_serialized_key(config):
    with install(ORDERS):
        producer = confluent_kafka.SerializingProducer(config | {"key.serializer": StringSerializer()})
    assert deliver(producer, "orders", [key.decode() for key in KEYS]) == JAVA
    # As in the stock class, a batch is of bytes.
    assert producer.produce_batch("orders", [{"key": b"a", "value": b"v"}]) == 1


def test_a_serializing_producers_objects_can_be_read(config):
    by_object = {"partitioner.topics": {"orders": {"partitioner": "java", "partitioner.read": "objects"}}}
    config |= {"key.serializer": lambda key, context: b"framed:" + key.encode()}
    keys, stock = [key.decode() for key in KEYS], confluent_kafka.SerializingProducer(config)
    with install(by_object):
        producer = confluent_kafka.SerializingProducer(config)
    assert deliver(producer, "orders", keys) == JAVA != deliver(stock, "orders", keys)
    assert deliver(producer, "bills", keys) == deliver(stock, "bills", keys)


def test_the_stock_asyncio_producer_is_placed_too(config):
    async def send(topic):
        producer = AIOProducer(config)
        deliveries = [await producer.produce(topic, key=key, value=b"v") for key in KEYS]
        await producer.flush()
        found = [message.partition() for message in await asyncio.gather(*deliveries)]
        await producer.close()
        return found

    elsewhere = asyncio.run(send("bills"))
    assert asyncio.run(send("orders")) == CRC
    with install(ORDERS):
        assert asyncio.run(send("orders")) == JAVA
        assert asyncio.run(send("bills")) == elsewhere


@pytest.mark.parametrize(
    "own", [{}, {"partitioner": "fnv1a"}, {"default.topic.config": {"partitioner": "murmur2"}}]
)
def test_other_topics_stay_where_the_stock_class_puts_them(config, own):
    def places(producer):
        batch = []
        messages = [{"key": key, "value": b"v", "partition": 1} for key in KEYS]
        producer.produce_batch(
            "bills", messages, on_delivery=lambda _, m: batch.append((m.key(), m.partition()))
        )
        return deliver(producer, "bills", KEYS), deliver(producer, "bills", KEYS, partition=3), sorted(batch)

    with install(ORDERS):
        producer = ImportedEarlier(config | own)
    assert places(producer) == places(ImportedEarlier(config | own))
    assert deliver(producer, "orders", KEYS) == JAVA
    assert deliver(producer, "orders", KEYS[:2], partition=5) == [5, 5]
    assert producer.stats()["topics"]["bills"]["undelivered"] == 0
    with pytest.raises(ConfigError, match="leave topic 'bills' to librdkafka"):
        producer.prepare("bills")


def test_other_topics_do_not_wait_for_a_broker(cluster, config):
    cluster.go_down()
    with install(ORDERS | {"partitioner.max.block.ms": 0}):
        producer = ImportedEarlier(config)
    producer.produce("bills", key="a")
    with pytest.raises(partitioners.MetadataError):
        producer.produce("orders", key="a")
    assert producer.close(timeout=0) == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("java", CRC),
        ({"partitioner.topics": {"^.*orders": "java"}}, CRC),
        ({"partitioner.topics": {"^.*orders": "java", "^repartition__shop": "java"}}, JAVA),
    ],
)
def test_the_topics_of_a_frameworks_state_move_only_if_spelled_out(cluster, config, settings, expected):
    cluster.create_topic("repartition__shop--orders--user", 12)
    with install(settings):
        producer = ImportedEarlier(config)
    assert deliver(producer, "orders", KEYS) == JAVA
    assert deliver(producer, "repartition__shop--orders--user", KEYS) == expected


def test_our_own_clients_keep_their_settings(config, connect):
    with install("single"), SideClient(config) as side:
        assert not isinstance(side.writer(), partitioners.Producer)
        assert deliver(connect(), "orders", KEYS) == JAVA


def test_the_latest_installation_is_in_force_whichever_ends_first(config):
    with install("single") as first, install("java"):
        with install("consistent"):
            assert ImportedEarlier(config).partitioner("orders").name == "consistent"
        first.uninstall()
        assert ImportedEarlier(config).partitioner("orders").name == "java"
    assert type(ImportedEarlier(config)) is ImportedEarlier


@pytest.mark.parametrize("more", [{}, {"acks": 1}])
def test_a_frameworks_defaults_do_not_cost_idempotence(cluster, config, caplog, more):
    def asks_for_a_producer_id():
        deliver(ImportedEarlier(config | {"enable.idempotence": False} | more), "orders", KEYS)
        return cluster.count_requests(INIT_PRODUCER_ID_API) > 0

    cluster.track_requests()
    assert not asks_for_a_producer_id()
    with install("java"), caplog.at_level(logging.INFO, "partitioners"):
        assert asks_for_a_producer_id()
    assert f"{'acks=1' if more else 'enable.idempotence=false'} would let a retry reorder" in caplog.text


def test_order_can_be_given_up_in_the_installed_settings(config):
    reports = []
    with install({"partitioner": "java", " Enable.Idempotence ": "False"}):
        producer = ImportedEarlier(config | {"acks": 0})
    producer.produce("orders", key="a", on_delivery=lambda *report: reports.append(report))
    producer.close()
    assert [(error, message.offset()) for error, message in reports] == [(None, None)]  # nobody acknowledged


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"orders": "java"}, "place no topic"),
        ({"partitioner.topics": "{}"}, "place no topic"),
        ({"partitioner.topic": {"orders": "java"}}, "Did you mean 'partitioner.topics'"),
        (ORDERS | {"partitioner.route.by": "prefix"}, "inside its entry"),
        ({"partitioner.topics": {"orders": "jav"}}, "Did you mean 'java'"),
    ],
)
def test_bad_settings_install_nothing(config, settings, message):
    with pytest.raises(ConfigError, match=message):
        install(settings)
    assert type(ImportedEarlier(config)) is ImportedEarlier


def test_what_would_misplace_records_is_refused(config):
    with install({"partitioner.topics": {"^ord": "java", "^.*ers": "single"}}):
        with pytest.raises(ConfigError, match=r"NamesItsBase.*Call super\(\)\.produce"):
            NamesItsBase(config)
        with pytest.raises(ConfigError, match=r"WithSlots.*cannot be combined"):
            WithSlots(config)
        with pytest.raises(ConfigError, match=r"give 'partitioner\.pins' to partitioners\.install"):
            ImportedEarlier(config | {"partitioner.pins": "a=1"})
        with pytest.raises(ConfigError, match="'orders' matches"):
            ImportedEarlier(config).produce("orders", key="a")


def test_a_dropped_producer_is_freed(config):
    with install(ORDERS):
        producer = DefinedEarlier(config)
    deliver(producer, "bills", KEYS)
    alive = weakref.ref(producer)
    del producer
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("partitioner", ["java", lambda key, partitions: 0], ids=["named", "not picklable"])
def test_a_spawned_process_places_alike_or_refuses(cluster, config, partitioner, capfd):
    script = f"import confluent_kafka as k; p = k.Producer({config})\n"
    script += f"p.produce('orders', key={KEYS[0]}); p.flush()"
    with install(partitioner):
        child = multiprocessing.get_context("spawn").Process(target=exec, args=(script, {}))
    child.start()
    child.join()
    found = [record.partition() for record in read_all(cluster.bootstrap_servers, "orders")]
    assert found == ([JAVA[0]] if partitioner == "java" else []) != [CRC[0]]
    assert ("could not be pickled" in capfd.readouterr().err) == (partitioner != "java")
