from collections import Counter
from contextlib import suppress

import pytest
from confluent_kafka import admin

from partitioners import ConfigError, MetadataError, Producer
from tests.support.broker import USER, wait_until
from tests.support.clients import deliver, read_all

SPREAD = {"partitioner": "hot_key", "partitioner.hot.mode": "spread"}
SUBKEY = SPREAD | {
    "partitioner.hot.mode": "subkey",
    "partitioner.hot.keys": "a",
    "partitioner.hot.subkey": "header:h",
}
ISOLATE = SPREAD | {"partitioner.hot.mode": "isolate", "partitioner.hot.keys": "a=0"}


def test_the_metrics_match_the_topic(connect, cluster):
    producer = connect(SPREAD)
    assert producer.partition_counts("orders") == {}
    producer.produce("orders", partition=3)
    deliver(producer, "orders", ["hot"] * 2000)
    producer.produce_batch("orders", [{"key": "a"}, {"key": "b", "value": bytes(2_000_000)}])
    producer.produce_batch("orders", [{"key": "c", "headers": {}}, {"partition": 5}])
    producer.flush()
    found = Counter(record.partition() for record in read_all(cluster.bootstrap_servers, "orders"))
    assert producer.partition_counts("orders") == found
    assert producer.partitioner("orders").hot_keys() == {b"hot": pytest.approx(1, abs=0.01)}
    assert producer.partitioner("other").hot_keys() == {}


def test_a_hot_key_is_not_spread_onto_a_partition_with_no_leader(connect, cluster):
    cluster.set_leader("orders", 4, -1)
    assert set(deliver(connect(SPREAD | {"partitioner.hot.keys": "hot"}), "orders", ["hot"] * 50)) == set(
        range(12)
    ) - {4}


@pytest.mark.parametrize(
    "settings", [SPREAD, SUBKEY, {"partitioner": "round_robin"}, {"partitioner": "sticky"}]
)
@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_compacted_topic_refuses_keys_that_would_be_split(broker, settings, policy):
    topic, plain = broker.create_topic(3, config={"cleanup.policy": policy}), broker.create_topic(3)
    with Producer({"bootstrap.servers": broker.bootstrap, **settings}) as producer:
        with pytest.raises(ConfigError, match=r"compacted.*tombstone"):
            producer.produce(topic, key="k")
        with pytest.raises(ConfigError, match="compacted"):
            producer.produce_batch(topic, [{"key": "k"}])
        assert deliver(producer, topic, ["k"], partition=1) == [1]
        assert deliver(producer, plain, ["k"])[0] in range(3)


@pytest.mark.parametrize("settings", [ISOLATE, {"partitioner": "single"}])
def test_it_takes_keys_that_stay_on_one_partition(broker, settings):
    topic = broker.create_topic(3, config={"cleanup.policy": "compact"})
    with Producer({"bootstrap.servers": broker.bootstrap, **settings}) as producer:
        assert deliver(producer, topic, ["a"]) == [0]


@pytest.mark.parametrize(
    "split",
    [
        SUBKEY | {"partitioner.hot.keys": "a=0-1", "partitioner.hot.subkey": "key"},
        ISOLATE | {"partitioner.hot.keys": "a=0-1", "partitioner.hot.subkey": "key"},
        {"partitioner": "java", "partitioner.pins": "a=0-1", "partitioner.pins.subkey": "key"},
    ],
)
def test_it_takes_a_group_that_is_split_by_the_key(broker, split):
    topic = broker.create_topic(3, config={"cleanup.policy": "compact"})
    keys = [f"a:{number}" for number in range(20)]
    with Producer(
        {"bootstrap.servers": broker.bootstrap, "partitioner.route.by": "prefix", **split}
    ) as producer:
        placed = deliver(producer, topic, keys)
        assert (set(placed), deliver(producer, topic, keys)) == ({0, 1}, placed)


def test_it_goes_on_where_the_config_may_not_be_read(broker):
    topic = broker.create_topic(1, config={"cleanup.policy": "compact"})
    who = admin.ResourceType.TOPIC, topic, admin.ResourcePatternType.LITERAL, f"User:{USER}", "*"
    only_write = admin.AclBinding(*who, admin.AclOperation.WRITE, admin.AclPermissionType.ALLOW)
    broker.admin.create_acls([only_write])[only_write].result()
    reader, resource = admin.AdminClient(broker.sasl), admin.ConfigResource("topic", topic)
    wait_until(lambda: reader.describe_configs([resource])[resource].exception())
    with Producer(broker.sasl | SPREAD) as producer:
        assert deliver(producer, topic, ["k"]) == [0]


def test_growth_that_the_settings_cannot_serve_moves_no_key(broker, caplog):
    topic, keys = broker.create_topic(3), list("abcdefgh")
    settings = {
        "partitioner": "weighted",
        "partitioner.weights": [1, 2, 3],
        "topic.metadata.refresh.interval.ms": 200,
    }
    with Producer({"bootstrap.servers": broker.bootstrap, **settings}) as producer:
        before = deliver(producer, topic, keys)
        broker.grow_topic(topic, 5)
        wait_until(lambda: "stays on its first 3 partitions" in caplog.text)
        assert deliver(producer, topic, keys) == before


def test_a_producer_that_never_waits_is_refused_too(broker):
    topic = broker.create_topic(3, config={"cleanup.policy": "compact"})

    def accepted():
        with suppress(MetadataError):
            producer.produce(topic, key="k")
            return True

    settings = {"bootstrap.servers": broker.bootstrap, "partitioner.max.block.ms": 0, **SPREAD}
    with Producer(settings) as producer, pytest.raises(ConfigError, match="compacted"):
        wait_until(accepted)
