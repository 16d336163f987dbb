"""One release stores its state, and the other goes on from it. Each test also shows what it prevents."""

import re
from collections import defaultdict
from contextlib import closing

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer, TopicPartition

from partitioners.consumer import OrderedConsumer, Reject, growths
from partitioners.moves.marks import SWITCH_HEADER
from tests.guarantees import history
from tests.guarantees.checker import EXACTLY_ONCE, Fault, check, faults
from tests.guarantees.writers import STABLE
from tests.support import ledger
from tests.support.broker import wait_until
from tests.support.clients import read_all
from tests.upgrade import jobs
from tests.upgrade.releases import FIRST, TODAY
from tests.upgrade.writer import NEVER, Writer

BOTH_WAYS = pytest.mark.parametrize(
    "releases",
    [
        pytest.param((FIRST, TODAY), id="upgrade"),
        pytest.param((TODAY, FIRST), id="rollback", marks=pytest.mark.slow),
    ],
)


def numbered(keys, numbers):
    return [(f"k{number % keys}", number) for number in numbers]


def by_key(records):
    sent = defaultdict(list)
    for key, number in records:
        sent[key].append(number)
    return sent


def count_without(failing, records):
    return sum(key not in failing for key, _ in records)


@pytest.mark.parametrize("releases", [(FIRST, TODAY), (TODAY, FIRST)], ids=["upgrade", "rollback"])
@pytest.mark.parametrize(("kind", "keys", "failing"), [("b", 8, {"k1", "k2", "k6"}), ("d", 200, {"k3"})])
def test_commits_with_records_finished_out_of_turn(new_topic, start, releases, kind, keys, failing):
    topic, (before, after), records = new_topic(), map(start, releases), numbered(keys, range(700))
    before.call(jobs.send, topic.servers, topic.name, records)
    handled = before.call(
        jobs.consume, topic.config, topic.name, failing=failing, until=count_without(failing, records)
    )
    forgetful = topic.config | {"group.id": f"{topic.name}-forgetful"}
    with closing(Consumer(topic.config)) as own, closing(Consumer(forgetful)) as other:
        [commit] = own.committed([TopicPartition(topic.name, 0)], 30)
        other.commit(offsets=[TopicPartition(topic.name, 0, commit.offset)], asynchronous=False)
    assert re.fullmatch(rf"kp1:[13]:0?1:0:69\d:{kind}.+", commit.metadata)

    check(by_key(records), handled + after.call(jobs.consume, topic.config, topic.name), EXACTLY_ONCE)
    assert Fault.REPEATED in faults(
        by_key(records), handled + after.call(jobs.consume, forgetful, topic.name)
    )


@pytest.fixture
def database(engine, request):
    """An empty one, so that the tables are those that the earlier release makes."""
    url = engine.url
    if engine.name == "postgresql":
        url = url.set(database=re.sub(r"\W", "_", request.node.name[-60:]))
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(f'CREATE DATABASE "{url.database}"')
    own = sa.create_engine(url)
    ledger.create(own)
    yield own
    own.dispose()


def copy_of_group(database, topic, *, without):
    """Return the config of a group with no commits, and a copy of the rows in all tables but one."""
    group = f"{topic.name}-without-{without}"
    with database.begin() as connection:
        for name in {"progress", "done", "ids"} - {without}:
            table = sa.Table(f"partitioners_{name}_v1", sa.MetaData(), autoload_with=connection)
            for row in connection.execute(table.select().filter_by(group_id=topic.name)).mappings().all():
                connection.execute(table.insert(), {**row, "group_id": group})
    return topic.config | {"group.id": group}


@BOTH_WAYS
def test_a_stores_progress_and_the_marks_that_a_crash_left(new_topic, start, releases, database):
    topic, (before, after), records = new_topic(2), map(start, releases), numbered(8, range(80))
    store = {"url": str(database.url)}
    for part, how in ((records[:40], {}), (records[40:], {"stops": False, "commit_interval": 3600})):
        before.call(jobs.send, topic.servers, topic.name, part)
        until = count_without({"k5"}, part)
        before.call(jobs.consume, topic.config, topic.name, failing={"k5"}, until=until, **store, **how)
    before.kill()
    written = ledger.read(database, topic.name)
    forgetful = [copy_of_group(database, topic, without=table) for table in ("progress", "done")]

    for config in forgetful:
        assert Fault.REPEATED in faults(
            by_key(records), written + after.call(jobs.consume, config, topic.name, **store)
        )
    after.call(jobs.consume, topic.config, topic.name, **store)
    check(by_key(records), ledger.read(database, topic.name), EXACTLY_ONCE)


