"""`partitioner=managed` against a log of changes that the test writes, as a tool would."""

import asyncio
import json
import subprocess
import sys
import uuid

import confluent_kafka
import pyarrow as pa
import pytest
from confluent_kafka import KafkaError, KafkaException

from partitioners import ConfigError, MetadataError, Producer, SerializingProducer, create
from partitioners.adapters import for_aiokafka, for_kafka_python
from partitioners.adapters.aio import AIOProducer
from partitioners.cluster import logs, offsets
from partitioners.producer import journal
from tests.support.broker import wait_until
from tests.support.clients import read_all

KEYS = [str(number).encode() for number in range(60)]


def crc(key, count=4):
    return confluent_kafka.consistent(key, count)


def java(key, count=4):
    return confluent_kafka.murmur2(key, count)


MOVES = next(key for key in KEYS if crc(key) != java(key))
STAYS = next(key for key in KEYS if crc(key) == java(key))


def cut_off(*_):
    raise KafkaException(KafkaError(KafkaError._TRANSPORT))


def rule(name, count=4, **more):
    return {"version": 1, "partitions": count, "settings": {"partitioner": name, **more}}


class Topic:
    def __init__(self, broker):
        self.broker, self.name = broker, broker.create_topic(4)
        self.log = broker.create_topic(2, self.name + ".placement")
        self.settings = {"bootstrap.servers": broker.bootstrap, "partitioner": "managed", "log_level": 0}
        self.writer = confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap, "linger.ms": 0})
        self.base = self.open = None

    def append(self, value):
        offsets = []
        value = value if isinstance(value, bytes) else json.dumps({"version": 1, "base": self.base, **value})
        self.writer.produce(self.log, value, uuid.uuid4().bytes, 0, lambda _, m: offsets.append(m.offset()))
        self.writer.flush()
        return offsets[0]

    def propose(self, placement, timeout_ms=60_000):
        entry = {"kind": "propose", "rule": placement, "by": "test", "token": "t", "timeout_ms": timeout_ms}
        self.open = self.append(entry)

    def cut(self, placement, after=()):
        targets = range(placement["partitions"] if after else 0)
        fence = {"ends": [], "starts": dict.fromkeys(targets, 0), "after": dict(after), "fenced": [*targets]}
        entry = {"kind": "cut", "rule": placement, "by": "test", "change": self.open, "topic_id": ""}
        self.base, self.open = self.append(entry | fence), None

    def abort(self):
        self.append({"kind": "abort", "change": self.open, "reason": "test"})

    def entries(self, partition):
        records = read_all(self.broker.bootstrap, self.log)
        return [json.loads(record.value()) for record in records if record.partition() == partition]

    def wait_until_ready(self):
        wait_until(lambda: any(lease["ready"] == self.open for lease in self.entries(1)))

    def records(self):
        """Return each one's value, partition and fence, in the order of their values."""
        found = [
            (r.value(), r.partition(), dict(r.headers() or ()).get("partitioners.fence"))
            for r in read_all(self.broker.bootstrap, self.name)
        ]
        return sorted((value, partition, fence and json.loads(fence)) for value, partition, fence in found)

    def fence(self, **body):
        return {"version": 1, "topic": self.name, "topic_id": "", **body}

    def stats(self, producer):
        return producer.stats()["topics"][self.name]


@pytest.fixture
def topic(broker):
    made = Topic(broker)
    made.cut(rule("consistent_random"))
    return made


def test_a_topic_that_never_changed_has_no_header_and_a_closed_producer_no_lease(topic):
    with SerializingProducer(topic.settings | {"client.id": "checkout"}) as producer:
        for key in KEYS:
            producer.produce(topic.name, key, key)
        assert producer.partitioner(topic.name).name == "consistent_random"
    assert topic.records() == sorted((key, crc(key), None) for key in KEYS)
    first, *_, last = topic.entries(1)
    assert (first["length_ms"], last["length_ms"], last["sent"]) == (30_000, 0, len(KEYS))
    assert last["name"].startswith("checkout at ")


def test_a_dropped_producer_gives_up_its_lease(topic):
    Producer(topic.settings).produce(topic.name, "0", MOVES)
    wait_until(lambda: topic.entries(1)[-1]["length_ms"] == 0, 10)
    assert topic.records() == [(b"0", crc(MOVES), None)]


