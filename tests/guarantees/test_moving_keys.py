"""Keys move from CRC-32 to `java` to `region`, over 4, 6 and 9 partitions, and by a balance."""

import zlib

import pytest
from confluent_kafka import murmur2

from tests.guarantees import moving
from tests.guarantees.checker import AT_LEAST_ONCE, Fault, faults
from tests.guarantees.moving import CRC32, JAVA, REGION
from tests.guarantees.relay import KEYS
from tests.guarantees.writers import MANAGED, STABLE

WATCHFUL = {"topic.metadata.refresh.interval.ms": 500}


@pytest.fixture
def site(broker, new_topic, chance):
    with moving.site(broker, new_topic(4), chance) as made:
        yield made


def by_java(count):
    return {key: murmur2(key.encode(), count) for key in KEYS}


def regions_are_apart(placed):
    return len({(key[:2], partition) for key, partition in placed.items()}) == len(set(placed.values()))


def is_reordered(group, sent):
    group.wait(lambda: Fault.OVERTAKEN in faults(sent, group.handled()), f"{group.name} to reorder", 30)
    return True


@pytest.mark.timeout(600)
def test_every_group_sees_every_key_in_order(site):
    by_crc32 = {key: zlib.crc32(key.encode()) % 4 for key in KEYS}
    assert site.start_pods(CRC32) == by_crc32
    assert site.command("apply", rule=CRC32)["status"] == "stored"

    *others, last = site.relay.pods
    site.roll(MANAGED, others)
    too_early = site.begin("apply", rule=JAVA)
    assert too_early.wait() in (1, 2)  # aborted or refused, by when the pod's records give it away
    assert "a writer with no lease" in too_early.said()
    assert len(site.entries("cut")) == 1
    site.roll(MANAGED, [last])
    assert site.relay.flow() == by_crc32

    def change(*arguments, rule=None):
        """The ordered group keeps its backlog until the moved keys have records that could pass it."""
        number = len(site.entries("propose")) + 1
        command = site.begin(*arguments, rule=rule)
        site.wait_for_entry("propose", number)
        with site.ordered.stuck():
            earlier = site.relay.acknowledged()
            command.result()
            placed = site.relay.flow()
            assert earlier - set(site.ordered.handled()), "the group has no backlog"
        return placed

    assert change("apply", rule=JAVA) == by_java(4)
    assert change("grow", "--to", 6) == by_java(6)
    assert regions_are_apart(change("apply", rule=REGION))
    on_nine = change("grow", "--to", 9)
    assert regions_are_apart(on_nine)
    assert max(on_nine.values()) == 8
    assert change("balance") != on_nine
    site.verify()


def test_the_same_changes_made_naively_reorder_keys_for_every_group(site):
    site.start_pods(CRC32 | WATCHFUL)
    for rule, count in ((JAVA, 6), (REGION, 9)):
        site.roll(rule)
        site.kafka.grow_topic(site.topic.name, count)
        site.relay.wait(lambda count=count: count - 1 in site.relay.flow().values(), "the pods to see it")
    site.roll({"partitioner.pins": "BJ:0=8; BJ:1=7; SH:0=5"})
    sent = site.relay.finish()
    assert all(is_reordered(group, sent) for group in site.groups)
    assert Fault.OVERTAKEN in faults(sent, site.replay(f"{site.topic.name}-later"))


@pytest.mark.slow
def test_with_no_set_up_each_producer_keeps_its_order_when_kafkas_own_tool_grows_a_java_topic(site):
    site.start_pods(JAVA | WATCHFUL, keeps_keys=True)
    site.python.hold_at(0)
    site.relay.flow()
    site.kafka.grow_topic(site.topic.name, 6)
    site.relay.wait(lambda: site.relay.flow() == by_java(6), "the pods to see it")
    site.python.release()
    sent = site.verify(AT_LEAST_ONCE, [site.ordered])
    assert is_reordered(site.python, sent)


@pytest.mark.slow
def test_with_no_set_up_producers_that_disagree_about_the_count_reorder_a_key_that_they_share(site):
    """The limit that `managed` lifts: the first test grows a topic under the same pods."""
    site.start_pods(STABLE | WATCHFUL, {"Producer": {}})
    site.start_pods(STABLE | {"topic.metadata.refresh.interval.ms": 3_600_000}, {"AIOProducer": {}})
    site.command("grow", "--to", 8, rule=STABLE)
    site.relay.wait(lambda: max(site.relay.flow().values()) >= 4, "one pod to see it")
    for _ in range(3):
        site.relay.flow()
    assert is_reordered(site.ordered, site.relay.finish())
