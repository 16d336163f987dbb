"""Parking on the real broker."""

import collections
import json
import logging
import random
import threading

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka import Producer as PlainProducer

from partitioners import ConfigError, admin
from partitioners.cli import commands
from partitioners.consumer import OrderedConsumer, RetryAfter, SqlStore, failures, park_desk, park_log
from partitioners.consumer.errors import Reject
from partitioners.moves.forms import TooNew
from tests.support.broker import wait_until

KEEPS_ALL = {"retention.ms": "-1"}
QUICK = {"retries": 0, "park_retry": 0.1}


@pytest.fixture
def park(broker):
    return broker.create_topic(1, config=KEEPS_ALL)


class Handler:
    """Fails for the numbers in `bad`, and notes the others by key."""

    def __init__(self, *bad, error=ValueError):
        self.bad, self.error = set(bad), error
        self.seen, self.failures = collections.defaultdict(list), 0

    def __call__(self, given, *_):
        messages = given if isinstance(given, list) else [given]
        if self.bad & {int(message.value()) for message in messages}:
            self.failures += 1
            raise self.error("no such account")
        for message in messages:
            self.seen[message.key()].append(int(message.value()))

    @property
    def count(self):
        return sum(map(len, list(self.seen.values())))


def parked(topic, park, group=None):
    found = admin.list_parked(park, group or topic.name, topic.servers)
    return [(each.key, each.records, each.state) for each in found.keys]


def records_of(broker, name):
    reader, found = Consumer({"bootstrap.servers": broker.bootstrap, "group.id": "reader"}), []
    end = reader.get_watermark_offsets(TopicPartition(name, 0), 30)[1]
    reader.assign([TopicPartition(name, 0, 0)])
    while len(found) < end:
        found += reader.consume(end - len(found), 0.1)
    reader.close()
    return found


def test_30000_healthy_records_flow_past_a_busy_stuck_key_which_comes_back_in_order(new_topic, park, caplog):
    caplog.set_level(logging.INFO, "partitioners.consumer")
    topic, handler = new_topic(), Handler(0)
    topic.send("stuck" if n % 2 == 0 else f"k{n % 1000}" for n in range(60_000))
    consumer = topic.start(handler, park=park, **QUICK)
    wait_until(lambda: topic.committed() == [60_000], 120)
    assert (handler.count, handler.seen[b"stuck"]) == (30_000, [])
    assert parked(topic, park) == [(b"stuck", 30_000, "failing")]
    assert consumer.stats()["buffered"] <= 1

    sent, is_back = [60_000], threading.Event()

    def keep_it_busy():
        producer = PlainProducer(topic.servers | {"enable.idempotence": True})
        while not is_back.wait(0.001):
            producer.produce(topic.name, str(sent[0]), "stuck")
            sent[0] += 1
        producer.flush()

    sender = threading.Thread(target=keep_it_busy)
    sender.start()
    handler.bad.clear()
    try:
        wait_until(lambda: "is back" in caplog.text, 120)
    finally:
        is_back.set()
        sender.join()
    wait_until(lambda: handler.count >= sent[0], 60)
    consumer.finish()
    assert handler.seen[b"stuck"] == [*range(0, 60_000, 2), *range(60_000, sent[0])]
    assert parked(topic, park) == []
    assert f"the key 'stuck' of {topic.name} [0] is parked in {park}" in caplog.text
    assert "tried again" in caplog.text


def test_a_dead_letter_topic_alone_lets_later_records_pass(new_topic, broker):
    topic, handler = new_topic(), Handler(0)
    topic.send("aaa")
    topic.consumer(handler, dead_letter=broker.create_topic(1), retries=0).run(until_end=True)
    assert handler.seen[b"a"] == [1, 2]


