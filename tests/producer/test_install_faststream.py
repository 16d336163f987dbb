"""`install` under the real FastStream, on its confluent broker."""

import asyncio
import zlib

import pytest
from faststream.confluent import KafkaBroker, KafkaPublishMessage

from partitioners import admin, install
from tests.support.clients import partitions_by_key, read_all
from tests.support.recorded import java_placement

KEYS = [key for key in java_placement(12) if key][:30]
JAVA = {key: {java_placement(12)[key]} for key in KEYS}
CRC = {key: {zlib.crc32(key) % 12} for key in KEYS}


async def publish(bootstrap, *topics):
    async with KafkaBroker(bootstrap, logger=None) as framework:
        for topic in topics:
            await asyncio.gather(*(framework.publish(b"1", topic, key=key) for key in KEYS))
            await framework.publish_batch(*(KafkaPublishMessage(b"2", key=key) for key in KEYS), topic=topic)


@pytest.mark.parametrize("rule", ["java", "managed"])
def test_only_the_named_topic_follows_the_settings(broker, rule):
    without, named, other = (broker.create_topic(12) for _ in range(3))
    if rule == "managed":
        admin.apply(named, {"bootstrap.servers": broker.bootstrap, "partitioner": "java"})
    asyncio.run(publish(broker.bootstrap, without))
    with install({"partitioner.topics": {named: rule}}):
        asyncio.run(publish(broker.bootstrap, named, other))
    written = [read_all(broker.bootstrap, topic) for topic in (without, named, other)]
    assert [len(records) for records in written] == [2 * len(KEYS)] * 3
    assert [partitions_by_key(records) for records in written] == [CRC, JAVA, CRC]
    assert CRC != JAVA


def test_a_managed_topic_changes_its_rule_under_a_running_broker(broker):
    topic, connection = broker.create_topic(12), {"bootstrap.servers": broker.bootstrap}
    admin.apply(topic, connection | {"partitioner": "consistent"})

    async def places(framework):
        messages = await asyncio.gather(*(framework.publish(b"1", topic, key=key) for key in KEYS))
        return partitions_by_key(messages)

    async def main():
        async with KafkaBroker(broker.bootstrap, logger=None) as framework:
            before = await places(framework)
            await asyncio.to_thread(admin.apply, topic, connection | {"partitioner": "java"})
            return before, await places(framework)

    with install({"partitioner.topics": {topic: "managed"}}):
        assert asyncio.run(main()) == (CRC, JAVA)


def test_its_producer_becomes_idempotent(cluster):
    init_producer_id = 22
    cluster.track_requests()
    asyncio.run(publish(cluster.bootstrap_servers, "orders"))
    assert cluster.count_requests(init_producer_id) == 0
    with install("java"):
        asyncio.run(publish(cluster.bootstrap_servers, "orders"))
    assert cluster.count_requests(init_producer_id) > 0
