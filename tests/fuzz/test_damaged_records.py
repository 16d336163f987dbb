"""Damaged records on real Kafka: each is named in an error, and the way on that the error gives works."""

import json
import re
import subprocess
from contextlib import closing

import pytest
import sqlalchemy as sa
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka import Producer as PlainProducer

from partitioners import ConfigError, Producer, admin
from partitioners.cli import commands
from partitioners.consumer import CheckpointIgnored, FenceIgnored, FenceUnreadable, ParkTopicDamaged, SqlStore
from partitioners.moves import roster
from partitioners.moves.forms import TooNew
from tests.admin.stage import JAVA, Stage
from tests.consumer.fenced import fence, metadata, write
from tests.support.broker import wait_until
from tests.support.consuming import new_topic  # noqa: F401

RULE = {"version": 1, "partitions": 4, "settings": JAVA}
CUT = {"kind": "cut", "by": "", "topic_id": "", "ends": [], "starts": {}, "after": {}, "fenced": []}


@pytest.fixture
def topic(new_topic):  # noqa: F811
    return new_topic(2)


@pytest.fixture
def managed(broker):
    with Stage(broker) as stage:
        assert stage.apply(JAVA).status == "stored"
        yield stage


def drained(topic, config=None, **options):
    errors = []
    return sorted(topic.drain(config, on_error=lambda error, _: errors.append(error), **options)), errors


def commit(topic, *texts):
    with closing(Consumer(topic.config)) as plain:
        places = [TopicPartition(topic.name, number, 0, text) for number, text in enumerate(texts)]
        plain.commit(offsets=places, asynchronous=False)


def send_one(stage):
    with Producer(stage.servers | {"partitioner": "managed"}) as producer:
        producer.produce(stage.topic, key="k")
        assert producer.flush(30) == 0


def change_to(stage, rule, **members):
    stage.write(0, kind="propose", base=0, rule=rule, by="", timeout_ms=1, token="t")
    stage.write(0, **CUT | members, base=0, change=1, rule=rule)


def test_fences_that_are_damaged_or_enormous_are_named_and_passed(topic):
    enormous = fence(topic, dict.fromkeys(range(999_975_000, 10**9), 2**63 - 1))
    write(
        topic, (1, "0", fence(topic, {0: True})), (1, "1", (enormous[0], b"[" * 500_000)), (1, "2", enormous)
    )
    seen, errors = drained(topic)
    assert seen == [0, 1, 2]
    assert [(type(error), error.partition, error.offset) for error in errors] == [
        (FenceIgnored, 1, offset) for offset in range(3)
    ]
    assert max(len(str(error)) for error in errors) < 1000


@pytest.mark.parametrize("has_store", [False, True])
def test_the_command_that_an_unreadable_fence_gives_gets_past_it(topic, broker, tmp_path, has_store):
    url, group = f"sqlite:///{tmp_path}/store", {"group.id": rf"{topic.name} it's $HOME a\b"}
    store = {"store": SqlStore(sa.create_engine(url))} if has_store else {}
    seen = []

    def run(handle):
        topic.consumer(handle, group, **store).run(until_end=True)

    write(topic, (1, "0"), (1, "1", fence(topic, version=99)), (1, "2"))
    with pytest.raises(FenceUnreadable) as raised:
        run(lambda *_: 1 / 0)  # so the group stands before the fence, and will read it again
    words = str(raised.value).partition(": partitioners ")[2].replace("URL", url)
    words = words.replace("HOST:PORT", broker.bootstrap)
    command = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {words}"], text=True).splitlines()
    assert not commands.run([*command, "--yes"])
    run(lambda message, *_: seen.append(int(message.value())))
    assert sorted(seen) == [0, 2]


def test_damaged_commit_metadata_is_named_and_replaced(topic):
    write(topic, (0, "0"), (1, "1"))
    commit(topic, "kp1:0:09999999999:0:0:d", "kp1:0:02:0:9999999999999999999:d")
    seen, errors = drained(topic, {"auto.offset.reset": "latest"})
    assert seen == [0, 1]
    assert sorted((error.partition, error.offset) for error in errors) == [(0, 0), (1, 0)]
    assert {type(error) for error in errors} == {CheckpointIgnored}
    assert metadata(topic) == ["kp1:1:02:0:0:d"] * 2