@pytest.mark.parametrize("how", [{}, {"batch_size": 3}])
def test_a_later_run_keeps_the_key_parked_and_replays_records_as_they_were(new_topic, park, how):
    topic, handler, replayed = new_topic(), Handler(1, 4), []
    topic.send(["a", "a", "b", "a", None, None], headers=[("h", b"1"), ("h", None)], timestamp=1234)
    topic.consumer(handler, park=park, retries=0, **how).run(until_end=True)
    topic.send("ab", first=6, headers=[("h", b"1"), ("h", None)], timestamp=1234)
    handler.bad.clear()
    topic.consumer(handler, park=park, **how).run(until_end=True)  # before the next try is due
    assert handler.seen == {b"a": [0], b"b": [2, 7]}
    assert sorted(parked(topic, park), key=str) == [(None, 2, "failing"), (b"a", 3, "failing")]

    def look(given):
        for m in given if how else [given]:
            replayed.append((m.key(), m.offset(), m.topic(), m.partition(), m.timestamp(), m.headers()))

    topic.consumer(look, park=park, park_retry=0, **how).run(until_end=True)
    rest = topic.name, 0, (1, 1234), [("h", b"1"), ("h", None)]
    assert [each for each in replayed if each[0]] == [(b"a", offset, *rest) for offset in (1, 3, 6)]
    assert [each for each in replayed if not each[0]] == [(None, offset, *rest) for offset in (4, 5)]


def test_an_async_handler_is_parked_by_its_order_field(new_topic, park):
    topic, handler = new_topic(), Handler(0)
    topic.send(["acme:1", "globex:1", "acme:2"])

    async def handle(message):
        handler(message)

    consumer = topic.start(handle, park=park, order="prefix", **QUICK)
    wait_until(lambda: topic.committed() == [3])
    assert (parked(topic, park), list(handler.seen)) == ([(b"acme", 2, "failing")], [b"globex:1"])
    handler.bad.clear()
    wait_until(lambda: handler.count == 3)
    consumer.finish()
    assert list(handler.seen) == [b"globex:1", b"acme:1", b"acme:2"]


def test_many_parked_keys_that_fail_together_are_no_outage(new_topic, park):
    topic, handler, errors = new_topic(), Handler(*range(8), error=Reject), []
    topic.send("abcdefgh")
    topic.consumer(handler, park=park).run(until_end=True)
    handler.error = ValueError
    topic.consumer(handler, park=park, park_retry=0, on_error=lambda e, _: errors.append(e)).run(
        until_end=True
    )
    assert {type(error) for error in errors} == {ValueError}
    assert len(errors) >= 8


