"""`apply` and `show` on the real broker."""

import itertools
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import ConfigResource, ResourceType

import partitioners
from partitioners.moves import strangers
from tests.admin.stage import CRC32, JAVA, Stage
from tests.support.broker import wait_until

BY_TENANT = JAVA | {"partitioner.route.by": "header:tenant"}


@pytest.fixture(autouse=True)
def _short_watch(monkeypatch):
    monkeypatch.setattr(strangers, "WATCH", 0)


def test_the_first_rule_must_explain_the_records(stage):
    stage.fill()
    for rule in (JAVA, {"partitioner": "round_robin"}):
        with pytest.raises(ValueError, match=r"placed by consistent_random\..*--force"):
            stage.apply(rule)
    with pytest.raises(ValueError, match="no stored rule yet"):
        stage.apply({"partitioner": "managed"})
    with pytest.raises(ValueError, match="must move no key"):
        stage.apply(CRC32, partitions=8)
    assert stage.apply(CRC32, confirm=lambda plan: False).status == "declined"
    assert not stage.broker.partitions(stage.placement)
    assert not stage.show().managed
    assert "Overruled" in stage.apply(JAVA, force=True).plan.warnings[0]
    assert stage.apply(JAVA).status == "unchanged"


def test_the_embedded_cluster_is_refused_by_name(cluster):
    with pytest.raises(ValueError, match="needs real brokers"):
        partitioners.admin.apply("orders", {"bootstrap.servers": cluster.bootstrap_servers} | JAVA)


def test_a_second_writers_records_are_not_explained(stage):
    stage.fill(2000)
    stage.fill(100, "murmur2")
    with pytest.raises(ValueError, match="placed by java"):
        stage.apply(CRC32)


def test_a_topic_that_grew_earlier_follows_the_same_rule(stage):
    stage.fill()
    stage.broker.grow_topic(stage.topic, 6)
    stage.fill()
    assert "over 4 partitions" in stage.apply(CRC32).plan.warnings[0]


def test_a_rule_that_reads_headers_is_checked_on_them(stage):
    with partitioners.Producer(stage.servers | BY_TENANT) as producer:
        for number in range(200):
            producer.produce(stage.topic, key=str(number), headers={"tenant": f"t{number % 30}"})
    with pytest.raises(ValueError, match="does not explain"):
        stage.apply(JAVA)
    assert stage.apply(BY_TENANT).plan.warnings == []


def test_the_placement_topic_keeps_every_change_and_only_recent_leases(stage):
    assert "no records" in stage.apply(JAVA).plan.warnings[0]
    (asked,) = stage.broker.admin.describe_configs(
        [ConfigResource(ResourceType.TOPIC, stage.placement)]
    ).values()
    config = {name: entry.value for name, entry in asked.result().items()}
    assert (config["cleanup.policy"], config["message.timestamp.type"]) == ("compact", "LogAppendTime")
    assert int(config["min.compaction.lag.ms"]) > 600_000
    assert len(stage.broker.partitions(stage.placement)) == 2


def test_an_auto_created_placement_topic_is_refused_with_the_cure(stage):
    stage.broker.create_topic(1, stage.placement)
    with pytest.raises(ValueError, match=r"--partitions 2.*--add-config cleanup\.policy=compact"):
        stage.apply(JAVA, force=True)
    assert not stage.show().managed


def test_a_compacted_topic_needs_force(broker):
    stage = Stage(broker, config={"cleanup.policy": "compact"})
    assert stage.apply(CRC32, force=True).status == "stored"
    with pytest.raises(ValueError, match="outlive its tombstone"):
        stage.apply(JAVA)
    assert stage.apply(JAVA, force=True).status == "cut"


def test_a_change_waits_for_the_running_groups_of_other_clients_alone(managed):
    stage, ends = managed, managed.ends()
    billing = stage.member("billing")
    stage.commit("billing", [1] * 4, consumer=billing)
    stage.commit("ours", [1] * 4, lambda offset: f"kp1:{offset}:04:0:0:d")
    stage.commit("first-release", [1] * 4, lambda offset: f"kp1:{offset}:4:0:0:d")
    name = f"billing-{stage.topic}"
    aborted = stage.apply(JAVA, timeout=1)
    assert (aborted.status, name in aborted.reason, len(stage.log())) == ("aborted", True, 1)
    plan = aborted.plan
    assert [plan.waits_for, plan.fenced_groups, plan.stopped_groups] == [
        [f"{each}-{stage.topic}"] for each in ("billing", "ours", "first-release")
    ]
    assert plan.moved.keys == pytest.approx(3 / 4, abs=0.07)

    done = stage.apply(
        JAVA, progress=lambda text: name in text and stage.commit("billing", ends, consumer=billing)
    )
    assert (done.status, stage.log()[-1]["after"]) == ("cut", {str(p): end for p, end in enumerate(ends)})
    assert [group.waiting for group in stage.show().groups] == [{}, {}, dict(enumerate(ends))]
    assert stage.apply(CRC32, base=0).status == "aborted"


