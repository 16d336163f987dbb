"""Nodes are killed, frozen and restarted under traffic. A member may lose its session, and so overlap."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from partitioners import MetadataError, Producer
from partitioners.cluster import offsets, topics
from partitioners.cluster.patience import patiently
from partitioners.cluster.side import SideClient
from partitioners.consumer import KafkaStore
from tests.guarantees import scenario
from tests.guarantees.checker import AT_LEAST_ONCE_WITH_OVERLAP
from tests.support.broker import wait_until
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


@pytest.mark.slow
def test_a_kafka_stores_offsets_stop_waiting_for_a_coordinator_that_has_left(own_nodes):
    """Until the call returns, the producer that made it cannot be closed, and keeps its threads."""
    topic = own_nodes.create_topic(1)
    group = {"bootstrap.servers": own_nodes.bootstrap, "group.id": topic, "log_level": 0}
    with contextlib.closing(Consumer(group)) as consumer:
        offsets = [TopicPartition(topic, 0, 0)], consumer.consumer_group_metadata(), 10
        consumer.committed(offsets[0], 60)  # or a transaction would wait for the offsets' topic
    ours = {"partitioner": "java"}
    settings = {"ours": ours, "naive": ours | {"connections.max.idle.ms": 0}}
    producers = {name: Producer(KafkaStore(own).producer_settings(group)) for name, own in settings.items()}
    for producer in producers.values():
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.send_offsets_to_transaction(*offsets)
        producer.commit_transaction(30)
    coordinator = own_nodes.admin.describe_consumer_groups([topic])[topic].result().coordinator
    own_nodes.take_down(coordinator.id, Node.stop)

    def send_offsets(producer):
        with contextlib.suppress(KafkaException):
            producer.send_offsets_to_transaction(*offsets)

    calls = {}
    for name, producer in producers.items():
        producer.list_topics(timeout=30)
        # So that every connection that it needs is open before the offsets go.
        producer.begin_transaction()
        producer.produce(topic, b"")
        producer.commit_transaction(30)
        producer.begin_transaction()
        calls[name] = threading.Thread(target=send_offsets, args=[producer], daemon=True)
        calls[name].start()
    calls["ours"].join(45)
    calls["naive"].join(5)
    assert {name: call.is_alive() for name, call in calls.items()} == {"ours": False, "naive": True}


@pytest.mark.slow
def test_a_look_up_leaves_a_frozen_broker_for_a_live_one(own_nodes):
    topic = own_nodes.create_topic(3)
    ours = {"bootstrap.servers": own_nodes.bootstrap}

    def count_once_its_broker_is_frozen(config):
        with SideClient(config) as side:
            # Until the bootstrap connection has been replaced.
            asked = wait_until(lambda: max(side.admin().list_topics(topic, 10).orig_broker_id, 0))
            own_nodes.take_down(asked, Node.pause)
            try:
                return patiently(lambda: topics.existing(side, topic)).count
            finally:
                own_nodes.heal()

    assert count_once_its_broker_is_frozen(ours) == 3
    with pytest.raises(MetadataError, match="unreachable"):
        count_once_its_broker_is_frozen(ours | {"socket.timeout.ms": 60_000})


@pytest.mark.slow
def test_offsets_come_from_the_successor_of_a_dead_leader(own_nodes):
    topic = own_nodes.create_topic(3)
    config = {"bootstrap.servers": own_nodes.bootstrap, "group.id": "ends", "log_level": 0}

    def ours(consumer):
        return offsets.at(consumer, [(topic, 0)], OFFSET_END)

    def naive(consumer):
        return consumer.offsets_for_times([TopicPartition(topic, 0, OFFSET_END)], 5)

    def is_answered(ask, consumer):
        with contextlib.suppress(KafkaException):
            return bool(patiently(lambda: ask(consumer)))
        return False

    # Several, since a client that happens to refresh its metadata finds the successor anyway.
    asks = [ours] * 6 + [naive] * 6
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(asks)) as pool:
        consumers = [stack.enter_context(contextlib.closing(Consumer(config))) for _ in asks]
        assert all(pool.map(is_answered, asks, consumers))
        leader = consumers[0].list_topics(topic, 10).topics[topic].partitions[0].leader
        own_nodes.take_down(leader, Node.kill)
        answered = list(pool.map(is_answered, asks, consumers))
    assert all(answered[:6])
    assert not all(answered[6:])
