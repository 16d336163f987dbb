"""Fences, in headers and in a managed topic's cuts, on real Kafka."""

import logging
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from partitioners.cluster import logs
from partitioners.consumer import FenceIgnored, FenceUnreadable, SqlStore, ends, gatekeeper, intake, surveys
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.partition import Partition
from partitioners.moves import gates
from tests.consumer.fenced import Handler, cut_log, fence, metadata, wait_for_waits, write
from tests.support.broker import wait_until
from tests.support.clients import read_all

SWITCH = ("partitioners.switch", b"1:1")
NEVER = 3600


def two_members(topic, handler, until_end=False, **options):
    """Return a member for each of two partitions, in the partitions' order."""
    owners, pool = {}, ThreadPoolExecutor(2)

    def on_assign(member, partitions):
        owners[member] = [each.partition for each in partitions]

    for _ in range(2):
        member = topic.consumer(handler, on_assign=on_assign, **options)
        topic.started.append(member)
        member.running = pool.submit(member.run, until_end=until_end)
    pool.shutdown(wait=False)
    wait_until(lambda: sorted(owners.values()) == [[0], [1]], what="a partition each")
    return sorted(owners, key=owners.get)


@pytest.fixture
def surveyed(monkeypatch):
    plans, follow = [], surveys.Surveys._follow
    monkeypatch.setattr(surveys.Surveys, "_follow", lambda *args: plans.append(args) or follow(*args))
    return plans


def test_without_a_fence_of_its_own_topic_a_moved_key_overtakes(new_topic):
    topic, handler = new_topic(2), Handler()
    copied = [fence(topic, {0: 1}, topic_id="another-id"), ("partitioners.fence", None)]
    mirrored = ("partitioners.fence", fence(topic, {0: 1})[1].replace(topic.name.encode(), b"elsewhere"))
    write(topic, (0, "old"), (1, "new", mirrored, *copied))
    topic.start(handler, on_error=handler.on_error)
    assert handler.wait_for(1) == ["new"]
    handler.release()
    [error] = handler.errors
    assert isinstance(error, FenceIgnored)
    assert f"offset 0 of {topic.name} [1] is not one that this library wrote" in str(error)


@pytest.mark.parametrize("how", ["plain", "at_most_once", "store", "a small buffer"])
def test_records_wait_at_a_fence_outside_the_buffer_and_need_no_commit(
    new_topic, tmp_path, caplog, monkeypatch, how
):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(gatekeeper, "_FLUX_AFTER_FENCE", 0)
    options = {
        "at_most_once": {"delivery": "at_most_once"},
        "store": {"store": SqlStore(f"sqlite:///{tmp_path}/db")},
        "a small buffer": {"max_buffered_records": 6},
    }.get(how, {})
    topic, handler, later = new_topic(3), Handler(), [f"new{number}" for number in range(1, 6)]
    write(topic, (0, "old0"), (2, "old2"), (1, "new0", fence(topic, {0: 1, 1: 99}), fence(topic, {2: 1})))
    write(topic, *((1, value) for value in later))
    consumer = topic.start(handler, commit_interval=NEVER, on_error=handler.on_error, **options)
    wait_for_waits(consumer, topic, {1: {0: 1, 2: 1}}, "fence")
    assert (handler.seen, consumer.stats()["buffered"]) == ([], 2)
    assert f"{topic.name} [1] has come to a fence, and waits for the group to reach" in caplog.text
    handler.release()
    assert handler.wait_for(8)[2:] == ["new0", *later]
    assert how == "at_most_once" or topic.committed() == [0, 0, 0]
    assert handler.errors == []


def test_a_fence_waits_for_another_members_commit_and_then_costs_nothing(new_topic, surveyed):
    topic, handler = new_topic(2), Handler()
    _, second = two_members(topic, handler)
    write(topic, (0, "old"), (1, "new", fence(topic, {0: 1})))
    wait_for_waits(second, topic, {1: {0: 1}}, "fence")
    handler.release()
    assert handler.wait_for(2) == ["old", "new"]
    wait_until(lambda: topic.committed() == [1, 1])
    surveyed.clear()
    write(topic, *[(1, "start", fence(topic, {0: 1}, producer=number)) for number in range(200)])
    handler.wait_for(202)
    assert surveyed == []


