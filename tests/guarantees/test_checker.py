"""A planted fault of each kind is caught, and is not mistaken for another."""

import pytest

from tests.guarantees.checker import (
    AT_LEAST_ONCE,
    AT_LEAST_ONCE_WITH_OVERLAP,
    EXACTLY_ONCE,
    Fault,
    check,
    faults,
)

SENT = {"a": [1, 2, 3], "b": [9, 8]}


def pairs(story):
    return [(word[0], int(word[1:])) for word in story.split()]


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("a1 b9 a2 b8 a3", {}),
        ("a1 a3 b9 b8", {Fault.LOST: "a2"}),
        ("a1 a2 b9 b8", {Fault.LOST: "a3"}),
        ("a1 a2 a3", {Fault.LOST: "b9 b8"}),
        ("a1 a2 a3 a4 b9 b8 c1", {Fault.UNSENT: "a4 c1"}),
        ("a1 a2 a1 a2 a3 a3 b9 b8", {Fault.REPEATED: "a1 a2 a3"}),
        ("a1 a3 a2 b9 b8", {Fault.OVERTAKEN: "a2"}),
        ("a1 a2 a3 b8 b9", {Fault.OVERTAKEN: "b9"}),
        ("a1 a2 a1 a3 b9 b8", {Fault.REPEATED: "a1", Fault.BAD_REPLAY: "a2"}),
        ("a1 a2 a3 b9 b8 b9", {Fault.REPEATED: "b9", Fault.BAD_REPLAY: "b8"}),
    ],
)
def test_it_names_the_records_at_fault(story, expected):
    assert faults(SENT, pairs(story)) == {fault: pairs(records) for fault, records in expected.items()}


@pytest.mark.parametrize(
    ("story", "kept"),
    [
        ("a1 a2 a3", [EXACTLY_ONCE, AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP]),
        ("a1 a2 a1 a2 a3", [AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP]),
        ("a1 a2 a3 a1", [AT_LEAST_ONCE_WITH_OVERLAP]),
        ("a1 a3 a2", []),
        ("a1 a2", []),
        ("a1 a2 a3 a4", []),
    ],
)
@pytest.mark.parametrize("promise", [EXACTLY_ONCE, AT_LEAST_ONCE, AT_LEAST_ONCE_WITH_OVERLAP])
def test_a_promise_tolerates_only_its_own_faults(story, kept, promise):
    if promise in kept:
        check({"a": SENT["a"]}, pairs(story), promise)
    else:
        with pytest.raises(AssertionError, match="such as"):
            check({"a": SENT["a"]}, pairs(story), promise)


def test_a_run_that_sent_nothing_proves_nothing():
    with pytest.raises(AssertionError, match="nothing was sent"):
        check({"a": []}, [], EXACTLY_ONCE)
