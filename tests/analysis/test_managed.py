"""Audits and plans of managed topics, whose records are placed by confluent-kafka's own hashes."""

import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer, TopicCollection, consistent, murmur2

import partitioners
from partitioners import admin, create
from partitioners.analysis import audit, plan_topic
from partitioners.cli import commands
from partitioners.cluster import logs
from tests.support.clients import deliver
from tests.support.traffic import distinct_keys

KEYS = distinct_keys(300)
CRC32, JAVA = {"partitioner": "consistent_random"}, {"partitioner": "java"}
MOVED = [key for key in KEYS if consistent(key, 4) != murmur2(key, 4)]


class Site:
    """A topic, and its log of changes written by hand."""

    def __init__(self, broker, partitions):
        self.broker, self.settings = broker, {"bootstrap.servers": broker.bootstrap}
        self.topic = broker.create_topic(partitions)
        self.log = broker.create_topic(2, f"{self.topic}.placement")
        self.producer = Producer(self.settings | {"linger.ms": 0})
        self.ends, self.entries, self.base = Counter(), 0, None

    def close(self):
        self.producer.close()

    def write(self, keys, place, count, **more):
        for key in keys:
            self.put(key, place(key, count), **more)
        assert self.producer.flush(30) == 0

    def put(self, key, partition, value=b"{}", **more):
        self.producer.produce(self.topic, value, key, partition, **more)
        self.ends[partition] += 1

    def append(self, **entry):
        self.producer.produce(self.log, json.dumps({"version": 1, "base": self.base, **entry}), partition=0)
        assert self.producer.flush(30) == 0
        self.entries += 1
        return self.entries - 1

    def propose(self, settings, count):
        rule = {"version": 1, "partitions": count, "settings": settings}
        return self.append(kind="propose", rule=rule, by="test", timeout_ms=1000, token="t")

    def cut(self, settings, count, between=lambda: None, **more):
        change = None if self.base is None else self.propose(settings, count)
        ends = [self.ends[partition] for partition in range(count)]
        between()
        [described] = self.broker.admin.describe_topics(TopicCollection([self.topic])).values()
        entry = {"change": change, "topic_id": str(described.result().topic_id), "by": "test", "ends": ends}
        entry |= {"rule": {"version": 1, "partitions": count, "settings": settings}, "starts": self.ends}
        self.base = self.append(kind="cut", **entry | {"after": {}, "fenced": []} | more)

    def grow(self, count):
        self.broker.grow_topic(self.topic, count)
        self.producer.list_topics(self.topic, 10)

    def audit(self, settings=None, **options):
        return audit(self.topic, self.settings | (settings or {}), **options)

    def plan(self, settings=None, **options):
        return plan_topic(self.topic, self.settings | (settings or {}), **options)


@pytest.fixture
def site(broker):
    with closing(Site(broker, 4)) as made:
        yield made


@pytest.fixture
def changed(site):
    """Written by crc32 before and after its first cut, and then by Java's hash."""
    site.write(KEYS, consistent, 4)
    site.cut(CRC32, 4)
    site.write(KEYS, consistent, 4)
    site.cut(JAVA, 4)
    site.write(KEYS, murmur2, 4)
    return site


@pytest.fixture
def run(capsys, monkeypatch, broker):
    monkeypatch.setenv("COLUMNS", "120")

    def call(*words):
        status = commands.run(
            [*words, *["-b", broker.bootstrap] * (words[0] == "audit" or "--topic" in words)]
        )
        return status, "".join(capsys.readouterr())

    return call


def uses(result):
    return [(use.cut, use.settings, use.partitions, use.records, use.misplaced) for use in result.placements]


def load(keys, place, count):
    found = Counter(place(key, count) for key in keys)
    return [found[partition] for partition in range(count)]


def test_a_moved_key_is_not_split(changed, run, tmp_path):
    started = datetime.now(UTC)
    changed.append(kind="abort", change=changed.propose({"partitioner": "sarama"}, 4), reason="no")
    changed.append(kind="junk")
    changed.grow(6)
    changed.cut(JAVA, 6)
    changed.write(KEYS, murmur2, 6)
    result = changed.audit()
    assert (result.history, result.split_keys, result.writers, result.unexplained) == ("read", 0, [], 0)
    assert result.moved_keys == sum(len({consistent(k, 4), murmur2(k, 4), murmur2(k, 6)}) > 1 for k in KEYS)
    assert uses(result) == [
        (None, CRC32, 4, 300, 0),
        (0, CRC32, 4, 300, 0),
        (2, JAVA, 4, 300, 0),
        (7, JAVA, 6, 300, 0),
    ]
    assert result.current_load == load(KEYS * 4, murmur2, 6) != result.load
    assert uses(changed.audit(since=started)) == [(7, JAVA, 6, 300, 0)]
    assert uses(changed.audit(last=5)) == [(7, JAVA, 6, 30, 0)]

    (file := tmp_path / "producer.properties").write_text("partitioner=managed\npartitioner.lease.ms=5000")
    status, out = run("audit", changed.topic, "-F", str(file))
    assert status == 0
    assert all(text in out for text in ("before the first", "consistent_random", "No key is split."))
    assert json.loads(run("audit", changed.topic, "--json")[1])["placements"][-1]["cut"] == 7

    changed.broker.delete_topic(changed.log)
    assert changed.audit().split_keys == result.moved_keys


