import asyncio
import gc
import threading
import weakref
from collections import Counter

import confluent_kafka
import pytest
from confluent_kafka import KafkaError
from confluent_kafka.serialization import StringSerializer

from partitioners import ConfigError, Partitioner, Producer, SerializingProducer, create, metrics
from partitioners.adapters import AIOProducer
from partitioners.producer.stats import Stats
from tests.support.broker import wait_until
from tests.support.clients import deliver, read_all
from tests.support.scraping import promtool

ACKNOWLEDGED, FAILED = "producer_acknowledged_records_total", "producer_failed_records_total"
PRODUCE = 0


def flood(producer, topic, key):
    producer.produce_batch(topic, [{"key": key}] * 1000)


def test_the_counts_are_what_the_brokers_hold(connect, cluster, registry, scrape):
    producer = connect()
    metrics.prometheus(producer, registry=registry)
    for number in range(200):
        producer.produce("orders", b"paid", f"{number:03}")
    producer.flush()
    held, page = Counter(str(r.partition()) for r in read_all(cluster.bootstrap_servers, "orders")), scrape()
    assert page.by("partition", ACKNOWLEDGED, topic="orders") == held
    assert page.total("producer_acknowledged_bytes_total") == 200 * 7
    assert (page.total("producer_queued_records_total"), page.total(FAILED)) == (200, 0)
    assert page.by("strategy", "producer_partitions") == {"java": 12}
    promtool("check", "metrics", page=page.text)


def test_every_kind_of_producer_is_added_up_once(connect, cluster, registry, scrape):
    plain, text = connect(), connect({"key.serializer": StringSerializer()}, SerializingProducer)
    deliver(connect(), "orders", ["not asked for"])

    async def main():
        async with AIOProducer(
            {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java"}
        ) as aio:
            metrics.prometheus(plain, text, plain, registry=registry)
            metrics.prometheus(aio, text, registry=registry)
            await (await aio.produce("orders", key="a"))

    asyncio.run(main())
    deliver(plain, "orders", ["a"] * 10)
    deliver(text, "orders", ["a"] * 100)
    assert scrape().total(ACKNOWLEDGED) == 111


def test_with_no_client_it_exports_earlier_and_later_ones(connect, cluster, registry, scrape):
    cluster.create_topic("everyone", 1)
    deliver(connect(), "everyone", ["a"])
    metrics.prometheus(registry=registry)
    metrics.prometheus(registry=registry)
    deliver(connect(), "everyone", ["a"] * 10)
    metrics.prometheus(named := connect(), name='eu "1"\\', registry=registry)
    deliver(named, "everyone", ["a"] * 100)
    assert scrape().by("client", ACKNOWLEDGED, topic="everyone") == {None: 11, 'eu "1"\\': 100}


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_a_collected_producer_leaves_its_counts_even_if_never_scraped(cluster, registry, scrape, in_a_cycle):
    class Service:
        def __init__(self):
            settings = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "log_level": 0}
            self.producer = Producer(settings | ({"on_delivery": self.note} if in_a_cycle else {}))

        def note(self, error, message):
            pass

    for rounds in (1, 2):
        producer = Service().producer
        metrics.prometheus(producer, registry=registry)
        deliver(producer, "orders", ["a"] * 5)
        cluster.fail_requests(PRODUCE, KafkaError.TOPIC_AUTHORIZATION_FAILED)
        producer.produce("orders", key="a")
        producer.close()
        ref = weakref.ref(producer)
        del producer
        gc.collect()
        page = scrape()
        assert (ref(), page.total(ACKNOWLEDGED), page.total(FAILED)) == (None, 5 * rounds, rounds)
        assert page.total("producer_undelivered_records") is None


def test_a_failure_for_a_partition_that_is_not_there_makes_no_series(connect, cluster, registry, scrape):
    producer = connect()
    metrics.prometheus(producer, registry=registry)
    cluster.go_down()
    producer.produce("orders", partition=2_000_000_000)
    assert scrape().total("producer_undelivered_records") == 1
    producer.close(0)
    page = scrape()
    assert (page.total(FAILED), page.total("producer_undelivered_records")) == (1, 0)
    assert page.by("partition", ACKNOWLEDGED) == {}


@pytest.mark.parametrize(
    ("most", "series", "last"), [(None, 125, "992-999"), (1, 1, "0-1023"), ("1000", 1000, "999")]
)
def test_a_thousand_partitions_share_series(connect, cluster, registry, scrape, most, series, last):
    cluster.create_topic("wide", 1000)
    producer = connect()
    metrics.prometheus(producer, max_partitions=most, registry=registry)
    producer.prepare("wide")
    deliver(producer, "wide", ["a"] * 3, partition=999)
    found = scrape().by("partition", ACKNOWLEDGED)
    assert (len(found), found[last], sum(found.values())) == (series, 3, 3)


