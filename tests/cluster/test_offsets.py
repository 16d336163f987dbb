import pytest
from confluent_kafka import KafkaException

from partitioners.cluster import offsets
from partitioners.cluster.side import SideClient
from tests.support.clients import deliver


def test_a_leader_that_is_gone_gives_an_error_and_not_an_offset(cluster, connect):
    cluster.set_leader("orders", 0, 2)
    deliver(connect({"partitioner": "single"}), "orders", [b"k"] * 3)
    with SideClient({"bootstrap.servers": cluster.bootstrap_servers}) as side:
        assert offsets.high_watermarks(side, "orders", [0]) == {0: 3}
        cluster.call("broker_set_down", 2)
        with pytest.raises(KafkaException):
            offsets.high_watermarks(side, "orders", [0])
