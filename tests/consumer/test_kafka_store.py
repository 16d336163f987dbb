"""KafkaStore on the real broker, judged by what a reader of committed records sees."""

import asyncio
import itertools
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from partitioners import ConfigError, Producer, admin
from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.send.backports import new_message
from partitioners.consumer import KafkaStore, OrderedConsumer, Reject, kafka_store_commits, kafka_store_writer
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Revoked
from partitioners.consumer.kafka_store_outbox import Backlog, Outbox
from partitioners.consumer.partition import Partition
from tests.guarantees.checker import EXACTLY_ONCE, Fault, check, faults
from tests.support.broker import wait_until
from tests.support.clients import read_all
from tests.support.member import PROTOCOLS
from tests.support.relaying import copier, fill, store, written

STEADY = {"session.timeout.ms": 30_000}


@pytest.fixture
def output(broker):
    return broker.create_topic(2)


def run(topic, handler, settings=None, config=None, **options):
    options = {"store": store(**settings or {}), "backoff": 0.001, **options}
    topic.consumer(handler, STEADY | (config or {}), **options).run(until_end=True)


def fails_once(output):
    tried = set()

    def handler(messages, producer):
        messages = messages if isinstance(messages, list) else [messages]
        for message in messages:
            producer.produce(output, message.value(), message.key())
        if fresh := {n for message in messages if (n := int(message.value())) % 37 == 0} - tried:
            tried.update(fresh)
            raise OSError("after producing")

    return handler


@pytest.mark.parametrize("kind", ["threads", "batches", "tasks"])
def test_a_failed_attempts_output_is_never_seen(broker, new_topic, output, kind):
    topic, handler = new_topic(3), fails_once(output)
    sent = fill(topic, 600, 20)

    async def awaiting(message, producer):
        await asyncio.sleep(0)
        handler(message, producer)

    run(topic, awaiting if kind == "tasks" else handler, batch_size=10 if kind == "batches" else None)
    check(sent, written(broker, output), EXACTLY_ONCE)
    assert sum(topic.committed()) == 600


def test_a_plain_producer_repeats_a_failed_attempts_output(broker, new_topic, output):
    topic, handler = new_topic(3), fails_once(output)
    sent = fill(topic, 600, 20)
    with Producer(topic.servers | {"partitioner": "java"}) as producer:
        run(topic, lambda message: handler(message, producer), store=None)
    assert Fault.REPEATED in faults(sent, written(broker, output))


def test_records_that_passed_a_stuck_one_are_not_handled_again(broker, new_topic, output):
    topic = new_topic()
    sent = fill(topic, 100, 10)

    def stuck_on_3(message, producer):
        copier(output)(message, producer)
        if message.value() == b"3":
            raise OSError

    consumer = topic.start(stuck_on_3, STEADY, store=store(), retries=10**6)
    wait_until(lambda: len(written(broker, output)) == 90)
    consumer.finish()
    with closing(Consumer(topic.servers | {"group.id": topic.name})) as reader:
        [commit] = reader.committed([TopicPartition(topic.name, 0)], 30)
    assert (commit.offset, commit.metadata[:6], commit.leader_epoch) == (3, "kp1:3:", 0)
    run(topic, copier(output))
    check(sent, written(broker, output), EXACTLY_ONCE)