def test_a_rewound_group_waits_again(new_topic):
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "old"), (1, "new", fence(topic, {0: 1})))
    handler.release()
    topic.consumer(handler).run(until_end=True)
    with closing(Consumer(topic.config)) as plain:
        plain.commit(offsets=[TopicPartition(topic.name, n, 0) for n in (0, 1)], asynchronous=False)
    wait_for_waits(topic.start(handler := Handler()), topic, {1: {0: 1}}, "fence")
    handler.release()
    assert handler.wait_for(2) == ["old", "new"]


def test_markers_and_expired_records_count_as_handled(new_topic, broker):
    topic, handler = new_topic(3), Handler()
    aborting = Producer({**topic.servers, "transactional.id": topic.name})
    aborting.init_transactions(30)
    aborting.begin_transaction()
    aborting.produce(topic.name, "aborted", partition=0)
    aborting.flush(30)
    aborting.abort_transaction(30)
    write(topic, (0, "kept"), (2, "gone"), (1, "new", fence(topic, {0: 2, 2: 1})))
    for done in broker.admin.delete_records([TopicPartition(topic.name, 2, 1)]).values():
        done.result(30)
    topic.consumer(handler).run(until_end=True)
    assert sorted(handler.seen) == ["kept", "new"]


def test_what_can_never_be_reached_is_reported_and_the_rest_is_waited_for(new_topic):
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "old"), (1, "new", fence(topic, {0: 50, 7: 3})))
    consumer = topic.start(handler, on_error=handler.on_error)
    wait_for_waits(consumer, topic, {1: {0: 1}}, "fence")
    beyond, absent = map(str, handler.errors)
    assert "beyond their partitions' ends, as after a log was cut: {0: 50}" in beyond
    assert "partitions that the topic does not have: {7: 3}" in absent
    handler.release()
    assert handler.wait_for(2) == ["old", "new"]


def test_fences_that_name_each_other_give_way_with_a_report(new_topic):
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "a", fence(topic, {1: 1})), (1, "b", fence(topic, {0: 1})))
    topic.consumer(handler, on_error=handler.on_error).run(until_end=True)
    assert sorted(handler.seen) == ["a", "b"]
    assert ["wait for it in turn" in str(error) for error in handler.errors] == [True]


def test_a_later_releases_fence_stops_its_partition_and_names_the_cure(new_topic):
    topic, handler = new_topic(2), Handler()
    write(topic, (1, "before"), *[(1, "new", fence(topic, version=2))] * 2, (0, "other"))
    consumer = topic.start(handler, on_error=handler.on_error)
    wait_for_waits(consumer, topic, {1: {}}, "unread")
    assert sorted(handler.wait_for(2)) == ["before", "other"]
    wait_until(lambda: len(handler.errors) > 1 and "--skip" in str(consumer.health()))
    assert "--skip 1" in str(consumer.health())
    assert ".placement" not in str(consumer.health())
    consumer.finish()
    assert "Upgrade kafka-partitioners" in str(handler.errors[0])
    with pytest.raises(FenceUnreadable, match=r"\[1\] cannot go past the fence at offset 1"):
        topic.drain()


def test_a_stalled_partition_reads_its_record_again_and_still_waits(new_topic, monkeypatch):
    topic, handler, times, on_fence = new_topic(2), Handler(), [], gates.Gates.on_fence
    monkeypatch.setattr(gates, "READ_AGAIN", 0.1)
    monkeypatch.setattr(gates.Gates, "on_fence", lambda *args: times.append(1) or on_fence(*args))
    write(topic, (0, "old"), (1, "new", fence(topic, {0: 1})), (1, "newer"))
    topic.start(handler)
    wait_until(lambda: len(times) > 2)
    handler.release()
    assert handler.wait_for(3) == ["old", "new", "newer"]