def test_a_group_need_not_commit_past_markers_and_aborted_records(stage):
    producer = Producer(stage.servers | {"transactional.id": stage.topic})
    producer.init_transactions(60)
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(stage.topic, b"", partition=0)
        producer.flush(30)
        end(30)
    wait_until(lambda: stage.ends()[0] == 4)
    stage.apply(CRC32)
    billing = stage.member("billing")
    stage.commit("billing", [0], consumer=billing)
    assert stage.apply(JAVA, timeout=1).status == "aborted"
    stage.commit("billing", [1], consumer=billing)
    assert stage.apply(JAVA).status == "cut"


def test_a_rule_that_cannot_place_the_records_is_refused(managed):
    rule = {
        "partitioner": "region",
        "partitioner.region.from": "key",
        "partitioner.regions": "eu=0-1; us=2-3",
    }
    with pytest.raises(ValueError, match="cannot place the record"):
        managed.apply(rule)
    with pytest.raises(partitioners.ConfigError, match="is data"):
        managed.apply({"partitioner": "tests.cli.test_commands:by_length"})


@pytest.mark.parametrize(
    ("partitioner", "sign"), [("murmur2", "places as java"), ("consistent", "no producer had")]
)
def test_fresh_records_can_show_a_writer_with_no_lease(managed, partitioner, sign):
    if partitioner == "murmur2":
        managed.lease("gone", 0)
    managed.fill(partitioner=partitioner)
    with pytest.raises(ValueError, match=f"has no lease.*{sign}"):
        managed.apply(JAVA, force=True)
    assert managed.apply(JAVA, ignore_unleased=True).status == "cut"


def test_the_leases_of_real_producers_account_for_their_traffic_and_no_other(managed, monkeypatch):
    monkeypatch.undo()

    def keep_sending(producer):
        numbers = itertools.count()
        managed.repeat(lambda: producer.produce(managed.topic, key=str(next(numbers))))

    for _ in range(2):
        settings = managed.servers | {"partitioner": "managed", "partitioner.lease.ms": 2000}
        keep_sending(managed.enter_context(partitioners.Producer(settings)))
    wait_until(lambda: [producer.sent > 0 for producer in managed.show().producers] == [True, True])
    assert managed.apply(JAVA).status == "cut"
    keep_sending(Producer(managed.servers | {"partitioner": "murmur2"}))
    before = sum(managed.ends())
    wait_until(lambda: sum(managed.ends()) > before + 100)
    with pytest.raises(ValueError, match="a writer with no lease"):
        managed.apply(CRC32)


def test_a_moving_record_in_the_hold_aborts_it(managed):
    billing = managed.member("billing")
    managed.commit("billing", managed.ends(), consumer=billing)

    def write(text):
        if text.startswith(("Proposing", "Waiting for the group")):
            ends = managed.ends()
            managed.fill(40)
            managed.commit("billing", ends, consumer=billing)

    assert "sent a moving key" in managed.apply(JAVA, progress=write).reason
    assert [entry["kind"] for entry in managed.log()] == ["cut", "propose", "abort"]


def test_an_interruption_aborts_and_show_tells_the_story(managed):
    managed.lease("pod-7", 60_000)
    seen = []

    def interrupt(text):
        if "'pod-7' to be ready" in text:
            seen.append(managed.show())
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        managed.apply(JAVA, progress=interrupt)
    assert seen[0].open.placement["settings"] == JAVA
    assert [(producer.name, producer.is_ready) for producer in seen[0].producers] == [("pod-7", False)]
    status = managed.show()
    assert (status.open, status.placement["settings"]) == (None, CRC32)
    assert [(e.status, e.reason) for e in status.history] == [
        ("stored", ""),
        ("aborted", "the tool was interrupted"),
    ]
    assert abs(status.history[1].at_ms / 1000 - time.time()) < 300


def test_a_dead_tools_proposal_and_junk_do_not_block_the_next(managed):
    managed.write(0, kind="junk")
    managed.write(1, producer=7)
    managed.write(0, kind="propose", base=0, rule={}, by="dead", timeout_ms=1, token="t")
    assert "passed over" in managed.show().warnings[-1]
    assert managed.apply(JAVA).status == "cut"
    assert [event.status for event in managed.show().history] == ["stored", "aborted", "cut"]


def test_partitions_that_another_tool_added_wait_to_be_adopted(managed):
    managed.broker.grow_topic(managed.topic, 6)
    assert "managed producers use 4" in managed.show().warnings[0]
    assert managed.apply(JAVA).plan.new["partitions"] == 4
    assert managed.apply(partitions=6).plan.new == {"version": 1, "partitions": 6, "settings": JAVA}
    assert managed.show().warnings == []


def test_a_topic_that_was_made_again_is_adopted_with_no_fence(managed):
    managed.apply(JAVA)
    managed.broker.delete_topic(managed.topic)
    managed.broker.create_topic(2, managed.topic)
    assert "made again" in managed.show().warnings[0]
    assert managed.apply().status == "cut"
    assert (managed.log()[-1]["after"], managed.show().warnings) == ({}, [])