def test_a_bad_record_fails_only_its_attempt(broker, new_topic, output):
    topic, dead, errors, producers = new_topic(), broker.create_topic(1), {}, []
    bad = [
        ({"value": bytes(2_000_000)}, KafkaException, "message.max.bytes"),
        ({"value": 7}, TypeError, "value must be bytes"),
        ({"value": "\ud800"}, UnicodeEncodeError, "surrogates"),
        ({"headers": ["ab"]}, TypeError, "headers must be"),
        ({"timestamp": -5}, ValueError, "timestamp"),
        ({"partition": 2}, ValueError, "no partition 2"),
        ({"key": "XX:1"}, ValueError, "XX"),
        ({"topic": f"{output}.absent"}, KafkaException, "does not exist"),
    ]
    topic.send(["BJ:1"] * (2 * len(bad) + 1))

    def handler(message, producer):
        producers.append(producer)
        producer.produce(output, message.value(), message.key())
        if message.offset() % 2:
            producer.produce(**{"topic": output, "key": "BJ:2"} | bad[message.offset() // 2][0])

    settings = {"partitioner": "region", "partitioner.regions": "BJ=1", "partitioner.max.block.ms": 1500}
    note = lambda error, message: message and errors.update({message.offset() // 2: error})  # noqa: E731
    run(topic, handler, settings, retries=0, dead_letter=dead, on_error=note)
    for number, (_, kind, text) in enumerate(bad):
        assert isinstance(errors[number], kind)
        assert text in str(errors[number])
    assert [number for _, number in written(broker, output)] == list(range(0, 17, 2))
    assert [number for _, number in written(broker, dead)] == list(range(1, 17, 2))
    with pytest.raises(RuntimeError, match="attempt has ended"):
        producers[0].produce(output, b"late")


def test_a_record_arrives_as_it_was_when_produced(broker, new_topic, output):
    topic = new_topic()
    topic.send(["k"])

    def handler(message, producer):
        value, headers = bytearray(b"paid"), [("trace", "7"), ("empty", None)]
        producer.produce(output, value, "k", 1, timestamp=1_700_000_000_000, headers=headers)
        value[:], headers[:] = b"void", []

    run(topic, handler)
    [record] = read_all(broker.bootstrap, output)
    assert (record.value(), record.partition(), record.timestamp()[1]) == (b"paid", 1, 1_700_000_000_000)
    assert record.headers() == [("trace", b"7"), ("empty", None)]


def test_a_cancelled_attempt_leaves_no_output_unless_it_has_returned(broker, new_topic, output):
    topic, dead = new_topic(), broker.create_topic(1)
    topic.send(["k"] * 3)

    async def handler(message, producer):
        producer.produce(output, message.value(), message.key())
        if message.offset() > 0:
            asyncio.current_task().cancel()
        if message.offset() == 1:
            await asyncio.sleep(0)

    run(topic, handler, retries=0, dead_letter=dead)
    assert (written(broker, output), written(broker, dead)) == ([("k", 0), ("k", 2)], [("k", 1)])


def test_a_record_that_the_broker_refuses_stops_the_run_and_loses_nothing(broker, new_topic):
    topic, output = new_topic(), broker.create_topic(1, config={"max.message.bytes": 5000})
    sent = fill(topic, 3, 1)

    def too_large(message, producer):
        padding = {"padding": bytes(9000 * (message.offset() == 2))}
        producer.produce(output, message.value(), message.key(), headers=padding)

    with pytest.raises(KafkaException, match="did not take a record") as raised:
        run(topic, too_large, {"batch.num.messages": 1, "log_level": 0})
    assert f"offset 2 of {topic.name} [0]" in raised.value.__notes__[0]
    assert "max.message.bytes" in raised.value.__notes__[1]
    run(topic, copier(output))
    check(sent, written(broker, output), EXACTLY_ONCE)


@pytest.fixture
def before(monkeypatch):
    """Maps the name of a call on the store's producer to what runs in its place, given the real one."""
    stand_ins = {}

    class Watched(Producer):
        def send_offsets_to_transaction(self, *arguments):
            self._call("send_offsets", super().send_offsets_to_transaction, arguments)

        def commit_transaction(self, *arguments):
            self._call("commit", super().commit_transaction, arguments)

        def _call(self, name, real, arguments):
            stand_ins.get(name, lambda call: call())(lambda: real(*arguments))

    monkeypatch.setattr(kafka_store_writer, "Producer", Watched)
    return stand_ins


def test_output_is_bounded_while_a_commit_waits(broker, new_topic, output, before):
    topic, may_commit, handled = new_topic(), threading.Event(), []
    sent = fill(topic, 600, 20)

    def handler(message, producer):
        handled.append(message.offset())
        copier(output)(message, producer)

    before["commit"] = lambda call: (not handled or may_commit.wait(60)) and call()
    small_queue = store(**{"queue.buffering.max.messages": 7})
    turns = itertools.count()
    config = STEADY | {
        "statistics.interval.ms": 20,
        "stats_cb": lambda _: len(handled) >= 100 and next(turns),
    }
    consumer = topic.start(handler, config, store=small_queue, workers=4, max_buffered_records=100)
    wait_until(lambda: len(handled) >= 100 and consumer.stats() and next(turns) > 60, what="many more polls")
    assert len(handled) <= 100 + 2 * 4
    may_commit.set()
    wait_until(lambda: topic.committed() == [600])
    consumer.finish()
    check(sent, written(broker, output), EXACTLY_ONCE)


def test_offsets_that_never_get_an_answer_stall_nothing(broker, new_topic, output, before):
    """librdkafka's call ignores its timeout when the group's coordinator has just died."""
    topic, handled, is_over = new_topic(2), [], threading.Event()
    sent = fill(topic, 200, 10)

    def hang(call):
        call()
        if handled:
            del before["send_offsets"]
            is_over.wait()

    def handler(message, producer):
        copier(output)(message, producer)
        handled.append(message.offset())

    before["send_offsets"] = hang
    consumer = topic.start(handler, STEADY, store=store(**{"transaction.timeout.ms": 3000}))
    try:
        wait_until(lambda: "send_offsets" not in before and sum(topic.committed()) == 200, 60)
        consumer.finish()
    finally:
        is_over.set()
    check(sent, written(broker, output), EXACTLY_ONCE)


@pytest.mark.parametrize("fault", ["aborted", "fenced", "unknown and committed", "unknown and not"])
def test_a_failed_transaction_loses_and_repeats_nothing(broker, new_topic, output, before, fault):
    topic, errors, handled = new_topic(2), [], []
    sent, step = fill(topic, 200, 10), "commit" if fault.startswith("unknown") else "send_offsets"

    def fail(call):
        if not handled:
            return call()
        del before[step]
        if fault == "fenced":  # as when the broker ends a transaction that took too long
            with Producer(
                topic.servers | {"partitioner": "java", "transactional.id": f"{topic.name}:a"}
            ) as rival:
                rival.init_transactions(30)
            return call()
        if fault != "unknown and not":
            call()
        raise KafkaException(KafkaError(KafkaError.UNKNOWN, "injected"))

    def handler(message, producer):
        copier(output, 0.01)(message, producer)
        handled.append(message.offset())

    before[step] = fail
    config = STEADY | {"log_level": 0} | ({"group.instance.id": "a"} if fault == "fenced" else {})
    consumer = topic.start(
        handler, config, store=store(), on_error=lambda error, _: errors.append(str(error))
    )
    wait_until(lambda: sum(topic.committed()) == 200 and errors, 60)
    consumer.finish()
    check(sent, written(broker, output), EXACTLY_ONCE)
    assert any("a transaction failed" in error for error in errors)
    assert any("starts again" in error for error in errors) == (step == "commit")
    assert step == "commit" or len(handled) == 200


@pytest.mark.matrix
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_broker_refuses_a_zombie_that_knows_nothing_of_its_loss(
    broker, new_topic, output, before, monkeypatch, protocol
):
    topic, handled = new_topic(), []
    sent = fill(topic, 20, 4)
    topic.config = topic.servers | {"group.id": topic.name, "log_level": 0} | PROTOCOLS[protocol]
    is_frozen, may_commit, may_poll, outcome = (
        threading.Event(),
        threading.Event(),
        threading.Event(),
        Future(),
    )

    def stalling(commits, soon=kafka_store_commits.KafkaCommits.soon):
        if is_frozen.is_set() and threading.current_thread() is not threading.main_thread():
            may_poll.wait(60)
        soon(commits)

    def freeze(call):
        if not handled:
            return call()
        del before["send_offsets"]
        is_frozen.set()
        may_commit.wait(60)
        try:
            outcome.set_result(call())
        except KafkaException as error:
            outcome.set_result(error.args[0].code())
            raise

    def handler(message, producer):
        copier(output)(message, producer)
        handled.append(message.offset())

    before["send_offsets"] = freeze
    monkeypatch.setattr(kafka_store_commits.KafkaCommits, "soon", stalling)
    config = {"max.poll.interval.ms": 6000}
    topic.start(handler, config, store=store(**{"transaction.timeout.ms": 60_000}))
    assert is_frozen.wait(60)
    topic.consumer(copier(output), store=store()).run(until_end=True)
    may_commit.set()
    assert outcome.result(60) in (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.ILLEGAL_GENERATION)
    may_poll.set()
    check(sent, wait_until(lambda: written(broker, output)), EXACTLY_ONCE)


def test_a_member_that_joins_during_the_last_transaction_fails_no_stop(broker, new_topic, output, before):
    topic, config = new_topic(), PROTOCOLS["cooperative"] | STEADY
    sent, has_joined, refusals = fill(topic, 1, 1), threading.Event(), []

    def overtake(call):
        del before["send_offsets"]
        other.subscribe([topic.name], on_assign=lambda *_: has_joined.set())
        wait_until(lambda: other.poll(0.02) or has_joined.is_set())
        try:
            call()
        except KafkaException as error:
            refusals.append(error.args[0].code())
            raise

    def handler(message, producer):
        consumer.stop()
        before["send_offsets"] = overtake
        copier(output)(message, producer)

    consumer = topic.consumer(handler, config, store=store())
    with closing(Consumer(topic.config | config)) as other:
        consumer.run()
    assert refusals == [KafkaError.ILLEGAL_GENERATION]
    check(sent, written(broker, output), EXACTLY_ONCE)


def test_an_open_transaction_on_another_members_partition_delays_no_assignment(broker, new_topic, output):
    topic, assigned = new_topic(2), Future()
    reading = topic.config | STEADY | {"client.id": "a", "partition.assignment.strategy": "range"}
    with (
        closing(Consumer(reading)) as other,
        Producer(topic.servers | {"partitioner": "java", "transactional.id": topic.name}) as producer,
        producer.transaction(),
    ):
        other.subscribe([topic.name])
        wait_until(lambda: other.poll(0.02) or other.assignment())
        first = [TopicPartition(topic.name, 0, 0)]
        producer.send_offsets_to_transaction(first, other.consumer_group_metadata(), 30)
        note = lambda _, partitions: assigned.set_result([each.partition for each in partitions])  # noqa: E731
        consumer = topic.start(copier(output), STEADY | {"client.id": "b"}, store=store(), on_assign=note)
        wait_until(lambda: other.poll(0.02) or assigned.done())
        consumer.finish()
    assert assigned.result() == [1]


def test_the_handler_gets_decoded_records(broker, new_topic, output):
    topic = new_topic()
    topic.send(["k"] * 3)

    def double(message, producer):
        producer.produce(output, str(2 * message.value()), message.key())

    run(topic, double, config={"value.deserializer": lambda data, _: int(data)})
    assert written(broker, output) == [("k", 0), ("k", 2), ("k", 4)]


def test_a_consumer_outside_its_group_is_known_by_its_metadata():
    with closing(Consumer({"group.id": "g", "log_level": 0})) as consumer:
        assert kafka_store_commits.generation_in(consumer.consumer_group_metadata()) == -1


def test_a_topic_that_is_made_again_is_relayed_from_its_start(broker, new_topic, output):
    topic = new_topic()
    fill(topic, 20, 4)
    consumer = topic.start(copier(output), STEADY, store=store())
    wait_until(lambda: topic.committed() == [20])
    broker.delete_topic(topic.name)
    broker.create_topic(1, topic.name)
    sent = fill(topic, 50, 4, first=20)
    wait_until(lambda: topic.committed() == [30], 60)
    consumer.finish()
    check(sent, written(broker, output), EXACTLY_ONCE)


def test_after_a_cut_log_only_the_output_that_the_new_start_passes_is_owed():
    routes = SimpleNamespace(largest=1000, check=lambda output: None)
    outbox = Outbox(backlog := Backlog(Scheduler(), 4, 1000), routes)
    outbox.owner = old = Partition("orders", 0, Checkpoint(0))
    for offset in range(4):
        with outbox.attempt(old, [new_message("orders", 0, offset)]) as attempt:
            attempt.produce("payments", b"due")
        outbox.keep(old, attempt)
    assert backlog.is_full
    outbox.restart(Checkpoint(3, (1,)))
    assert (sorted(each.offsets for each in outbox.due), backlog.is_full) == ([[0], [2]], False)
    with pytest.raises(Revoked):
        outbox.keep(old, attempt)


def test_a_transactional_id_that_is_shared_is_an_error(broker, new_topic, output):
    topic = new_topic()
    topic.send(["k"])
    own = {"transactional.id": topic.name, "log_level": 0}

    def handler(message, producer):
        with Producer(topic.servers | own | {"partitioner": "java"}) as rival:
            rival.init_transactions(30)
        copier(output)(message, producer)

    with pytest.raises(KafkaException) as raised:
        run(topic, handler, own)
    assert "Give each process its own" in raised.value.__notes__[-1]
    assert (written(broker, output), topic.committed()) == ([], [0])


def test_keys_that_move_in_the_input_and_the_output_stay_in_order(broker, new_topic):
    topic, output = new_topic(3), new_topic(3)
    numbers, keys = iter(range(900)), 30
    for each in (topic, output):
        admin.apply(each.name, each.servers | {"partitioner": "consistent_random"})

    with Producer(topic.servers | {"partitioner": "managed"}) as producer:

        def send():
            for number in itertools.islice(numbers, 300):
                producer.produce(topic.name, str(number), f"k{number % keys}")
            producer.flush()

        send()
        assert admin.apply(topic.name, topic.servers | {"partitioner": "java"}).status == "cut"
        send()
        consumer = topic.start(copier(output.name, 0.005), STEADY, store=store(partitioner="managed"))
        wait_until(lambda: written(broker, output.name))
        assert admin.apply(output.name, output.servers | {"partitioner": "java"}).status == "cut"
        send()
    wait_until(lambda: sum(topic.committed()) == 900, 60)
    consumer.finish()
    seen = []
    output.consumer(lambda m: seen.append((m.key().decode(), int(m.value()))), STEADY).run(until_end=True)
    check({f"k{key}": list(range(key, 900, keys)) for key in range(keys)}, seen, EXACTLY_ONCE)
    homes = Counter(
        key for key, _ in {(r.key(), r.partition()) for r in read_all(broker.bootstrap, output.name)}
    )
    assert max(homes.values()) == 2


def test_a_rejected_record_stops_the_run_after_the_output_before_it(broker, new_topic, output):
    topic = new_topic()
    topic.send(["k"] * 3)

    def handler(message, producer):
        copier(output)(message, producer)
        if message.offset() == 2:
            raise Reject

    with pytest.raises(Reject):
        run(topic, handler)
    assert (written(broker, output), topic.committed()) == ([("k", 0), ("k", 1)], [2])


@pytest.mark.parametrize(
    ("settings", "options", "text"),
    [
        ("java", {}, "a producer's settings"),
        ({}, {}, "partitioner"),
        ({"partitioner": "java", "on_delivery": print}, {}, "on_commit"),
        ({"partitioner": "java", "enable.idempotence": False}, {}, "need idempotence"),
        ({"partitioner": "java"}, {"dedupe": "key"}, "needs SqlStore"),
        ({"partitioner": "java"}, {"delivery": "at_most_once"}, "at_most_once"),
    ],
)
def test_what_cannot_work_is_refused(settings, options, text):
    with pytest.raises(ConfigError, match=text):
        OrderedConsumer({"group.id": "g"}, ["orders"], print, store=KafkaStore(settings), **options)


def test_parking_is_refused(broker, new_topic, output):
    with pytest.raises(ConfigError, match="park"):
        run(new_topic(), print, park=output)


def test_it_needs_no_sqlalchemy():
    code = "import sys; from partitioners.consumer import KafkaStore; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
