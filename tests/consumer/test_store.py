import asyncio
import threading
from datetime import timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from partitioners import ConfigError
from partitioners.consumer import HandlerTimeout, SqlStore, membership
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import StoreUnavailable
from tests.support.broker import wait_until
from tests.support.stored import ASYNC_DRIVERS, EVERYWHERE, SERVERS


def writer(topic, then=lambda number, connection: None):
    def handler(given, connection):
        for message in given if isinstance(given, list) else [given]:
            connection.exec_driver_sql(f"INSERT INTO effects VALUES ('{topic.name}', {int(message.value())})")
            then(int(message.value()), connection)

    return handler


def rows(engine, table, topic):
    with engine.connect() as connection:
        return connection.scalar(
            sa.text(f"SELECT count(*) FROM partitioners_{table}_v1 WHERE topic = '{topic.name}'")
        )


@EVERYWHERE
def test_a_failed_attempt_leaves_no_write_and_the_store_outranks_kafka(new_topic, engine, broker):
    topic, failed = new_topic(), []
    topic.send("abcabc")

    def fail_once(number, connection):
        if number == 1 and not failed:
            failed.append(number)
            raise LookupError

    topic.consumer(writer(topic, fail_once), store=SqlStore(engine), backoff=0).run(until_end=True)
    assert (engine.effects(topic.name), rows(engine, "done", topic)) == (list(range(6)), 0)
    broker.admin.delete_consumer_groups([topic.name])[topic.name].result()
    assert topic.drain(store=SqlStore(engine)) == []


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"partition.assignment.strategy": "cooperative-sticky"},
        {"group.protocol": "consumer", "session.timeout.ms": None, "heartbeat.interval.ms": None},
    ],
    ids=["eager", "cooperative", "KIP-848"],
)
@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_an_outage_that_outlasts_an_assignment_does_not_end_the_run(new_topic, engine, monkeypatch, config):
    monkeypatch.setattr(membership, "_ASSIGN_PATIENCE", 0)
    topic, errors = new_topic(2), []
    topic.send("abcabc")

    class Down(SqlStore):
        def claim(self, *arguments):
            if len(errors) < 2:
                raise StoreUnavailable("the database is down")
            return super().claim(*arguments)

    def on_error(error, _):
        errors.extend([error] * isinstance(error, StoreUnavailable))

    consumer = topic.start(writer(topic), config=config, store=Down(engine), on_error=on_error)
    wait_until(lambda: consumer.stats()["handled"] == 6)
    consumer.finish()
    assert (engine.effects(topic.name), len(errors)) == (list(range(6)), 2)


def test_it_takes_over_from_the_groups_kafka_offsets(new_topic, engine):
    topic = new_topic()
    topic.send("ab")
    topic.drain()
    topic.send("c", 2)
    assert topic.drain(store=SqlStore(engine)) == [2]


@pytest.mark.parametrize("options", [{}, {"batch_size": 5}])
def test_a_record_sent_twice_takes_effect_once_until_its_id_is_pruned(new_topic, engine, options):
    topic = new_topic(3)
    for _ in range(3):
        topic.send([None] * 20)
    dedupe = {"dedupe": lambda key, value, headers: value, **options}
    topic.consumer(writer(topic), store=SqlStore(engine), **dedupe).run(until_end=True)
    assert (engine.effects(topic.name), rows(engine, "ids", topic)) == (list(range(20)), 20)
    topic.drain(store=SqlStore(engine, keep_ids=timedelta(seconds=-5)))
    assert rows(engine, "ids", topic) == 0


@SERVERS
def test_a_consumer_that_lost_its_partition_cannot_commit_over_its_successor(new_topic, engine):
    topic, inside, release, errors = new_topic(), threading.Event(), threading.Event(), []
    topic.send("a")
    handler = writer(topic, lambda *_: (inside.set(), release.wait()))
    topic.start(handler, store=SqlStore(engine), on_error=lambda error, _: errors.append(error))
    assert inside.wait(30)
    SqlStore(engine).claim(topic.name, topic.name, 0, Checkpoint(0))
    release.set()
    wait_until(lambda: any("claimed by another" in str(error) for error in errors))
    assert engine.effects(topic.name) == []
    # The group still gives it the partition, so it joins again and claims that back.
    assert wait_until(lambda: engine.effects(topic.name)) == [0]


def test_a_handler_cannot_commit_half_of_its_work(new_topic, engine):
    topic = new_topic()
    topic.send("a")
    with pytest.raises(RuntimeError, match="must not commit"):
        topic.consumer(writer(topic, lambda _, c: c.commit()), store=SqlStore(engine), retries=0).run(
            until_end=True
        )
    assert (engine.effects(topic.name), topic.drain(store=SqlStore(engine))) == ([], [0])


