"""100,000 numbered records over 1,000 keys, with consumer processes joining, leaving and killed."""

import signal
import time

import pytest

from tests.support.broker import wait_until
from tests.support.member import PROTOCOLS, Group

RECORDS, KEYS = 100_000, 1000
EXPECTED = {f"k{key}": list(range(key, RECORDS, KEYS)) for key in range(KEYS)}


def churn(group, topic, end_a_member):
    """Each change comes while records are being handled."""
    topic.send(f"k{number % KEYS}" for number in range(RECORDS))
    changes = [group.join, group.join, group.join, end_a_member, group.join, end_a_member]
    for step, change in enumerate(changes):
        wait_until(lambda step=step: group.count() >= step * RECORDS // 8, 90)
        change()
    wait_until(lambda: sum(topic.committed()) == RECORDS and group.count(), 120)
    while group.members:
        group.leave()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_graceful_rebalances_double_nothing(broker, new_topic, tmp_path, protocol):
    topic = new_topic(6)
    with Group(broker, topic.name, tmp_path, protocol, workers=16, pause=0.002) as group:
        churn(group, topic, group.leave)
    assert group.handled() == EXPECTED


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_kills_lose_nothing_and_keys_are_first_handled_in_order(broker, new_topic, tmp_path, protocol):
    topic = new_topic(6)
    with Group(broker, topic.name, tmp_path, protocol, workers=16, pause=0.002) as group:
        churn(group, topic, group.kill)
    assert group.first_handled() == EXPECTED
    assert group.count() > RECORDS, "no kill caught a record between its handling and its commit"


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_with_the_store_every_record_takes_effect_once(broker, new_topic, tmp_path, engine):
    topic = new_topic(6)
    with Group(
        broker, topic.name, tmp_path, "cooperative", workers=4, batch_size=20, store=str(engine.url)
    ) as group:
        churn(group, topic, group.kill)
    assert engine.effects(topic.name) == list(range(RECORDS))
    assert group.first_handled() == EXPECTED


def test_a_member_that_was_frozen_does_not_commit_what_it_lost(broker, new_topic, tmp_path):
    topic = new_topic()
    topic.send(["k"] * 600)
    with Group(broker, topic.name, tmp_path, pause=0.005) as group:
        group.join()
        wait_until(lambda: group.count() > 20)
        group.members[0].send_signal(signal.SIGSTOP)
        topic.drain()
        group.members[0].send_signal(signal.SIGCONT)
        for _ in range(10):
            assert topic.committed() == [600]
            time.sleep(0.1)
        group.members[0].send_signal(signal.SIGINT)
        assert group.members[0].wait(30) == 0
    assert topic.committed() == [600]
