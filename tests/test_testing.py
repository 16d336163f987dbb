import socket

import pytest
from confluent_kafka.admin import AdminClient

import partitioners


def test_topics_have_their_sizes_on_loopback_until_the_block_ends():
    with partitioners.testing.cluster({"orders": 12, "audit": 1}) as bootstrap_servers:
        admin = AdminClient({"bootstrap.servers": bootstrap_servers, "log_level": 0})
        found = admin.list_topics(timeout=10)
    assert {name: len(topic.partitions) for name, topic in found.topics.items()} == {"orders": 12, "audit": 1}
    assert {broker.host for broker in found.brokers.values()} == {"127.0.0.1"}
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", found.brokers[1].port))


@pytest.mark.parametrize("size", [0, -1, "many", 10**9])
def test_an_impossible_size_is_refused(size):
    with (
        pytest.raises(ValueError, match="size of topic 'orders'"),
        partitioners.testing.cluster({"orders": size}),
    ):
        pass
