"""A batched `SqlStore` beside a hand-written transaction of inserts and an offset, on PostgreSQL."""

import itertools
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer

from partitioners import Producer
from partitioners.consumer import OrderedConsumer, SqlStore
from tests.support.consuming import postgres_url  # noqa: F401

BATCH = 500
GROUPS = itertools.count()
INSERT = sa.text("INSERT INTO payments VALUES (:key, :value)")
ADVANCE = sa.text(
    "INSERT INTO positions VALUES (:name, :part, :next) ON CONFLICT (name, part) DO UPDATE SET next = :next"
)


@pytest.fixture
def engine(postgres_url):  # noqa: F811
    made = sa.create_engine(postgres_url)
    with made.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE payments (key BYTEA, value BYTEA)")
        connection.exec_driver_sql(
            "CREATE TABLE positions (name TEXT, part INT, next BIGINT, PRIMARY KEY (name, part))"
        )
    yield made
    made.dispose()


def config(broker):
    fetching = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 20, "enable.auto.commit": False}
    return {"bootstrap.servers": broker.bootstrap, "group.id": f"bench-store-{next(GROUPS)}", **fetching}


def insert(messages, connection):
    connection.execute(INSERT, [{"key": message.key(), "value": message.value()} for message in messages])


def by_hand(broker, topic, engine, records):
    settings, started = config(broker), None
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        while records:
            messages = consumer.consume(min(BATCH, records), 30)
            started, records = started or time.perf_counter(), records - len(messages)
            ends = {message.partition(): message.offset() + 1 for message in messages}
            with engine.begin() as connection:
                insert(messages, connection)
                connection.execute(
                    ADVANCE, [{"name": settings["group.id"], "part": p, "next": n} for p, n in ends.items()]
                )
        return time.perf_counter() - started


def stored(broker, topic, engine, records, workers):
    times, counts, counting = [], [], threading.Lock()

    def handle(messages, connection):
        started = time.perf_counter()
        insert(messages, connection)
        with counting:
            times.extend([started, time.perf_counter()])
            counts.append(len(messages))
            if sum(counts) == records:
                consumer.stop()

    how = {"store": SqlStore(engine), "batch_size": BATCH, "workers": workers}
    consumer = OrderedConsumer(config(broker), [topic], handle, **how)
    consumer.run()
    return max(times) - min(times)


@pytest.mark.slow
def test_batches(race, broker, engine, pytestconfig):
    records, topic = 20_000 if pytestconfig.getoption("quick") else 100_000, broker.create_topic(4)
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}) as producer:
        for number in range(records):
            producer.produce(topic, bytes(100), b"key-%d" % (number % 10_000))

    def empty():
        with engine.begin() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM payments").scalar() == records
            connection.exec_driver_sql("TRUNCATE payments")

    runs = {
        f"`SqlStore`, batches of {BATCH}, one worker": lambda: stored(broker, topic, engine, records, 1),
        f"`SqlStore`, batches of {BATCH}, 4 workers": lambda: stored(broker, topic, engine, records, 4),
        "a hand-written insert and offset transaction": lambda: by_hand(broker, topic, engine, records),
    }
    race.run(runs, items=records, rounds=3, between=empty, self_timed=True)
    one, four, peer = runs
    # One worker cannot overlap its marks, a row for each record, with the inserts.
    race.compare(one, peer, 0.9, reached=0.6)
    race.compare(four, peer, 0.9)
