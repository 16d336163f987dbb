"""Nodes are killed, frozen and restarted under traffic. A member may lose its session, and so overlap."""

import pytest

from tests.guarantees import scenario
from tests.guarantees.checker import AT_LEAST_ONCE_WITH_OVERLAP
from tests.support.member import PROTOCOLS
from tests.support.node import Node


def outage(run, number, how):
    run.kafka.take_down(number, how)
    run.group.wait_for_progress()
    run.kafka.heal()


def kill(run, chance):
    outage(run, chance.choice(list(run.kafka.nodes)), Node.kill)


def pause(run, chance):
    run.kafka.take_down(chance.choice(list(run.kafka.nodes)), Node.pause)
    # No progress is due meanwhile: a client waits socket.timeout.ms for a frozen coordinator.
    run.kafka.heal()


def rolling_restart(run, chance):
    for number in chance.sample(list(run.kafka.nodes), len(run.kafka.nodes)):
        outage(run, number, Node.stop)


@pytest.mark.matrix("fault")
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("grows", [False, True], ids=["same size", "growing"])
@pytest.mark.parametrize("fault", [kill, pause, rolling_restart], ids=lambda fault: fault.__name__)
def test_nothing_is_lost_or_reordered(own_nodes, new_topic, chance, fault, grows, protocol, store):
    with scenario.running(own_nodes, new_topic(4), protocol, AT_LEAST_ONCE_WITH_OVERLAP, store=store) as run:
        if grows:
            run.grow(chance.randint(5, 8))
            run.group.wait_for_progress(chance.randint(0, 500))
        fault(run, chance)


def test_the_nodes_restart_in_turn_within_the_settling_time_of_a_growth(own_nodes, new_topic, chance):
    with scenario.running(own_nodes, new_topic(4), "eager", AT_LEAST_ONCE_WITH_OVERLAP) as run:
        run.grow(8)
        run.wait_until_every_partition_flows()
        rolling_restart(run, chance)
