from datetime import UTC, datetime

import confluent_kafka
import pytest
from confluent_kafka.admin import OffsetSpec

from partitioners import Producer
from partitioners.analysis import audit
from tests.support import java
from tests.support.broker import wait_until
from tests.support.clients import deliver, partitions_by_key, read_all
from tests.support.traffic import distinct_keys

KEYS = distinct_keys(500)


def write(broker, topic, keys, settings=None, kind=Producer):
    defaults = {"partitioner": "java"} if kind is Producer else {}
    with kind({"bootstrap.servers": broker.bootstrap, **defaults, **(settings or {})}) as producer:
        deliver(producer, topic, keys, value=b"v")


def audited(broker, topic, settings=None, **options):
    return audit(topic, {"bootstrap.servers": broker.bootstrap, **(settings or {})}, **options)


def writers(result):
    return {(writer.name, writer.partitions) for writer in result.writers}


def split_keys(broker, topic):
    return sum(len(found) > 1 for found in partitions_by_key(read_all(broker.bootstrap, topic)).values())


def test_java_and_stock_confluent_kafka(broker):
    topic = broker.create_topic(12)
    java.produce(broker.bootstrap, topic, KEYS * 3)
    write(broker, topic, [*KEYS[:30], None], kind=confluent_kafka.Producer)
    result = audited(broker, topic)
    assert (result.records, result.keyless, result.causes) == (1531, 1, ["clients_disagree"])
    assert writers(result) == {("java", 12), ("consistent_random", 12)}
    assert result.split_keys == split_keys(broker, topic) > 20
    assert result.matches["java"] == pytest.approx(1 - result.split_keys / 1530)
    assert result.unexplained == 0
    by = sorted(place.explained_by for place in result.split_examples[0].places)
    assert by == [["consistent_random over 12"], ["java over 12"]]


@pytest.mark.parametrize(("before", "after"), [(6, 8), (6, 12)])
def test_a_topic_that_grew(broker, before, after):
    topic = broker.create_topic(before)
    write(broker, topic, KEYS)
    broker.grow_topic(topic, after)
    write(broker, topic, KEYS)
    result = audited(broker, topic)
    assert (writers(result), result.causes) == ({("java", before), ("java", after)}, ["topic_grew"])
    assert (result.split_keys, result.matches["java"]) == (split_keys(broker, topic), 1)


def test_a_writer_that_picks_partition_zero_is_not_plain_growth(broker):
    topic = broker.create_topic(12)
    write(broker, topic, KEYS)
    write(broker, topic, KEYS[:50], {"partitioner": "single"})
    assert audited(broker, topic).causes == ["partition_zero"]


@pytest.mark.parametrize(("keys", "cause"), [(KEYS[:3], "clients_disagree"), ([b""] * 50, "empty_key")])
def test_a_few_split_keys(broker, keys, cause):
    topic = broker.create_topic(12)
    write(broker, topic, keys)
    write(broker, topic, keys, {"sticky.partitioning.linger.ms": 0}, confluent_kafka.Producer)
    assert audited(broker, topic).causes == [cause]


def test_a_topic_that_grew_under_stable(broker):
    topic, stable = broker.create_topic(6), {"partitioner": "stable", "partitioner.base": 6}
    write(broker, topic, KEYS, stable)
    broker.grow_topic(topic, 8)
    write(broker, topic, KEYS, stable)
    result = audited(broker, topic)
    assert (writers(result), result.causes) == ({("java", 6), ("stable", 8)}, ["topic_grew"])


def test_a_writer_that_ignores_keys_and_one_that_needs_its_settings(broker):
    scattered, weighted = broker.create_topic(12), broker.create_topic(12)
    write(broker, scattered, KEYS * 2, {"partitioner": "round_robin"})
    assert (audited(broker, scattered).writers, audited(broker, scattered).causes) == ([], ["unknown"])
    settings = {"partitioner": "weighted", "partitioner.weights": "0=3; *=1"}
    write(broker, weighted, KEYS, settings)
    assert audited(broker, weighted, settings).matches["weighted"] == 1


def test_transactions_and_compaction_gaps(broker):
    cleaned = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    topic = broker.create_topic(3, config=cleaned)
    with Producer(
        {"bootstrap.servers": broker.bootstrap, "partitioner": "java", "transactional.id": topic}
    ) as producer:

        def is_compacted():
            with producer.transaction():
                deliver(producer, topic, KEYS[:50], value=b"v")
            return min(record.offset() for record in read_all(broker.bootstrap, topic)) > 0

        wait_until(is_compacted, 60, interval=0.2)
        for ending in (producer.abort_transaction, lambda: None):  # aborted, then left open
            producer.begin_transaction()
            deliver(producer, topic, KEYS[:50], value=b"misplaced", partition=0)
            ending()
        result = audited(broker, topic)
    assert result.unread == 50
    assert (result.split_keys, result.distinct_keys, result.matches["java"]) == (0, 50, 1)


def test_an_empty_topic_and_a_missing_one_leave_no_trace(broker):
    topic = broker.create_topic(3)
    assert (audited(broker, topic).records, audited(broker, topic).split_keys) == (0, 0)
    with pytest.raises(confluent_kafka.KafkaException, match="missing"):
        audited(broker, "never-made", {"allow.auto.create.topics": True})
    write(broker, topic, KEYS)
    assert audited(broker, topic, {"group.id": topic, "enable.auto.commit": True}).records == 500
    assert "never-made" not in broker.admin.list_topics(timeout=10).topics
    assert topic not in [group.group_id for group in broker.admin.list_consumer_groups().result().valid]


def test_the_runbook_for_changing_a_partitioner(broker):
    topic, handled = broker.create_topic(6), {}
    group = {"bootstrap.servers": broker.bootstrap, "group.id": topic, "auto.offset.reset": "earliest"}
    consumer = confluent_kafka.Consumer(group)
    consumer.subscribe([topic])

    def send(producer, numbers):
        with producer:
            for number in numbers:
                producer.produce(topic, str(number), KEYS[number % 50])

    def lag():
        for message in consumer.consume(1000, 0.1):
            handled.setdefault(message.key(), []).append(int(message.value()))
        partitions = [confluent_kafka.TopicPartition(topic, partition) for partition in range(6)]
        ends = broker.admin.list_offsets({partition: OffsetSpec.latest() for partition in partitions})
        return sum(end.result().offset for end in ends.values()) - sum(
            max(p.offset, 0) for p in consumer.position(partitions)
        )

    send(
        confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap, "enable.idempotence": True}),
        range(500),
    )
    assert writers(audited(broker, topic)) == {("consistent_random", 6)}
    paused = datetime.now(UTC)
    wait_until(lambda: lag() == 0)
    send(Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "java"}), range(500, 1000))
    after = audited(broker, topic, since=paused)
    assert (after.records, after.split_keys, writers(after)) == (500, 0, {("java", 6)})
    assert audited(broker, topic).split_keys > 0
    assert audited(broker, topic, last=5).records == 30
    wait_until(lambda: lag() == 0)
    consumer.close()
    assert handled == {KEYS[first]: list(range(first, 1000, 50)) for first in range(50)}