SCRIPT = """
import atexit, sys, time

def late():
    while not producer.stats()["topics"][topic]["held"]:
        producer.produce(topic, "late", "k")
        time.sleep(0.05)
    assert producer.flush(20) == 0

servers, topic, ending = sys.argv[1:]
if ending == "late handler":
    atexit.register(late)
import partitioners
producer = partitioners.Producer({"bootstrap.servers": servers, "partitioner": "managed", "log_level": 0})
producer.produce(topic, "0", "k")
producer.flush()
if ending == "dropped":
    del producer
"""


@pytest.mark.parametrize(("ending", "length_ms"), [("open", 2000), ("dropped", 0), ("late handler", 2000)])
def test_a_program_that_never_closes_leaves_no_long_lease(topic, ending, length_ms):
    command = [sys.executable, "-c", SCRIPT, topic.broker.bootstrap, topic.name, ending]
    assert subprocess.run(command, capture_output=True, timeout=60, check=True).stderr == b""
    assert topic.entries(1)[-1]["length_ms"] == length_ms


def test_a_roll_call_is_answered_at_once(topic):
    with Producer(topic.settings | {"partitioner.lease.ms": 300_000, "linger.ms": 60_000}) as producer:
        producer.produce(topic.name, "0", MOVES)
        producer.flush()
        producer.produce(topic.name, "1", MOVES)
        call = topic.append({"kind": "rollcall"})
        wait_until(lambda: topic.entries(1)[-1]["roll_call"] == call, 10)
        assert [topic.entries(1)[-1][count] for count in ("sent", "backlog")] == [1, 1]


@pytest.mark.parametrize("lost", ["lease", "ends"])
def test_records_that_an_outage_holds_time_out(topic, monkeypatch, caplog, lost):
    own = {"partitioner.lease.ms": 1000} if lost == "lease" else {"partitioner": "java"}
    own |= {"delivery.timeout.ms": 2000, "topic.metadata.refresh.interval.ms": 200}
    errors = []

    def send():
        producer.produce_batch(topic.name, [{"key": key} for key in KEYS], on_delivery=on_delivery)
        return topic.stats(producer)["held"]

    def on_delivery(error, _):
        errors.extend([error.code()] if error else [])

    with Producer(topic.settings | own) as producer, monkeypatch.context() as patch:
        producer.prepare(topic.name)
        patch.setattr(offsets, "high_watermarks", cut_off)
        topic.broker.grow_topic(topic.name, 8)
        wait_until(send)
        held = topic.stats(producer)["held"]
        assert producer.flush(10) == 0
    assert errors == [KafkaError._MSG_TIMED_OUT] * held
    assert "held records time out" in caplog.text


def test_a_placement_topic_that_is_made_again_between_two_renewals_is_read_afresh(topic):
    with Producer(topic.settings | {"partitioner.lease.ms": 1000}) as producer:
        producer.prepare(topic.name)
        wait_until(lambda: len(topic.entries(1)) > 3)
        with producer._Producer__watcher.leases._holders[topic.name]._worker._stepping:
            topic.broker.delete_topic(topic.log)
            topic.broker.create_topic(2, topic.log)
            topic.writer, topic.base = (
                confluent_kafka.Producer({"bootstrap.servers": topic.broker.bootstrap}),
                None,
            )
            topic.cut(rule("java"))
        wait_until(lambda: producer.partitioner(topic.name).name == "java", 15)


@pytest.mark.parametrize("decision", ["cut", "abort"])
def test_only_what_would_move_waits_for_the_decision(topic, decision):
    with Producer(topic.settings) as producer:
        producer.produce(topic.name, "0", MOVES)
        topic.propose(rule("java"))
        topic.wait_until_ready()
        assert topic.records() == [(b"0", crc(MOVES), None)]
        producer.produce(topic.name, "1", MOVES)
        producer.produce_batch(topic.name, [{"key": MOVES, "value": "2"}, {"key": STAYS, "value": "3"}])
        assert producer.produce_columns(topic.name, key=pa.array([STAYS]), value=["4"]) == 1
        producer.produce(topic.name, "5")
        wait_until(lambda: topic.stats(producer)["undelivered"] == 2)
        assert "proposed" in topic.stats(producer)["held_because"]
        topic.cut(rule("java"), {crc(MOVES): 1}) if decision == "cut" else topic.abort()
    fence = topic.fence(after={str(crc(MOVES)): 1})
    expected = [(java(MOVES), fence), (java(MOVES), None)] if decision == "cut" else [(crc(MOVES), None)] * 2
    assert [record[1:] for record in topic.records()[1:5]] == expected + [(crc(STAYS), None)] * 2