def test_the_commands_list_retry_and_skip(new_topic, park, broker, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    topic, handler, dead = new_topic(), Handler(0, 1), broker.create_topic(1)
    topic.send([b"\x1b[2J", "b", b"\x1b[2J", "b"])

    def run(command, *more):
        status = commands.run(["parked", command, park, "-g", topic.name, "-b", broker.bootstrap, *more])
        return status, "".join(capsys.readouterr())

    assert "has never used" in run("list")[1]
    consumer = topic.start(handler, park=park, dead_letter=dead, retries=0, park_retry=3600)
    wait_until(lambda: topic.committed() == [4])
    shown = run("list")[1]
    assert [text in shown for text in ("hex:1b5b324a", "no such account", "\x1b")] == [True, True, False]
    assert [each["records"] for each in json.loads(run("list", "--json")[1])["keys"]] == [2, 2]
    assert run("skip", "-k", "c", "-y")[0] == run("skip", "-y")[0] == 2
    handler.bad = {0}
    assert run("retry", "-k", "b")[0] == run("skip", "-k", "hex:1b5b324a", "-y")[0] == 0
    wait_until(lambda: handler.count == 3)
    consumer.finish()
    assert handler.seen == {b"b": [1, 3], b"\x1b[2J": [2]}
    [letter] = records_of(broker, dead)
    assert (letter.value(), dict(letter.headers())["partitioners.origin.topic"]) == (
        b"0",
        topic.name.encode(),
    )
    assert "No key is parked" in run("list")[1]


def test_a_rejected_record_is_a_dead_letter_if_there_is_such_a_topic(new_topic, park, broker):
    topic, handler, dead = new_topic(), Handler(0, error=Reject), broker.create_topic(1)
    topic.send("aa")
    topic.consumer(handler, park=park, dead_letter=dead).run(until_end=True)
    assert (handler.seen, parked(topic, park), len(records_of(broker, dead))) == ({b"a": [1]}, [], 1)


def test_groups_share_a_topic_and_start_from_a_summary(new_topic, park, broker, monkeypatch):
    monkeypatch.setattr(park_desk, "SUMMARY_EVERY", 20)
    monkeypatch.setattr(park_log, "_FIRST_SPAN", 4)
    topic, other = new_topic(), {"group.id": f"other-{park}"}
    topic.send("a" * 100 + "b" * 100)
    topic.consumer(Handler(0), park=park, retries=0).run(until_end=True)
    topic.consumer(Handler(100), other, park=park, retries=0).run(until_end=True)
    assert parked(topic, park) == [(b"a", 100, "failing")]
    assert parked(topic, park, other["group.id"]) == [(b"b", 100, "failing")]
    assert topic.drain(park=park, park_retry=0) == list(range(100))
    needed = [admin.list_parked(park, g, topic.servers).needed_from for g in (topic.name, other["group.id"])]
    assert min(needed) > 100
    [deleted] = broker.admin.delete_records([TopicPartition(park, 0, min(needed))]).values()
    deleted.result()
    assert topic.drain(other, park=park, park_retry=0) == list(range(100, 200))


def test_deleted_records_are_reported_and_hold_their_key_until_it_is_skipped(
    new_topic, park, broker, monkeypatch
):
    monkeypatch.setattr(park_desk, "SUMMARY_EVERY", 5)
    topic, errors = new_topic(), []
    topic.send("a" * 10)
    consumer = topic.start(Handler(0), park=park, retries=0)
    wait_until(lambda: topic.committed() == [10] and len(records_of(broker, park)) > 11)
    consumer.finish()
    [deleted] = broker.admin.delete_records([TopicPartition(park, 0, 4)]).values()  # a claim, and 3 records
    deleted.result()
    assert topic.drain(park=park, park_retry=0, on_error=lambda error, _: errors.append(str(error))) == []
    assert "3 parked record(s) of the key 'a'" in errors[0]
    admin.skip_parked(park, topic.name, topic.servers, key="a")
    assert topic.drain(park=park) == list(range(3, 10))


def test_foreign_records_are_reported_and_a_later_version_stops_the_run(new_topic, park):
    topic, errors = new_topic(), []
    topic.send("a")
    producer, group = PlainProducer(topic.servers), ("partitioners.park.group", topic.name)
    producer.produce(park, "not ours")
    for text in (None, "[]", '{"version":1,"kind":"parked"}', '{"version":1,"kind":"other"}'):
        producer.produce(park, headers=[group, ("partitioners.park", text)])
    producer.flush()
    assert topic.drain(park=park, on_error=lambda error, _: errors.append(str(error))) == [0]
    assert [error.split(" of the park topic")[0] for error in errors] == [f"offset {n}" for n in range(5)]
    producer.produce(park, headers=[group, ("partitioners.park", '{"version":2}')])
    producer.flush()
    with pytest.raises(TooNew, match="Upgrade"):
        topic.drain(park=park)


def test_a_record_that_the_topic_refuses_stays_uncommitted(new_topic, broker):
    topic = new_topic()
    park = broker.create_topic(1, config=KEEPS_ALL | {"max.message.bytes": "2000"})
    topic.send("a", headers={"noise": random.Random(1).randbytes(4000)})
    with pytest.raises(Exception, match="Raise its max"):
        topic.consumer(Handler(0), park=park, retries=0, drain_timeout=0.2).run(until_end=True)
    assert topic.committed() == [0]


@pytest.mark.parametrize("failures", [0, 1], ids=["live", "replayed"])
def test_an_attempt_that_fails_after_its_commit_takes_effect_once(new_topic, park, engine, failures):
    """As when `handler_timeout` cancels a task that waits for the answer to its COMMIT."""
    topic, calls = new_topic(), []
    topic.send("aa")

    def handle(message, connection):
        calls.append(message.offset())
        if len(calls) <= failures:
            raise ValueError
        connection.execute(sa.text(f"INSERT INTO effects VALUES ('{topic.name}', {int(message.value())})"))

    class Unanswered(SqlStore):
        def handle(self, *arguments):
            before = len(calls)
            super().handle(*arguments)
            if before == failures < len(calls):
                raise TimeoutError

    topic.start(handle, park=park, store=Unanswered(engine), **QUICK)
    wait_until(lambda: 1 in engine.effects(topic.name))
    assert engine.effects(topic.name) == [0, 1]


def test_a_replay_shares_the_ids_of_dedupe(new_topic, park, engine):
    topic, bad = new_topic(), {0}
    for number, (key, name) in enumerate(["ax", "ax", "ay", "bz", "az"]):
        topic.send(key, first=number, headers={"id": name})

    def handle(message, connection):
        connection.execute(sa.text(f"INSERT INTO effects VALUES ('{topic.name}', {int(message.value())})"))
        if int(message.value()) in bad:
            raise ValueError

    how = {"park": park, "retries": 0, "store": SqlStore(engine), "dedupe": "header:id"}
    topic.consumer(handle, **how).run(until_end=True)
    assert engine.effects(topic.name) == [3]
    bad.clear()
    topic.consumer(handle, park_retry=0, **how).run(until_end=True)
    assert engine.effects(topic.name) == [0, 2, 3]


@pytest.mark.parametrize("config", [{}, KEEPS_ALL | {"cleanup.policy": "compact"}])
def test_a_topic_that_would_lose_records_is_refused(new_topic, broker, config):
    with pytest.raises(ConfigError, match=r"--add-config cleanup\.policy=delete,retention\.ms=-1"):
        new_topic().drain(park=broker.create_topic(1, config=config))


def test_a_pattern_that_covers_the_park_topic_is_refused(new_topic, park):
    with pytest.raises(ConfigError, match="covers the park topic"):
        OrderedConsumer(new_topic().config, [f"^({park})$"], print, park=park).run()


@pytest.mark.parametrize(
    ("how", "problem"),
    [
        ({"delivery": "at_most_once"}, "at_most_once"),
        ({"order": "partition"}, "whole partition"),
        ({"dead_letter": "parked"}, "two topics"),
        ({"park": "orders"}, "only parking may read"),
        ({"park": ""}, "name"),
    ],
)
def test_settings_that_cannot_work_are_refused(broker, how, problem):
    config = {"bootstrap.servers": broker.bootstrap, "group.id": "refused"}
    with pytest.raises(ConfigError, match=problem):
        OrderedConsumer(config, ["orders"], print, **{"park": "parked"} | how).run()


def test_a_key_that_asks_to_wait_is_parked_once_it_has_filled_the_buffer(new_topic, park, monkeypatch):
    monkeypatch.setattr(failures, "CLOG_PATIENCE", 0.2)
    topic, handled = new_topic(), []
    topic.send(["busy", "other"] * 300)

    def handler(message):
        if message.key() == b"busy":
            raise RetryAfter(0.05)
        handled.append(message)

    consumer = topic.start(handler, park=park, max_buffered_records=100)
    wait_until(lambda: len(handled) == 300)
    assert [each["key"] for each in consumer.stats()["parked_keys"]] == ["busy"]
    consumer.finish()