def test_the_history_that_apply_and_a_managed_producer_leave(broker):
    topic, settings = broker.create_topic(4), {"bootstrap.servers": broker.bootstrap}
    assert admin.apply(topic, settings | CRC32).status == "stored"
    with partitioners.Producer(
        settings | {"partitioner": "managed", "partitioner.lease.ms": 3000}
    ) as producer:
        deliver(producer, topic, KEYS, value=b"v")
        assert admin.apply(topic, settings | JAVA, partitions=6).status == "cut"
        deliver(producer, topic, KEYS, value=b"v")
    result = audit(topic, settings)
    assert uses(result) == [(0, CRC32, 4, 300, 0), (2, JAVA, 6, 300, 0)]
    assert (result.split_keys, result.moved_keys) == (0, sum(consistent(k, 4) != murmur2(k, 6) for k in KEYS))


def test_a_writer_left_on_an_earlier_rule_splits_keys(changed, run):
    changed.write(MOVED[:100], consistent, 4)
    result = changed.audit()
    assert (result.split_keys, result.moved_keys) == (100, len(MOVED) - 100)
    assert (result.causes, uses(result)[-1]) == (["unleased_writer"], (2, JAVA, 4, 400, 100))
    assert [(writer.name, writer.share) for writer in result.writers] == [("consistent_random", 0.1)]
    example = result.split_examples[0]
    assert sorted(
        (place.partition, place.records, *place.explained_by) for place in example.places
    ) == sorted(
        [
            (consistent(example.key, 4), 2, "the stored rule"),
            (consistent(example.key, 4), 1, "consistent_random over 4"),
            (murmur2(example.key, 4), 1, "the stored rule"),
        ]
    )
    status, out = run("audit", changed.topic)
    assert (status, "Split keys: 100" in out, "partitioner=managed" in out) == (1, True, True)


def test_only_keys_that_stay_may_be_written_during_a_change(site):
    staying = [key for key in KEYS if key not in MOVED]
    site.cut(CRC32, 4)
    site.write(KEYS, consistent, 4)
    site.cut(JAVA, 4, between=lambda: site.write([*staying, *MOVED[:3]], murmur2, 4))
    assert site.audit().split_keys == 3


def test_a_misplaced_key_on_one_partition_is_reported_and_not_split(site):
    site.cut(JAVA, 4)
    site.write(MOVED, consistent, 4)
    result = site.audit()
    assert (result.split_keys, result.placements[0].misplaced) == (0, len(MOVED))


@pytest.mark.parametrize("first", [{}, {"ends": []}], ids=["by offset", "by time"])
def test_keys_that_were_split_before_the_first_cut_still_are(site, first):
    site.write(KEYS, murmur2, 3, timestamp=1)
    site.cut(JAVA, 4, **first)
    site.write(KEYS, murmur2, 4)
    result, split = site.audit(), sum(murmur2(key, 3) != murmur2(key, 4) for key in KEYS)
    assert (result.split_keys, result.causes) == (split, ["topic_grew"])
    assert uses(result) == [(None, JAVA, 4, 300, split), (0, JAVA, 4, 300, 0)]


@pytest.mark.parametrize("field", ["header:tenant", "json:tenant"])
def test_a_rule_that_reads_more_than_the_key(site, field):
    tenants = [key.hex() for key in KEYS[:40]]
    site.cut(JAVA, 4)
    site.write([b"a", b"b"], murmur2, 4)
    site.cut(JAVA | {"partitioner.route.by": field}, 4)
    for tenant in tenants:
        record = {"headers": {"tenant": tenant}, "value": json.dumps({"tenant": tenant})}
        site.write([b"a", b"b"], lambda _, count, by=tenant: murmur2(by.encode(), count), 4, **record)
    assert (site.audit().split_keys, site.audit().moved_keys) == (0, 2)

    planned = site.plan()
    homes = [tenant.encode() for tenant in tenants]
    assert planned.strategies["stored"].load == load([*homes, *homes, b"a", b"b"], murmur2, 4)
    moving = sum(murmur2(home, 4) != murmur2(key, 4) for home in homes for key in (b"a", b"b"))
    assert planned.strategies["java"].moved.traffic == moving / 82

    site.write([b"b"], murmur2, 4)  # with no such field
    assert [example.key for example in site.audit().split_examples] == [b"b"]


def test_a_key_spread_by_a_subkey_is_split_only_outside_its_partitions(site):
    hot = {"hot.mode": "subkey", "hot.keys": "acme=0-1", "hot.subkey": "header:user"}
    settings = {"partitioner": "hot_key"} | {f"partitioner.{name}": value for name, value in hot.items()}
    site.cut(settings, 4)
    for user in KEYS[:20]:
        headers = {"user": user}
        site.write(
            [b"acme"],
            lambda *given, h=headers: create(settings).partition(*given, headers=h),
            4,
            headers=headers,
        )
    assert (site.audit().moved_keys, site.audit().split_keys) == (1, 0)
    site.write([b"acme"], lambda *_: 3, 4, headers={"user": KEYS[0]})
    assert site.audit().split_keys == 1