def test_a_producer_is_not_ready_while_a_record_is_on_its_way(topic):
    with Producer(topic.settings | {"linger.ms": 60_000, "partitioner.lease.ms": 1500}) as producer:
        producer.produce(topic.name, "0", MOVES)
        topic.propose(rule("java"))
        renewed = len(topic.entries(1)) + 2
        wait_until(lambda: len(topic.entries(1)) > renewed)
        assert {lease["ready"] for lease in topic.entries(1)} == {None}
        producer.flush()
        topic.wait_until_ready()


@pytest.mark.parametrize("way", ["produce", "batch", "columns", "asyncio"])
def test_a_later_producer_sends_the_fence_once_to_each_partition(topic, way):
    topic.propose(rule("java"))
    topic.cut(rule("java"), {0: 7})

    async def send():
        async with AIOProducer(topic.settings) as producer:
            for key in KEYS:
                await producer.produce(topic.name, key, key)

    if way == "asyncio":
        asyncio.run(send())
    with Producer(topic.settings) as producer:
        for key in KEYS * (way == "produce"):
            producer.produce(topic.name, key, key)
        producer.produce_batch(topic.name, [{"key": key, "value": key} for key in KEYS * (way == "batch")])
        producer.produce_columns(topic.name, **dict.fromkeys(["key", "value"], KEYS * (way == "columns")))
    records = read_all(topic.broker.bootstrap, topic.name)
    for partition in range(4):
        there = [record for record in records if record.partition() == partition]
        assert [record.key() for record in there] == [key for key in KEYS if java(key) == partition]
        assert [bool(record.headers()) for record in there] == [True] + [False] * (len(there) - 1)


def test_a_long_fence_points_to_its_cut(topic):
    topic.propose(rule("java"))
    topic.cut(rule("java"), dict.fromkeys(range(1000), 123_456))
    with Producer(topic.settings) as producer:
        producer.produce(topic.name, "0", MOVES)
    assert topic.records() == [(b"0", java(MOVES), topic.fence(cut=topic.base))]


def test_more_partitions_are_used_only_from_their_cut(topic):
    with Producer(topic.settings) as producer:
        producer.prepare(topic.name)
        topic.broker.grow_topic(topic.name, 7)
        producer.produce_batch(topic.name, [{"key": key, "value": b"a" + key} for key in KEYS])
        topic.propose(rule("consistent_random", 7))
        topic.wait_until_ready()
        producer.produce_batch(topic.name, [{"key": key, "value": b"b" + key} for key in KEYS])
        topic.cut(rule("consistent_random", 7), {0: 1})
    expected = {b"a" + key: crc(key) for key in KEYS} | {b"b" + key: crc(key, 7) for key in KEYS}
    assert {value: partition for value, partition, _ in topic.records()} == expected


def test_without_a_lease_keys_wait_and_a_cut_that_was_missed_gets_a_fence_of_its_own(
    topic, monkeypatch, caplog
):
    with Producer(topic.settings | {"partitioner.lease.ms": 2000}) as producer:
        producer.produce(topic.name, "0", MOVES)
        producer.flush()
        with monkeypatch.context() as patch:
            patch.setattr(logs, "append", cut_off)
            wait_until(lambda: producer.produce(topic.name, "1", MOVES) or topic.stats(producer)["held"])
            assert "lease" in topic.stats(producer)["held_because"]
            producer.produce(topic.name, "keyless", partition=None)
            wait_until(lambda: topic.stats(producer)["undelivered"] == 1)
            topic.propose(rule("java"))
            topic.cut(rule("java"), {crc(MOVES): 1})
    before = [record for record in topic.records() if record[1] == crc(MOVES)]
    [(_, partition, fence)] = [record for record in topic.records() if record[2]]
    assert partition == java(MOVES)
    assert fence["after"][str(crc(MOVES))] == len(before) > 1
    assert "cannot be renewed" in caplog.text


@pytest.mark.parametrize(
    ("placement", "timeout_ms", "reason"),
    [
        (rule("java"), 100, "timeout"),
        (rule("os:system"), 60_000, "is data"),
        (rule("absent"), 60_000, "absent"),
    ],
)
def test_producers_abort_what_a_tool_left_open_and_what_they_cannot_build(
    topic, placement, timeout_ms, reason
):
    topic.propose(placement, timeout_ms)
    with Producer(topic.settings) as producer:
        producer.produce(topic.name, "0", MOVES)
    assert topic.records() == [(b"0", crc(MOVES), None)]
    assert reason in topic.entries(0)[-1]["reason"]