def test_a_dead_letter_has_no_fence(new_topic, broker):
    topic, dead = new_topic(2), broker.create_topic(1)
    write(topic, (1, "new", fence(topic, {0: 0}), ("own", b"1")))
    topic.consumer(lambda _: 1 / 0, retries=0, dead_letter=dead).run(until_end=True)
    [letter] = read_all(broker.bootstrap, dead)
    assert {"own", "partitioners.fence"} & dict(letter.headers()).keys() == {"own"}


@pytest.fixture
def ends_read_early(monkeypatch):
    """Partition 0's end is read before anything is written, and the other's after."""

    def read(self):
        self.by_topic |= {topic: {0: 0, 1: 1} for topic in self._unread}

    monkeypatch.setattr(ends.Ends, "_read", read)


def test_until_end_reads_on_as_far_as_a_fence_needs(new_topic, ends_read_early):
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "old"), (1, "new", fence(topic, {0: 1})), (0, "beyond"), (1, "beyond"))
    handler.release()
    topic.consumer(handler).run(until_end=True)
    assert handler.seen == ["old", "new"]


def test_until_end_reads_on_for_another_members_fence(new_topic, ends_read_early, monkeypatch):
    monkeypatch.setattr(ends, "_STALLED", 0.1)
    topic, handler = new_topic(2), Handler()
    handler.release()
    members = two_members(topic, handler, until_end=True)
    write(topic, (0, "old"), (0, "beyond"), (1, "new", fence(topic, {0: 1})))
    for member in members:
        member.running.result(60)
    assert handler.seen == ["old", "new"]


@pytest.mark.parametrize("members", [1, 2])
def test_a_new_partition_does_not_wait_for_one_whose_fence_names_it(new_topic, members):
    """The key goes from 0 to the new partition 1, back to 0 and to 1 again. One check covers it all."""
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "old"), (1, "first", SWITCH), (0, "second", fence(topic, {1: 1})), (1, "third"))
    waiting = two_members(topic, handler, drain_timeout=0)[1] if members == 2 else topic.start(handler)
    wait_until(lambda: waiting.stats()["waiting"].get(f"{topic.name} [1]") == {0: 2})
    handler.release()
    wait_until(lambda: "third" in handler.seen)
    assert list(dict.fromkeys(handler.seen)) == ["old", "first", "second", "third"]


def test_a_cut_is_a_fence_where_no_record_has_one(new_topic, broker):
    topic, handler = new_topic(2), Handler()
    write(topic, (0, "old"), (1, "before"), (1, "new"))
    cut_log(broker, topic, (2, {1: 1}, {0: 1}))
    wait_for_waits(topic.start(handler), topic, {1: {0: 1}}, "cut")
    assert handler.wait_for(1) == ["before"]
    handler.release()
    assert handler.wait_for(3) == ["before", "old", "new"]


def test_a_partition_that_a_cut_added_is_read_whole_and_needs_no_checks(new_topic, broker):
    topic, handler, latest = new_topic(1), Handler(), {"auto.offset.reset": "latest"}
    topic.drain(latest)
    broker.grow_topic(topic.name, 2)
    write(topic, (0, "before"), (0, "old, but after the cut"), (1, "new"))
    cut_log(broker, topic, (2, {1: 0}, {0: 1}))
    topic.start(handler, latest)
    assert handler.wait_for(2) == ["before", "new"]
    handler.release()


def test_a_pointer_waits_until_its_cut_may_be_read(new_topic, broker, monkeypatch):
    topic, handler = new_topic(2), Handler()
    consumer = topic.start(handler, on_error=handler.on_error)
    wait_until(lambda: min(topic.committed()) >= 0)
    cut_log(broker, topic, (2, {}, {0: 1}))
    with monkeypatch.context() as forbidding:
        forbidding.setattr(logs, "read", lambda *_: None)
        write(topic, (0, "old"), (1, "new", fence(topic, cut=2)))
        wait_for_waits(consumer, topic, {1: {}}, "unread")
        wait_until(lambda: handler.errors)
    wait_for_waits(consumer, topic, {1: {0: 1}}, "fence")
    handler.release()
    assert handler.wait_for(2) == ["old", "new"]
    assert ["Grant this consumer Read" in str(error) for error in handler.errors] == [True]