@BOTH_WAYS
def test_a_stores_ids(new_topic, start, releases, database):
    topic, (before, after), records = new_topic(2), map(start, releases), numbered(8, range(40))
    store = {"url": str(database.url), "dedupe": "header:id"}
    before.call(jobs.send, topic.servers, topic.name, records[:20])
    handled = before.call(jobs.consume, topic.config, topic.name, **store)
    forgetful = copy_of_group(database, topic, without="ids")

    after.call(jobs.send, topic.servers, topic.name, records)
    after.call(jobs.consume, topic.config, topic.name, **store)
    check(by_key(records), ledger.read(database, topic.name), EXACTLY_ONCE)
    again = after.call(jobs.consume, forgetful, topic.name, **store)
    assert Fault.REPEATED in faults(by_key(records), handled + again)


def test_dead_letters_are_retried_in_order_and_keep_their_origin(new_topic, start):
    topic, dead, dead_again = new_topic(2), new_topic(2), new_topic()
    first, records, retried = start(FIRST), numbered(4, range(40)), []
    first.call(jobs.send, topic.servers, topic.name, records)
    handled = first.call(
        jobs.consume, topic.config, topic.name, failing={"k0", "k1"}, retries=0, dead_letter=dead.name
    )

    def retry(message):
        if message.key() == b"k0":
            raise Reject("closed")
        retried.append((message.key().decode(), int(message.value())))

    OrderedConsumer(dead.config, [dead.name], retry, dead_letter=dead_again.name).run(until_end=True)
    originals = {each.value(): each for each in read_all(topic.servers["bootstrap.servers"], topic.name)}
    for letter in read_all(topic.servers["bootstrap.servers"], dead_again.name):
        original = originals[letter.value()]
        origin = {"topic": topic.name, "partition": original.partition(), "offset": original.offset()}
        origin["timestamp"] = original.timestamp()[1]
        *kept, (last, error) = letter.headers()
        added = [(f"partitioners.origin.{name}", str(value).encode()) for name, value in origin.items()]
        assert kept == original.headers() + added
        assert (last, error.endswith(b"closed")) == ("partitioners.error", True)
        retried.append((letter.key().decode(), int(letter.value())))
    check(by_key(records), handled + retried, EXACTLY_ONCE)


@pytest.mark.parametrize("trace", ["headers", "partitioners-growth", "commits", "nothing"])
def test_each_trace_of_a_growth_keeps_order_by_itself(broker, new_topic, start, monkeypatch, trace):
    # Otherwise the records' own times would give the growth away.
    monkeypatch.setattr(growths.Growths, "infer", lambda *_: growths.Inferred())
    topic, first, handled = new_topic(4), start(FIRST), []
    if trace == "commits":
        first.call(jobs.consume, topic.config, topic.name)
    writer = Writer(first, topic, "a", 100 if trace == "headers" else NEVER)
    writer.burst(5)
    sent = None if trace == "headers" else writer.finish()
    if trace == "partitioners-growth":
        first.call(jobs.grow, topic.servers | STABLE, topic.name, 6)
        broker.wait_for_size(topic.name, 6)
    else:
        broker.grow_topic(topic.name, 6)
    if sent:
        writer = Writer(first, topic, "a", NEVER, sent=sent)
    else:
        wait_until(lambda: writer.knows(6))
    writer.burst(2)
    sent = writer.finish()
    headers = {name for each in read_all(broker.bootstrap, topic.name) for name, _ in each.headers() or ()}
    assert headers == ({SWITCH_HEADER} if trace == "headers" else set())

    # Under `latest`, a new partition that is not known as such loses its records too.
    config = {"auto.offset.reset": "latest" if trace == "commits" else "earliest"}
    topic.consumer(history.slow_on_old_partitions(handled), config).run(until_end=True)
    assert set(faults(sent, handled)) == ({Fault.OVERTAKEN} if trace == "nothing" else set())
