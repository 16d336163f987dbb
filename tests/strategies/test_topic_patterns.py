"""Names in `partitioner.topics` that begin with ^."""

import json

import pytest

from partitioners import ConfigError, create
from partitioners.strategies.placement import Placement


def settings(topics):
    return {"partitioner": "java", "partitioner.topics": topics}


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("^orders", "orders-eu", "changelog__shop--orders"),
        (" ^orders$ ", "orders", "orders-eu"),
        (r"^orders\.", "orders.eu", "orders-eu"),
        ("^orders.*", "orders", "Orders"),
        ("^a|b", "b1", "xb"),
        (r"^(a|b)-\d{2}$", "b-07", "b-7"),
        ("^orders(?!-eu)", "orders-us", "orders-eu"),
        ("^[^_][a-z_.-]+$", "a.b-c", "_schemas"),
    ],
)
def test_a_pattern_matches_from_the_start_of_a_name(pattern, matched, unmatched):
    for topics in ({pattern: "single"}, json.dumps({pattern: "single"})):
        assert create(settings(topics), matched).name == "single"
        assert create(settings(topics), unmatched).name == "java"


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_the_entries_decides_nothing(step):
    entries = [("^orders", "sarama"), ("^.*-eu$", "murmur3"), ("orders-old-eu", "single")]
    given = settings(dict(entries[::step]))
    names = [create(given, topic).name for topic in ("orders-us", "bills-eu", "orders-old-eu", None)]
    assert names == ["sarama", "murmur3", "single", "java"]
    with pytest.raises(ConfigError, match=r"'orders-eu' matches \^\.\*-eu\$ and \^orders\. Give that topic"):
        create(given, "orders-eu")


def test_a_stored_placement_has_the_matched_rule_and_no_pattern():
    stored = Placement(settings({"^orders": "sarama"}), 12, "orders-eu")
    assert stored == Placement("sarama", 12)


@pytest.mark.parametrize(
    "pattern",
    [
        "^(?i)a",
        "^a*?",
        "^a++",
        "^[a&&b]",
        "^(a",
        "^[z-a]",
        "^a{3,2}",
        "^a{,2}",
        r"^\p{L}",
        "^*",
        "^a b",
        "^é",
    ],
)
def test_a_pattern_that_is_broken_or_not_the_same_in_java_is_refused(pattern):
    with pytest.raises(ConfigError, match=r"partitioner\.topics, for .*(cannot have|not a regular expr)"):
        create(settings({pattern: "single"}))


def test_a_pattern_without_its_caret_is_told_so():
    with pytest.raises(ConfigError, match=r"begin a regular expression with \^"):
        create(settings({"orders.*": "single"}))