def test_a_database_that_cannot_keep_the_promise_is_refused(engine):
    with pytest.raises(ConfigError, match="in memory"):
        SqlStore("sqlite://")
    with pytest.raises(ConfigError, match="AUTOCOMMIT"):
        SqlStore(engine.execution_options(isolation_level="AUTOCOMMIT"))


def test_a_recreated_topic_is_not_mistaken_for_the_old_one(new_topic, engine, broker):
    topic = new_topic()
    topic.send("ab")
    topic.drain(store=SqlStore(engine))
    broker.delete_topic(topic.name)
    broker.create_topic(1, topic.name)
    topic.send("kkk", 2)
    assert topic.drain(store=SqlStore(engine)) == [2, 3, 4]


def test_an_unreachable_database_uses_no_retry(new_topic, engine):
    topic, outages = new_topic(), [1, 2]
    topic.send("a")

    @sa.event.listens_for(engine, "before_cursor_execute")
    def fail_the_mark(connection, cursor, statement, *_):
        if "INSERT INTO partitioners_done" in statement and outages and outages.pop():
            raise sa.exc.OperationalError(statement, None, ConnectionError("the server is down"))

    assert (topic.drain(store=SqlStore(engine), retries=0), outages) == ([0], [])


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_stop_neither_starts_waiting_records_nor_hangs_on_sqlites_one_turn(new_topic, engine):
    topic, started, release = new_topic(), [], threading.Event()
    topic.send("abcdefgh")
    consumer = topic.start(
        lambda *_: started.append(1) or release.wait(), store=SqlStore(engine), drain_timeout=0.1
    )
    wait_until(lambda: consumer.stats()["in_flight"] == 8 and started)
    consumer.finish()
    release.set()
    wait_until(
        lambda: (
            not consumer.stats()["in_flight"] or not any("worker" in t.name for t in threading.enumerate())
        )
    )
    assert started == [1]


@SERVERS
def test_workers_that_deadlock_set_no_record_aside(new_topic, engine):
    topic, both = new_topic(), threading.Barrier(2)
    topic.send("ab")
    table = topic.name.replace("-", "_")
    with engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, total INTEGER)")
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES (0, 0), (1, 0)")
    first_tries = {0, 1}

    def transfer(number, connection):
        connection.exec_driver_sql(f"UPDATE {table} SET total = total + 1 WHERE id = {number}")
        if number in first_tries:
            first_tries.remove(number)
            both.wait(30)
        connection.exec_driver_sql(f"UPDATE {table} SET total = total + 1 WHERE id = {1 - number}")

    consumer = topic.consumer(writer(topic, transfer), store=SqlStore(engine), retries=0)
    consumer.run(until_end=True)
    assert (engine.effects(topic.name), consumer.stats()["retried"] > 0) == ([0, 1], True)


@pytest.mark.parametrize(("engine", "driver"), ASYNC_DRIVERS, indirect=["engine"])
def test_async_handlers_share_a_row_and_a_timed_out_one_is_rolled_back(new_topic, engine, driver):
    topic, dead, errors = new_topic(), new_topic(), []
    topic.send("abcdefgh")
    table, own = topic.name.replace("-", "_"), create_async_engine(engine.url.set(drivername=driver))

    async def prepare():  # on a loop of its own, which leaves a connection in the pool
        async with own.begin() as connection:
            await connection.exec_driver_sql(f"CREATE TABLE {table} (total INTEGER)")
            await connection.exec_driver_sql(f"INSERT INTO {table} VALUES (0)")

    async def add(message, connection):
        await connection.exec_driver_sql(f"UPDATE {table} SET total = total + 1")
        await (asyncio.Event().wait() if message.key() == b"z" else asyncio.sleep(0))

    asyncio.run(prepare())
    store = SqlStore(own)
    topic.consumer(add, store=store, retries=0).run(until_end=True)
    topic.send("z", 8)
    how = {
        "handler_timeout": 0.5,
        "dead_letter": dead.name,
        "on_error": lambda error, _: errors.append(error),
    }
    topic.consumer(add, store=store, retries=0, **how).run(until_end=True)
    with engine.connect() as connection:
        assert connection.exec_driver_sql(f"SELECT total FROM {table}").scalar() == 8
    assert ([type(error) for error in errors], dead.drain()) == ([HandlerTimeout], [8])


def test_a_handler_of_the_wrong_kind_is_refused(new_topic, tmp_path):
    async def awaits(message, connection):
        raise AssertionError

    topic, blocking = new_topic(), SqlStore(f"sqlite:///{tmp_path}/db")
    with pytest.raises(ConfigError, match="Give SqlStore an AsyncEngine"):
        topic.consumer(awaits, store=blocking)
    with pytest.raises(ConfigError, match="only an `async def` handler"):
        topic.consumer(print, store=SqlStore(f"sqlite+aiosqlite:///{tmp_path}/db"))
    topic.send("a")
    with pytest.raises(ConfigError, match="async def"):
        topic.consumer(lambda *given: awaits(*given), store=blocking).run(until_end=True)
