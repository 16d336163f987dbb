import subprocess
import sys
from collections import Counter

import pytest

from partitioners import ConfigError, Partitioner
from partitioners.adapters import for_aiokafka, for_kafka_python

UNSORTED = [8, 9, 10, 11, 12, 13, 14, 0, 1, 2, 3, 4, 5, 6, 7]


class Cluster:
    """The public calls of kafka-python's ClusterMetadata."""

    def partitions_for_topic(self, topic):
        return set(UNSORTED)

    def available_partitions_for_topic(self, topic):
        return set(UNSORTED) - {10}


def ask(hook, topic, key, value=b""):
    return hook.partition(topic, None, key, None, value, Cluster())


def test_the_answer_is_an_id_and_a_key_never_fails_over():
    assert (
        for_aiokafka("java")(b"TT0124", UNSORTED, [3]) == ask(for_kafka_python("java"), "t", b"TT0124") == 10
    )


@pytest.mark.parametrize(("available", "expected"), [([9, 2], {2, 9}), ([], set(UNSORTED))])
def test_keyless_records_go_where_there_is_a_leader(available, expected):
    hook = for_aiokafka("java")
    assert {hook(None, UNSORTED, available) for _ in range(2000)} == expected


def test_topics_that_take_turns_do_not_starve_each_other():
    hook, four = for_aiokafka("round_robin"), [0, 1, 2, 3]
    placed = [hook(None, four, four) for _ in range(8000)]
    assert Counter(placed) == dict.fromkeys(four, 2000)
    assert dict(Counter(placed[::2])) == pytest.approx(dict.fromkeys(four, 1000), rel=0.2)


def test_kafka_python_3_has_topics_and_values():
    topics = {"audit": "single", "spread": "round_robin"}
    hook = for_kafka_python(
        {"partitioner": "java", "partitioner.route.by": "json:id", "partitioner.topics": topics}
    )
    assert ask(hook, "orders", b"k", b'{"id": "TT0124"}') == 10
    assert ask(hook, "audit", b"k") == 0
    assert {ask(hook, "spread", b"k") for _ in range(14)} == set(UNSORTED) - {10}
    assert hook.partitioner("audit").order == "topic"


BY_HEADER = {"partitioner": "region", "partitioner.regions": "*", "partitioner.region.from": "header:r"}


@pytest.mark.parametrize(
    ("adapter", "settings", "message"),
    [
        (for_aiokafka, {"partitioner.topics": {"a": "single"}}, "does not tell its partitioner the topic"),
        (for_aiokafka, {"partitioner.route.by": "json:id"}, "record's value"),
        (
            for_aiokafka,
            {"partitioner": lambda key, partitions: 0, "partitioner.route.by": "header:h"},
            "headers",
        ),
        (for_aiokafka, BY_HEADER, "region.from='header:r'"),
        (for_kafka_python, {"partitioner.topics": {"a": BY_HEADER}}, "record's headers"),
    ],
)
def test_what_a_hook_never_sees_is_refused_when_it_is_built(adapter, settings, message):
    with pytest.raises(ConfigError, match=message):
        adapter({"partitioner": "java"} | settings)


def test_your_own_code_may_take_unseen_parts_but_not_read_them():
    class Careful(Partitioner):
        def partition(self, key, partitions, *, value=None, headers=None):
            return len(dict(headers or ())) if key == b"reads" else 7

    hook = for_aiokafka(Careful)
    assert hook(b"ignores", UNSORTED, UNSORTED) == 7
    with pytest.raises(ConfigError, match="reads the record's headers"):
        hook(b"reads", UNSORTED, UNSORTED)
    by_value = for_aiokafka(
        {"partitioner": "java", "partitioner.route.by": lambda key, value, headers: value[:2]}
    )
    with pytest.raises(ConfigError, match="reads the record's value"):
        by_value(b"k", UNSORTED, UNSORTED)


def test_no_other_client_is_needed():
    script = """
import sys
sys.modules["kafka"] = sys.modules["aiokafka"] = None
from partitioners import adapters
adapters.for_aiokafka("java")
adapters.for_kafka_python("java")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith("pip install kafka-python")
