"""Members are killed and frozen under traffic, under each group protocol."""

import os
import signal

import pytest
from confluent_kafka import ConsumerGroupState

from tests.guarantees import scenario
from tests.guarantees.checker import AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP, Fault
from tests.support.member import PROTOCOLS

#: Seconds. A revocation that a member leaves unanswered would hold its partitions for five minutes.
TO_SETTLE = 40


def wait_for_takeover(run, others):
    everything = set(range(run.topic.partitions))
    run.group.wait(
        lambda: set().union(*map(run.group.partitions_of, others)) == everything, "the others to take over"
    )


def at_coordinator(run):
    return run.kafka.admin.describe_consumer_groups([run.group.name])[run.group.name].result()


def wait_until_settled(run):
    """Until every member has answered its revocations, and has partitions that no other has."""

    def is_settled():
        owned = [run.group.partitions_of(child) for child in run.group.members]
        is_divided = all(owned) and sorted(n for own in owned for n in own) == [*range(run.topic.partitions)]
        return is_divided and at_coordinator(run).state == ConsumerGroupState.STABLE

    try:
        run.group.wait(is_settled, "the group to settle", TO_SETTLE)
    except TimeoutError:
        for child in run.group.members:
            os.kill(child.pid, signal.SIGUSR1)  # it prints where its threads are
        raise


def kill(run, chance):
    run.group.kill(chance.randrange(len(run.group.members)))
    wait_for_takeover(run, run.group.members)
    run.group.start(1)


def pause(run, chance):
    frozen, *others = chance.sample(run.group.members, len(run.group.members))
    frozen.pause()
    run.group.wait(
        lambda: len(at_coordinator(run).members) == len(others), "the frozen member's session to end"
    )
    wait_for_takeover(run, others)
    run.group.wait_for_progress(chance.randint(1, 500))
    assignments = run.group.assignments_of(frozen)
    frozen.resume()
    run.group.wait(lambda: run.group.assignments_of(frozen) > assignments, "the frozen member to join again")
    wait_until_settled(run)


@pytest.mark.matrix("fault")
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("grows", [False, True], ids=["same size", "growing"])
@pytest.mark.parametrize(
    ("fault", "promise"), [(kill, AT_LEAST_ONCE), (pause, AT_LEAST_ONCE_WITH_OVERLAP)], ids=["kill", "pause"]
)
def test_nothing_is_lost_or_reordered(broker, new_topic, chance, fault, promise, grows, protocol, store):
    with scenario.running(broker, new_topic(4), protocol, promise, store=store) as run:
        if grows:
            run.grow(chance.randint(5, 8))
        run.group.wait_for_progress(chance.randint(0, 500))
        fault(run, chance)
    # Only the handlers that were running when it froze may come late.
    late = {key for key, _ in run.faults.get(Fault.BAD_REPLAY, [])}
    assert len(late) <= run.most_running
