"""100,000 numbered records over 1,000 keys, with consumer processes joining, leaving and killed."""

import signal

import pytest

from tests.guarantees import naive
from tests.guarantees.checker import AT_LEAST_ONCE, EXACTLY_ONCE
from tests.guarantees.group import Group
from tests.support.member import PROTOCOLS

RECORDS, KEYS = 100_000, 1000
SENT = {f"k{key}": list(range(key, RECORDS, KEYS)) for key in range(KEYS)}


def churn(group, topic, end_a_member):
    """Each change comes while records are being handled."""
    topic.send(f"k{number % KEYS}" for number in range(RECORDS))
    changes = [group.join, group.join, group.join, end_a_member, group.join, end_a_member]
    for step, change in enumerate(changes):
        group.wait(lambda step=step: group.count() >= step * RECORDS // 8, f"the records of step {step}")
        change()
    group.wait_for(SENT)
    group.wait(lambda: sum(topic.committed()) == RECORDS, "the last commit")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.matrix
def test_graceful_rebalances_double_nothing(new_topic, protocol):
    topic = new_topic(6)
    with Group(topic, protocol, workers=16, pause=0.002) as group:
        churn(group, topic, group.leave)
        group.verify(SENT, EXACTLY_ONCE)
    naive.assert_a_thread_pool_reorders(topic, SENT)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.matrix
def test_kills_lose_nothing_and_reorder_nothing(new_topic, protocol):
    topic = new_topic(6)
    with Group(topic, protocol, workers=16, pause=0.002) as group:
        churn(group, topic, group.kill)
        group.verify(SENT, AT_LEAST_ONCE)
        assert group.count() > RECORDS, "no kill caught a record between its handling and its commit"


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
@pytest.mark.matrix
def test_with_the_store_every_record_takes_effect_once(new_topic, engine):
    topic = new_topic(6)
    with Group(topic, "cooperative", workers=4, batch_size=20, store=engine) as group:
        churn(group, topic, group.kill)
        group.verify(SENT, AT_LEAST_ONCE)


def test_a_member_that_was_frozen_does_not_commit_what_it_lost(new_topic):
    topic = new_topic()
    topic.send(["k"] * 600)
    with Group(topic, pause=0.005) as group:
        group.start(1)
        group.wait_for_progress(20)
        [frozen] = group.members
        frozen.pause()
        assert topic.drain()[-1] == 599
        frozen.resume()

        def has_rejoined():
            assert topic.committed() == [600]
            return group.assignments_of(frozen) > 1

        group.wait(has_rejoined, "the member to notice its loss, and join again")
        frozen.stop(signal.SIGINT)
    assert topic.committed() == [600]
