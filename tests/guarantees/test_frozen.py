"""A member is frozen past its session, a successor does all its work, and it wakes with its buffer full."""

import os

import pytest

from tests.guarantees import checker
from tests.guarantees.group import Group
from tests.support.member import FAST_GROUP, PROTOCOLS

RECORDS, KEYS, WORKERS = 4000, 500, 32
SENT = {f"k{key}": list(range(key, RECORDS, KEYS)) for key in range(KEYS)}


@pytest.fixture
def broker(shared_broker):
    """One node, whose sessions are short under KIP-848 too."""
    return shared_broker


def freeze_and_wake(topic, protocol, **options):
    """Return what was handled until the member woke, and what after."""
    config = {} if protocol == "KIP-848" else FAST_GROUP | {"session.timeout.ms": 3000}
    topic.send(f"k{number % KEYS}" for number in range(RECORDS))
    with Group(topic, protocol, config=config, workers=WORKERS, linger=0.01, **options) as group:
        # Nothing can stop a handler that has begun, so it is frozen when each has had its effect.
        with group.stuck():
            group.start(1)
            group.wait(lambda: group.count() == WORKERS, "every worker to be in a handler")
            [frozen] = group.members
            frozen.pause()
            os.waitid(os.P_PID, frozen.pid, os.WSTOPPED)  # its threads run on until the signal reaches one
        group.join()
        group.wait(lambda: sum(topic.committed()) == RECORDS, "the successor to finish")
        before, assignments = group.handled(), group.assignments_of(frozen)
        frozen.resume()
        group.wait(lambda: group.assignments_of(frozen) > assignments, "the member to join again", timeout=30)
        group.leave_all()
        return before, group.handled()[len(before) :]


@pytest.mark.matrix
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_it_starts_no_handler_and_no_key_ends_on_an_old_value(new_topic, protocol):
    latest = {key: values[-1] for key, values in SENT.items()}
    before, after = freeze_and_wake(new_topic(2), protocol)
    checker.check(SENT, before, checker.AT_LEAST_ONCE)
    assert (after, dict(before)) == ([], latest)

    # The naive member does its harm in a race, which it does not always win.
    runs = (freeze_and_wake(new_topic(2), protocol, trusting=True) for _ in range(3))
    did_harm = any(dict(before + after) != latest for before, after in runs)
    assert did_harm, "a member that trusts its buffer did no harm, so nothing was shown"