def test_a_commit_cannot_keep_a_partition_new_for_ever(topic):
    commit(topic, "kp1:0:01:0:0:d", "kp1:0:01:999999999999:0:d")
    topic.start(lambda _: None, settling_time=0)
    wait_until(lambda: metadata(topic)[1] == "kp1:0:01:0:0:d", what="the partition to settle")


@pytest.mark.parametrize(
    "damage",
    [
        lambda stage: change_to(stage, {}),
        lambda stage: change_to(stage, RULE | {"partitions": 2**31 - 1}),
        lambda stage: [stage.write(0, kind="junk"), stage.write(0, kind="junk"), stage.write(0, version=99)],
    ],
    ids=["no rule", "enormous count", "version"],
)
def test_a_placement_that_nobody_can_follow_is_named_and_stored_afresh(managed, broker, damage):
    damage(managed)
    told = rf"offset [23] of {managed.placement} \[0\].*delete that topic.*partitioners apply"
    with pytest.raises(ConfigError, match=told):
        send_one(managed)
    with pytest.raises(ValueError, match=told):
        managed.apply(JAVA)
    broker.delete_topic(managed.placement)
    assert managed.apply(JAVA).status == "stored"
    send_one(managed)


def test_a_cut_that_names_an_impossible_partition_is_passed_over(managed, caplog):
    change_to(managed, RULE, after={0: 1}, fenced=[2**40])
    send_one(managed)
    assert f"{managed.placement} [0] offset 2 is no change" in caplog.text


def test_the_last_entry_of_a_long_log_cannot_mislead_a_start(managed):
    writer = PlainProducer(managed.servers)
    for base in [0] * 70 + [2**62]:
        writer.produce(
            managed.placement, json.dumps({"version": 1, "kind": "rollcall", "base": base}), "k", 0
        )
    assert writer.flush(30) == 0
    send_one(managed)
    managed.write(0, kind="rollcall", base=3)
    send_one(managed)
    managed.write(0, version=99)
    with pytest.raises(ConfigError, match=r"offset 73 of .*Upgrade"):
        send_one(managed)


@pytest.mark.slow
def test_a_damaged_lease_is_named_and_a_later_one_counts_until_it_has_run_out(managed, monkeypatch):
    managed.write(1, producer="p", name="p", length_ms=2**62, sent=0)
    [warning] = managed.show().warnings
    assert re.search(rf"offset \d of {managed.placement} \[1\] is no lease", warning)
    assert warning in managed.apply({"partitioner": "murmur3"}).plan.warnings
    managed.write(1, version=99)
    with pytest.raises(TooNew, match=rf"offset \d+ of {managed.placement} \[1\].*try again 305 s after"):
        managed.apply(JAVA)
    monkeypatch.setattr(roster, "OLDEST_MS", 0)
    assert managed.apply(JAVA).status == "cut"


def test_park_entries_that_point_nowhere_are_named_and_passed_over(topic, broker):
    park = broker.create_topic(1, config={"retention.ms": "-1"})
    turn = {"topic": topic.name, "partition": 0, "lane": "aw==", "claim": 0, "at_ms": 0, "error": ""}
    record = {"topic_id": "", "offset": 0, "leader_epoch": -1, "timestamp_type": 0, "timestamp": -1}

    def append(**members):
        ours = [("partitioners.park.group", topic.name), ("partitioners.park", json.dumps(members))]
        write(topic, (0, "7", *ours), name=park)

    append(version=1, kind="parked", serial=0, **turn, **record)
    append(version=1, kind="progress", serial=1, **turn, count=0, anchor=2**62, head=2**62)
    seen, [error] = drained(topic, park=park)
    assert (seen, type(error)) == ([7], ParkTopicDamaged)
    assert f"offset 1 of the park topic {park!r}" in str(error)


def test_the_way_past_an_unreadable_park_entry_loses_no_parked_record(topic, broker):
    park, fresh = (broker.create_topic(1, config={"retention.ms": "-1"}) for _ in range(2))
    write(topic, (0, "7"))
    topic.consumer(lambda _: 1 / 0, park=park, retries=0).run(until_end=True)
    ours = [("partitioners.park.group", topic.name), ("partitioners.park", '{"version": 99}')]
    write(topic, (0, "0", *ours), name=park)
    told = rf"offset \d+ of the park topic {park!r}.*new park topic.*partitioners offsets"
    with pytest.raises(TooNew, match=told):
        topic.drain(park=park)
    assert topic.drain(park=fresh) == []
    admin.move_offsets(topic.name, topic.name, topic.servers, "start")
    assert topic.drain(park=fresh) == [7]