def test_a_transaction_ends_under_the_placement_that_it_began_with(topic):
    settings = {"transactional.id": topic.name, "partitioner.lease.ms": 1500}
    with Producer(topic.settings | settings) as producer:
        with producer.transaction():
            producer.produce(topic.name, "0", MOVES)
            topic.propose(rule("java"))
            renewed = len(topic.entries(1)) + 2
            wait_until(lambda: len(topic.entries(1)) > renewed)
            producer.produce(topic.name, "1", MOVES)
            assert producer.flush(30) == 0
            assert {lease["ready"] for lease in topic.entries(1)} == {None}
        topic.wait_until_ready()
        with producer.transaction():  # in which nothing moves
            producer.produce(topic.name, "2", STAYS)
        producer.begin_transaction()
        producer.produce(topic.name, "aborted", STAYS)
        producer.produce(topic.name, "aborted", MOVES)
        assert topic.stats(producer)["held"] == 2
        topic.cut(rule("java"), {0: 1})
        assert producer.flush(30) == 0
        producer.abort_transaction()
        with producer.transaction():
            producer.produce(topic.name, "3", MOVES)
    old = [(b"0", crc(MOVES), None), (b"1", crc(MOVES), None), (b"2", crc(STAYS), None)]
    wait_until(lambda: topic.records() == [*old, (b"3", java(MOVES), topic.fence(after={"0": 1}))])


def test_a_record_that_the_proposed_rule_cannot_place_is_refused_at_once(topic):
    with Producer(topic.settings) as producer:
        producer.prepare(topic.name)
        topic.propose(rule("java", **{"partitioner.route.by": "header:tenant"}))
        topic.wait_until_ready()
        with pytest.raises(ValueError, match="tenant"):
            producer.produce(topic.name, "0", MOVES)
        messages = [{"key": MOVES}]
        assert producer.produce_batch(topic.name, messages) == len(producer) == 0
        assert "tenant" in messages[0]["_error"].str()


def test_a_start_reads_only_the_end_of_a_long_log(topic, monkeypatch, caplog):
    for _ in range(60):
        topic.propose(rule("java"))
        topic.cut(rule("java"), {0: 1})
    for _ in range(40):
        topic.propose(rule("single"))
        topic.abort()
    topic.append(b"hello")
    starts, real = [], journal.Journal._follow
    monkeypatch.setattr(
        journal.Journal, "_follow", lambda self, start: starts.append(start) or real(self, start)
    )
    with Producer(topic.settings) as producer:
        producer.produce(topic.name, "0", MOVES)
    assert topic.records()[0][1] == java(MOVES)
    assert min(starts) == topic.base == 120
    assert "offset 201 is no change of placement" in caplog.text


def test_what_cannot_be_followed_is_an_error_with_its_cure(topic, broker):
    plain = broker.create_topic(4)
    with Producer(topic.settings) as producer:
        with pytest.raises(ConfigError, match=f"partitioners apply {plain}"):
            producer.produce(plain, key="k")
        topic.append({"version": 2})
        with pytest.raises(ConfigError, match=r"offset 1.*Upgrade"):
            producer.produce(topic.name, key="k")
    assert plain + ".placement" not in broker.admin.list_topics(timeout=10).topics


def test_a_placement_for_more_partitions_than_the_topic_has(broker):
    topic = Topic(broker)
    topic.cut(rule("java", 5))
    with Producer(topic.settings) as producer, pytest.raises(ConfigError, match="placement is for 5"):
        producer.prepare(topic.name, timeout=3)


def test_an_outage_at_the_start(connect, cluster):
    cluster.go_down()
    with pytest.raises(MetadataError, match="unreachable"):
        connect({"partitioner": "managed", "partitioner.max.block.ms": 300}).produce("orders", key="k")


@pytest.mark.parametrize("user", [create, for_aiokafka, for_kafka_python])
def test_what_has_no_cluster_refuses_it(user):
    with pytest.raises(ConfigError, match="only our Producer"):
        user(" Managed ")


@pytest.mark.parametrize(
    ("setting", "problem"),
    [("partitioner.base", "partitioners apply"), ("partitioner.lease.ms", "from 1000")],
)
def test_bad_settings(setting, problem):
    with pytest.raises(ConfigError, match=problem):
        Producer({"partitioner": "managed", setting: 4})