def test_no_key_or_setting_shows_unless_keys_are_asked_for(connect, registry, scrape):
    class Own(Partitioner):
        takes = ("token",)

        def partition(self, key, partitions):
            return 0

    for settings in ({"partitioner.pins": "private=3"}, {"partitioner": Own, "partitioner.token": "private"}):
        metrics.prometheus(producer := connect(settings), registry=registry)
        flood(producer, "orders", "private")
    metrics.prometheus(public := connect(), keys=5, registry=registry)
    flood(public, "orders", 'a"b\\')
    page = scrape()
    assert "private" not in page.text
    assert page.total("producer_heaviest_key_ratio") == 1
    assert page.by("key", "producer_key_share_ratio") == {'a"b\\': 1}


def test_keys_are_bounded_over_time_and_over_calls(connect, registry, scrape):
    seen = set()
    for number in range(5):
        metrics.prometheus(producer := connect(), keys=3, registry=registry)
        flood(producer, "orders", f"key-{number}")
        seen |= set(scrape().by("key", "producer_key_share_ratio"))
        if number < 4:
            metrics.prometheus(producer, keys=0, registry=registry)
    assert (seen, scrape().total("unlabelled_keys")) == ({"key-0", "key-1", "key-2"}, 1)


def test_a_topics_first_records_use_up_no_label(connect, registry, scrape):
    metrics.prometheus(producer := connect(), keys=3, registry=registry)
    deliver(producer, "orders", ["first"])
    assert "first" not in scrape().text


def test_counts_never_fall_while_threads_scrape_and_producers_come_and_go(cluster, registry, scrape):
    settings = {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java", "log_level": 0}
    is_over, readings = threading.Event(), [[], []]

    def watch(found):
        while not is_over.wait(0.002):
            found.append(scrape().total(ACKNOWLEDGED) or 0)

    threads = [threading.Thread(target=watch, args=(found,)) for found in readings]
    for thread in threads:
        thread.start()
    try:
        for _ in range(10):
            with Producer(settings) as producer:
                metrics.prometheus(producer, registry=registry)
                flood(producer, "orders", "a")
    finally:
        is_over.set()
        for thread in threads:
            thread.join()
    assert all(found == sorted(found) and len(set(found)) > 1 for found in readings)
    assert scrape().total(ACKNOWLEDGED) == 10_000


def test_a_client_that_cannot_be_read_breaks_no_scrape(connect, registry, scrape, monkeypatch, caplog):
    metrics.prometheus(producer := connect(), registry=registry)
    deliver(producer, "orders", ["a"])
    scrape()
    monkeypatch.setattr(Stats, "_of", lambda *_: 1 / 0)
    assert [scrape().total(ACKNOWLEDGED) for _ in range(2)] == [1, 1]
    assert caplog.text.count("could not be read") == 1


@pytest.mark.parametrize("export", [metrics.prometheus, metrics.opentelemetry])
def test_bad_arguments_name_the_cure(connect, export):
    for client in ([connect()], confluent_kafka.Producer({"log_level": 0}), None):
        with pytest.raises(TypeError, match="or none to export all"):
            export(client)
    for bad in ({"keys": True}, {"keys": -1}, {"max_partitions": 0}, {"name": "a\nb"}):
        with pytest.raises(ConfigError, match=f"{next(iter(bad))} must be"):
            export(**bad)


def test_held_records_show_and_count_as_failed_when_purged(broker, registry, scrape):
    topic = broker.create_topic(2)
    settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "stable", "partitioner.base": 2}
    moves = next(key for key in map(str, range(99)) if create(settings).partition(key, 3) == 2)
    with Producer(settings | {"topic.metadata.refresh.interval.ms": 100, "linger.ms": 20_000}) as producer:
        metrics.prometheus(producer, registry=registry)
        producer.produce(topic, key=moves)
        broker.grow_topic(topic, 3)
        wait_until(lambda: scrape().total("producer_partitions") == 3)
        for _ in range(2):
            producer.produce(topic, key=moves)
        page = scrape()
        producer.purge()
    assert (page.total("producer_held_records"), page.total("producer_undelivered_records")) == (2, 3)
    assert (scrape().total("producer_held_records"), scrape().total(FAILED)) == (0, 3)


def test_what_fell_to_the_star_stays_counted_when_the_star_moves(connect, registry, scrape, monkeypatch):
    producer = connect({"partitioner": "region", "partitioner.regions": "BJ=0-10; *"})
    metrics.prometheus(producer, registry=registry)
    deliver(producer, "orders", ["NY:1"] * 5 + ["BJ:1"] * 100)
    assert scrape().total("producer_fallback_records_total") == 5
    monkeypatch.setattr(Stats, "_describe", lambda *_: ("null", list(range(11))))  # as a managed change may
    deliver(producer, "orders", ["BJ:1"] * 2)
    assert scrape().total("producer_fallback_records_total") == 7


def test_an_abort_is_no_failure_to_deliver_but_a_purge_is(connect, registry, scrape):
    producer, errors = connect({"transactional.id": "t", "linger.ms": 20_000}), []
    metrics.prometheus(producer, registry=registry)
    producer.init_transactions(30)
    for purged in (0, 1):
        producer.begin_transaction()
        if purged:
            producer.produce("orders", key="a")
            producer.purge()
        for _ in range(5):
            producer.produce("orders", key="a", on_delivery=lambda error, _: errors.append(error.code()))
        producer.abort_transaction(30)
        assert scrape().total(FAILED) == purged
    assert errors == [KafkaError._PURGE_QUEUE] * 10
