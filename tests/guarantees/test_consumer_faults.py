"""Members are killed and frozen under traffic, under each group protocol."""

import pytest

from tests.guarantees import scenario
from tests.guarantees.checker import AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP
from tests.support.member import PROTOCOLS


def wait_for_takeover(run, others):
    everything = set(range(run.topic.partitions))
    run.group.wait(
        lambda: set().union(*map(run.group.partitions_of, others)) == everything, "the others to take over"
    )


def size_at_coordinator(run):
    return len(run.kafka.admin.describe_consumer_groups([run.group.name])[run.group.name].result().members)


def kill(run, chance):
    run.group.kill(chance.randrange(len(run.group.members)))
    wait_for_takeover(run, run.group.members)
    run.group.start(1)


def pause(run, chance):
    frozen, *others = chance.sample(run.group.members, len(run.group.members))
    frozen.pause()
    run.group.wait(lambda: size_at_coordinator(run) == len(others), "the frozen member's session to end")
    if not run.group.store:  # where the successor waits for any transaction that the frozen one has open
        wait_for_takeover(run, others)
        run.group.wait_for_progress(chance.randint(1, 500))
    assignments = run.group.assignments_of(frozen)
    frozen.resume()
    run.group.wait(lambda: run.group.assignments_of(frozen) > assignments, "the frozen member to join again")


@pytest.mark.matrix("fault", "protocol")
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
