"""A log that no longer holds the group's position: made again, cut, or expired."""

import threading
import time
from contextlib import closing, nullcontext

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from partitioners import Producer
from partitioners.consumer import (
    LogCut,
    OrderedConsumer,
    RecordsExpired,
    SqlStore,
    TopicRecreated,
    assignment,
    identities,
    troubles,
)
from partitioners.consumer.checkpoint import Checkpoint
from tests.support.broker import wait_until
from tests.support.clients import read_all

PROTOCOLS = {
    "eager": {},
    "cooperative": {"partition.assignment.strategy": "cooperative-sticky"},
    "KIP-848": {"group.protocol": "consumer", "session.timeout.ms": None, "heartbeat.interval.ms": None},
}
RARELY = {"topic.metadata.refresh.interval.ms": 300_000}


def commit(config, topic, offset, **more):
    with closing(Consumer(config)) as other:
        other.commit(offsets=[TopicPartition(topic, 0, offset, **more)], asynchronous=False)


def noting(kind):
    found = []
    return found, {"on_error": lambda error, _: isinstance(error, kind) and found.append(error)}


def recreate(broker, topic, partitions=1):
    broker.admin.delete_topics([topic.name])[topic.name].result()
    broker.create_topic(partitions, topic.name)


@pytest.mark.parametrize("records", [5, 20, 50])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_topic_made_again_at_once_is_read_whole_and_in_order(new_topic, broker, protocol, records):
    topic, seen, (reports, hook) = new_topic(), [], noting(TopicRecreated)
    topic.send("k" * 20)
    config = PROTOCOLS[protocol] | RARELY
    consumer = topic.start(
        lambda message: seen.append(int(message.value())), config, commit_interval=1, **hook
    )
    wait_until(lambda: len(seen) == 20)
    recreate(broker, topic)
    topic.send("k" * records, 20)
    wait_until(lambda: len(seen) >= 20 + records)
    consumer.finish()
    assert (seen, [report.topic for report in reports]) == (list(range(20 + records)), [topic.name])
    assert topic.committed() == [records]


def test_a_plain_consumer_skips_the_start_of_such_a_topic(new_topic, broker):
    topic = new_topic()
    topic.send("k" * 20)
    with closing(Consumer(topic.config | {"auto.offset.reset": "earliest"})) as plain:
        plain.assign([TopicPartition(topic.name, 0)])
        assert len(plain.consume(20, 30)) == 20
        plain.pause(plain.assignment())
        recreate(broker, topic)
        topic.send("k" * 50, 20)
        plain.resume(plain.assignment())
        assert int(plain.poll(30).value()) == 40


def test_with_a_store_each_of_its_records_takes_effect_once(new_topic, broker, engine):
    topic, (reports, hook) = new_topic(), noting(TopicRecreated)

    def write(message, connection):
        connection.execute(sa.text(f"INSERT INTO effects VALUES ('{topic.name}', {int(message.value())})"))

    topic.send("k" * 20)
    consumer = topic.start(write, RARELY, store=SqlStore(engine), **hook)
    wait_until(lambda: len(engine.effects(topic.name)) == 20)
    recreate(broker, topic)
    topic.send("k" * 50, 20)
    wait_until(lambda: len(engine.effects(topic.name)) >= 70)
    consumer.finish()
    assert (engine.effects(topic.name), len(reports)) == (list(range(70)), 1)
    assert topic.drain(store=SqlStore(engine)) == []

    recreate(broker, topic)  # while no consumer runs, and a commit for the old topic comes late
    topic.send("k" * 60, 70)
    commit(topic.config, topic.name, 50)
    assert topic.drain({"auto.offset.reset": "latest"}, store=SqlStore(engine), **hook) == list(
        range(70, 130)
    )
    assert len(reports) == 2


def test_the_last_commit_is_not_made_into_the_new_topic(new_topic, broker):
    topic, inside, release = new_topic(), threading.Event(), threading.Event()
    topic.send("k" * 3)
    consumer = topic.start(
        lambda message: message.offset() == 2 and (inside.set(), release.wait()), commit_interval=1000
    )
    assert inside.wait(30)
    consumer.stop()
    recreate(broker, topic)
    topic.send("k" * 5, 3)
    release.set()
    consumer.finish()
    assert topic.drain({"auto.offset.reset": "latest"}) == [3, 4, 5, 6, 7]


@pytest.fixture
def beyond(new_topic):
    """A group at offset 13 of a log that ends at 10."""
    topic = new_topic()
    topic.send("k" * 10)
    commit(topic.config, topic.name, 13)
    return topic


@pytest.mark.parametrize("config", [{}, {"auto.offset.reset": "error"}])
@pytest.mark.parametrize("until_end", [False, True])
def test_an_offset_beyond_the_log_stops_the_run_with_its_cause(beyond, config, until_end):
    seen = []
    with pytest.raises(KafkaException, match=r"offset 13 of .*ends at 10.*auto\.offset\.reset"):
        beyond.consumer(seen.append, config).run(until_end=until_end)
    assert (seen, beyond.committed()) == ([], [13])


