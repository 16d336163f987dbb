"""The topic in which `grow` records a growth is no single point of failure."""

from tests.guarantees import history, naive, tool
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.support.node import Node


def test_it_is_as_replicated_as_the_data_and_a_new_group_works_with_any_node_down(own_nodes, new_topic):
    topic = new_topic(4)
    sent = history.grow_between_two_producers(own_nodes, topic, topic.servers)
    naive.assert_a_plain_loop_reorders(topic, sent)
    own_nodes.wait_for_size(tool.GROWTH_TOPIC, 1)
    assert sorted(own_nodes.partitions(tool.GROWTH_TOPIC)[0].replicas) == [1, 2, 3]
    for number in own_nodes.nodes:
        own_nodes.take_down(number, Node.stop)
        handled, config = [], {"group.id": f"{topic.name}-{number}", "session.timeout.ms": 10_000}
        topic.consumer(history.slow_on_old_partitions(handled), config).run(until_end=True)
        check(sent, handled, EXACTLY_ONCE)
        own_nodes.heal()