def test_a_rule_that_keeps_no_order_misplaces_nothing(site, run):
    site.cut({"partitioner": "round_robin"}, 4)
    site.write(KEYS, consistent, 4)
    site.write(KEYS, murmur2, 4)
    status, out = run("audit", site.topic)
    assert (status, "no order" in out) == (0, True)
    assert (site.plan().current, site.plan().moved_from) == ("stored", None)


def test_a_plan_starts_from_the_stored_rule(changed, run):
    changed.grow(5)  # which moves no key of a managed topic
    for settings in (
        {},
        {"partitioner": "managed"},
        JAVA | {"partitioner.topics": {changed.topic: "managed"}},
    ):
        result = changed.plan(settings)
        assert (result.current, result.moved_from, result.partitions) == ("stored", "stored", 4)
        assert result.strategies["stored"].load == load(KEYS * 3, murmur2, 4)
        assert result.strategies["consistent_random"].moved.keys == len(MOVED) / 300
    result = changed.plan(CRC32, partitions=5)
    assert (result.current, result.moved_from_partitions) == ("consistent_random", 4)
    moving = sum(consistent(key, 5) != murmur2(key, 4) for key in KEYS)
    assert result.strategies["consistent_random"].moved.keys == moving / 300
    growing = sum(murmur2(key, 6) != murmur2(key, 4) for key in KEYS)
    assert changed.plan(grow_to=6).strategies["stored"].moved.traffic == growing / 300
    assert changed.plan(moved_from="consistent_random").strategies["stored"].moved.keys == len(MOVED) / 300
    status, out = run("plan", "--topic", changed.topic, "--from", "managed")
    assert (status, "from the stored rule over 4" in out) == (0, True)


def test_a_plan_suggests_the_most_even_rule_and_points_to_balance(site, run):
    site.cut(JAVA, 4)
    crowded = [key for key in KEYS if murmur2(key, 4) == 0]
    site.write(crowded, murmur2, 4)
    assert site.plan().recommended == "consistent_random"
    assert f"partitioners balance {site.topic}" in run("plan", "--topic", site.topic)[1]
    site.cut(CRC32, 4)
    assert "Keep the stored rule" in run("plan", "--topic", site.topic)[1]


def test_a_plan_keeps_the_stored_routing(site):
    site.cut(JAVA | {"partitioner.route.by": "prefix"}, 4)
    site.write([b"acme:%d" % number for number in range(50)], lambda _, count: murmur2(b"acme", count), 4)
    assert site.plan().strategies["java"].moved.keys == 0


def test_the_history_of_an_earlier_topic_is_not_used(changed, run):
    changed.broker.delete_topic(changed.topic)
    changed.broker.create_topic(4, changed.topic)
    changed.producer = Producer(changed.settings)
    changed.write(KEYS * 2, consistent, 4)
    changed.write(KEYS, murmur2, 4)
    status, out = run("audit", changed.topic)
    assert (status, f"partition: {len(MOVED)}" in out, "an earlier topic" in out) == (1, True, True)
    assert changed.plan().current == "java"
    with pytest.raises(ValueError, match="about an earlier topic"):
        changed.audit({"partitioner": "managed"})


def test_a_history_that_may_not_be_read(changed, run, monkeypatch):
    monkeypatch.setattr(logs, "read", lambda *_: None)
    status, out = run("audit", changed.topic)
    assert (status, f"may not read {changed.log}" in " ".join(out.split())) == (1, True)
    status, out = run("plan", "--topic", changed.topic, "-X", "partitioner=managed")
    assert (status, "Grant it Read" in out) == (2, True)


def test_a_rule_that_cannot_be_built_matters_only_for_its_own_records(site):
    site.cut({"partitioner": "not_installed"}, 4)
    site.write(KEYS, consistent, 4)
    site.cut(JAVA, 4)
    site.write(KEYS, murmur2, 4)
    with pytest.raises(ValueError, match=r"offset 0 of .* cannot be built here"):
        site.audit()
    assert site.audit(last=5).split_keys == 0
    site.append(version=2)
    with pytest.raises(ValueError, match="Upgrade"):
        site.audit(last=5)


def test_managed_needs_a_stored_rule(broker, run):
    topic, managed = broker.create_topic(2, "t" * 249), ("-X", "partitioner=managed")
    assert audit(topic, {"bootstrap.servers": broker.bootstrap}).history == "none"
    for words, cure in [
        (("audit", topic, *managed), "partitioners apply"),
        (("which", "key", "-n", "4", *managed), "partitioners show"),
        (("plan", __file__, "-n", "4", *managed), "--topic"),
        (("plan", __file__, "-n", "4", "--from", "managed"), "--topic"),
    ]:
        status, out = run(*words)
        assert (status, "stored rule" in out, cure in out) == (2, True, True)