@pytest.mark.parametrize(("reset", "first"), [("latest", 10), ("earliest", 0)])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_or_follows_the_users_setting(beyond, reset, first, protocol):
    (reports, hook), config = noting(LogCut), PROTOCOLS[protocol] | {"auto.offset.reset": reset}
    seen = beyond.drain(config, **hook)
    beyond.send("kk", 10)
    assert seen + beyond.drain(config, **hook) == list(range(first, 12))
    assert [(each.reached, each.resumed_at, each.is_known) for each in reports] == [(13, first, False)]


@pytest.mark.parametrize("reset", ["earliest", "latest", "error", None])
@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_a_store_is_never_given_the_log_again(new_topic, engine, reset):
    topic, seen = new_topic(), []
    topic.send("k" * 10)
    assert len(topic.drain(store=SqlStore(engine))) == 10
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE partitioners_progress_v1 SET next_offset = 13"))
        connection.execute(sa.text("DROP TABLE partitioners_leaders_v1"))  # as the first release left it
    consumer = topic.consumer(lambda *m: seen.append(m), {"auto.offset.reset": reset}, store=SqlStore(engine))
    with nullcontext() if reset == "latest" else pytest.raises(KafkaException, match="never read again"):
        consumer.run(until_end=True)
    topic.send("kk", 10)
    assert seen == []
    if reset == "latest":
        assert topic.drain(store=SqlStore(engine)) == [10, 11]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_with_its_leader_epoch_the_broker_finds_the_cut(new_topic, protocol):
    topic, (reports, hook) = new_topic(), noting(LogCut)
    topic.send("k" * 10)
    topic.drain(PROTOCOLS[protocol])
    with closing(Consumer(topic.config)) as reader:
        [committed] = reader.committed([TopicPartition(topic.name, 0)], 30)
    commit(topic.config, topic.name, 13, leader_epoch=committed.leader_epoch)
    assert topic.drain(PROTOCOLS[protocol], **hook) == []
    topic.send("kk", 10)
    assert topic.drain(PROTOCOLS[protocol], **hook) == [10, 11]
    assert [(each.reached, each.resumed_at, each.is_known) for each in reports] == [(13, 10, True)]


@pytest.mark.own_broker
def test_records_that_a_new_leader_wrote_over_the_cut_are_not_skipped(new_topic, broker):
    topic = new_topic()
    topic.send("k" * 5)
    broker.kill()
    broker.start()  # as a new leader
    topic.send("k" * 5, 5)
    epochs = [record.leader_epoch() for record in read_all(broker.bootstrap, topic.name)]
    assert epochs[4] < epochs[5]
    for progress, expected, cuts in [
        (Checkpoint(5), [5, 6, 7, 8, 9], []),
        (Checkpoint(8), [5, 6, 7, 8, 9], [5]),
        (Checkpoint(8, (2,)), [2, 5, 6, 7, 8, 9], [5]),  # cut among those that were finished ahead
    ]:
        commit(topic.config, topic.name, progress.offset, metadata=progress.encode(), leader_epoch=epochs[4])
        reports, hook = noting(LogCut)
        assert (topic.drain(**hook), [each.resumed_at for each in reports]) == (expected, cuts)