def test_a_pointer_to_nothing_is_reported_and_passed(new_topic, monkeypatch):
    monkeypatch.setattr(gatekeeper, "_POINTER_PATIENCE", 0)
    topic, handler = new_topic(2), Handler()
    write(topic, (1, "new", fence(topic, cut=2)))
    topic.consumer(handler, on_error=handler.on_error).run(until_end=True)
    assert handler.seen == ["new"]
    assert ["cut at offset 2 that is not in the log" in str(error) for error in handler.errors] == [True]


def test_commits_and_rows_say_that_fences_are_obeyed(new_topic, tmp_path):
    topic, store = new_topic(2), SqlStore(f"sqlite:///{tmp_path}/db")
    with closing(Consumer(topic.config)) as plain:
        earlier = [TopicPartition(topic.name, number, 0, "kp1:0:2:0:0:d") for number in (0, 1)]
        plain.commit(offsets=earlier, asynchronous=False)
    topic.start(print, commit_interval=NEVER, on_assign=lambda consumer, _: consumer.stop())
    wait_until(lambda: metadata(topic) == ["kp1:0:02:0:0:d"] * 2)
    topic.send("k", partition=0)
    topic.drain(store=store)
    with store.engine.connect() as connection:
        rows = connection.exec_driver_sql("SELECT checkpoint FROM partitioners_progress_v1").scalars().all()
    for text in [*metadata(topic), *rows]:
        assert re.match(r"kp1:\d+:02:", text)
    assert len(rows) == 2
    assert Checkpoint.decode(7, "kp1:7:4:0:6:bFw==") == Checkpoint(13, (7, 8, 9, 11), 4)


def test_members_commit_quickly_only_once_the_topic_has_grown(new_topic, broker):
    topic, handler = new_topic(1), Handler()
    often = {"topic.metadata.refresh.interval.ms": 100, "partition.assignment.strategy": "cooperative-sticky"}
    topic.start(handler, often, commit_interval=NEVER)
    wait_until(lambda: topic.committed() == [0])
    write(topic, (0, "a"), (0, "b"))
    handler.wait_for(2)
    assert topic.committed() == [0]
    broker.grow_topic(topic.name, 2)
    wait_until(lambda: topic.committed() == [2])


def test_a_new_partition_flows_with_no_pause_and_a_plain_topic_asks_nothing(new_topic, surveyed, monkeypatch):
    topic, handler, sought, seek = new_topic(2), Handler(), [], intake.Intake._seek
    monkeypatch.setattr(intake.Intake, "_seek", lambda *args: sought.append(args) or seek(*args))
    topic.start(handler)
    write(topic, (0, "plain"), (1, "plain"))
    handler.wait_for(2)
    assert surveyed == []
    for number in range(5):
        write(topic, (0, f"lower{number}"), (1, f"new{number}", SWITCH))
        assert handler.wait_for(4 + 2 * number)[-2:] == [f"lower{number}", f"new{number}"]
    assert (len(surveyed) >= 5, sought) == (True, [])


def test_a_partition_has_few_enough_attributes_for_python_to_read_them_quickly():
    assert len(vars(Partition("orders", 0, Checkpoint(0)))) < 30


def test_a_partition_that_passed_a_fence_is_not_committed_without_the_one_it_waited_for(
    new_topic, monkeypatch
):
    """Or a crash would repeat a key's old records after its new ones."""
    monkeypatch.setattr(gatekeeper, "_FLUX_AFTER_FENCE", 0)
    topic, handler = new_topic(2), Handler()
    cooperative = {"partition.assignment.strategy": "cooperative-sticky"}
    write(topic, (0, "a"), (1, "b", fence(topic, {0: 1})))
    topic.start(handler, cooperative, commit_interval=NEVER)
    handler.wait_for(2)
    assert topic.committed() == [0, 0]
    topic.start(handler, cooperative, commit_interval=NEVER)
    wait_until(lambda: topic.committed() == [1, 1])


def test_a_name_too_long_to_be_managed_is_read_as_ever(new_topic):
    topic = new_topic(2, name=uuid.uuid4().hex.ljust(249, "x"))
    topic.send("a")
    assert topic.drain() == [0]