def test_a_new_leader_on_the_embedded_cluster_stops_no_commit(cluster):
    servers, seen = {"bootstrap.servers": cluster.bootstrap_servers}, []
    with Producer(servers | {"partitioner": "single"}) as producer:
        producer.produce("orders", "1")
    cluster.set_leader("orders", 0, 2)
    OrderedConsumer(servers | {"group.id": "g"}, ["orders"], seen.append).run(until_end=True)
    with closing(Consumer(servers | {"group.id": "g"})) as reader:
        assert (len(seen), reader.committed([TopicPartition("orders", 0)], 30)[0].offset) == (1, 1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_records_that_expire_under_a_running_consumer_stop_no_partition(new_topic, broker, protocol):
    topic, seen, release, (reports, hook) = new_topic(2), [], threading.Event(), noting(RecordsExpired)
    topic.send("k" * 100, partition=0)

    def handler(message):
        release.wait() if message.partition() == 0 else None
        seen.append(int(message.value()))

    consumer = topic.start(handler, PROTOCOLS[protocol], max_buffered_records=20, **hook)
    wait_until(lambda: consumer.stats()["buffered"] == 10)
    topic.send("k", 1000, partition=1)
    wait_until(lambda: seen)  # so the full partition has been paused, and what was prefetched is gone
    for done in broker.admin.delete_records([TopicPartition(topic.name, 0, 90)]).values():
        done.result()
    release.set()
    wait_until(lambda: 99 in seen)
    topic.send("k", 1001, partition=1)
    wait_until(lambda: 1001 in seen)
    assert seen == [1000, *range(10), *range(90, 100), 1001]
    assert [report.offsets for report in reports] == [range(10, 90)]


@pytest.mark.own_broker
def test_a_topic_that_had_changed_leader_is_read_when_it_is_made_again(new_topic, broker):
    topics = {protocol: (new_topic(), []) for protocol in PROTOCOLS}
    broker.kill()
    broker.start()
    for protocol, (topic, seen) in topics.items():
        topic.send("k" * 20)
        topic.start(lambda message, seen=seen: seen.append(int(message.value())), PROTOCOLS[protocol])
    for topic, seen in topics.values():
        wait_until(lambda seen=seen: len(seen) == 20, 60)
        recreate(broker, topic)
        topic.send("k" * 50, 20)
    for _, seen in topics.values():
        wait_until(lambda seen=seen: seen == list(range(70)), 60)


def test_a_backlog_of_the_old_topic_is_not_committed_into_the_new_one(new_topic, broker):
    topic, turns, (reports, hook) = new_topic(), threading.Semaphore(1), noting(TopicRecreated)
    topic.send("k" * 100)
    topic.start(lambda message: int(message.value()) >= 100 or turns.acquire(), RARELY, **hook)
    wait_until(lambda: topic.committed() == [1])
    with pytest.MonkeyPatch.context() as patch:  # so that nothing but the commit can find it out
        patch.setattr(identities.Identities, "check_all_if_due", lambda *_: None)
        patch.setattr(troubles.Troubles, "on_error", lambda *_: None)
        recreate(broker, topic)
        wait_until(lambda: turns.release() or reports)
    turns.release(100)
    wait_until(lambda: topic.committed() == [0])


def test_records_wait_while_the_id_cannot_be_checked(new_topic, broker, monkeypatch):
    topic, seen, errors = new_topic(), [], []
    topic.send("k" * 20)
    consumer = topic.start(
        lambda m: seen.append(int(m.value())), RARELY, on_error=lambda e, _: errors.append(e)
    )
    wait_until(lambda: topic.committed() == [20])
    timed_out = KafkaException(KafkaError(KafkaError._TIMED_OUT))
    monkeypatch.setattr(identities.topics, "describe", lambda _, names, *__: dict.fromkeys(names, timed_out))
    recreate(broker, topic)
    topic.send("k" * 50, 20)
    wait_until(lambda: any("id cannot be checked" in str(error) for error in errors))
    monkeypatch.undo()
    wait_until(lambda: len(seen) >= 70)
    consumer.finish()
    assert seen == list(range(70))


@pytest.mark.parametrize("protocol", ["cooperative", "KIP-848"])
def test_no_handler_runs_while_a_stopped_partition_is_assigned_again(
    new_topic, broker, protocol, monkeypatch
):
    """That can answer a revocation, and so hand any partition to another member."""
    topic, running, at_refetch, seen = new_topic(2), set(), [], []
    real = assignment.Assignment.refetch
    monkeypatch.setattr(
        assignment.Assignment, "refetch", lambda *a: at_refetch.append(len(running)) or real(*a)
    )
    topic.send(map(str, range(3000)), partition=1)
    topic.send("kk", 5000, partition=0)
    commit(topic.config, topic.name, 0)
    for done in broker.admin.delete_records([TopicPartition(topic.name, 0, 1)]).values():
        done.result()

    def handler(message):
        running.add(message.value())
        time.sleep(0.005)
        seen.append(int(message.value()))
        running.remove(message.value())

    topic.consumer(handler, PROTOCOLS[protocol]).run(until_end=True)
    assert (sorted(seen), set(at_refetch)) == ([*range(3000), 5001], {0})


def test_until_end_returns_if_its_topic_is_deleted(new_topic, broker):
    topic, deleted = new_topic(), []
    topic.send("k" * 100)

    def handler(message):
        if not deleted:
            deleted.append(broker.delete_topic(topic.name))

    consumer = topic.consumer(handler, max_buffered_records=10)
    consumer.run(until_end=True)
    assert consumer.stats()["handled"] < 100


@pytest.mark.own_broker
def test_a_store_finds_the_cut_with_no_commit_in_kafka(new_topic, broker, engine):
    topic, (reports, hook) = new_topic(), noting(LogCut)
    topic.send("k" * 5)
    assert len(topic.drain(store=SqlStore(engine))) == 5
    broker.admin.delete_consumer_groups([topic.name])[topic.name].result()
    with engine.begin() as connection:  # as if it had also handled three records that the log then lost
        lost = f"UPDATE partitioners_progress_v1 SET next_offset = 8 WHERE topic = '{topic.name}'"
        connection.execute(sa.text(lost))
    broker.kill()
    broker.start()
    topic.send("k" * 5, 5)
    assert topic.drain(store=SqlStore(engine), **hook) == [5, 6, 7, 8, 9]
    assert topic.drain(store=SqlStore(engine), **hook) == []
    assert [(report.reached, report.resumed_at) for report in reports] == [(8, 5)]


@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_a_leader_epoch_is_not_believed_after_a_claim_by_the_first_release(engine):
    store, place = SqlStore(engine), ("group", "topic", 0, Checkpoint(0))
    store.claim(*place)
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE partitioners_leaders_v1 SET leader_epoch = 7"))
    assert store.claim(*place).leader_epoch == 7
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE partitioners_progress_v1 SET epoch = epoch + 1"))
    assert store.claim(*place).leader_epoch is None
