"""Python's side of the shared cases. Java's is CasesTest, in java/."""

import re

import pytest

from partitioners import ConfigError, create
from partitioners.settings.pins import partitions_text
from partitioners.strategies import registry
from partitioners.strategies.settings import Settings
from tests.support import cases

A_WHOLE_TURN = b" " * 16384


def outcome(partitioner, key, value, count):
    try:
        first = partitioner.partition(key, count, value=value)
    except ValueError:
        return "!"
    if key:
        return str(first)
    value += A_WHOLE_TURN
    seen = {partitioner.partition(key, count, value=value) for _ in range(1000 + 2 * count)}
    return str(first) if len(seen) == 1 else "~" + partitions_text(tuple(sorted(seen)))


def placed(settings, topic, count):
    partitioner = create(settings, topic=topic)
    partitioner.check_count(count)
    return " ".join(outcome(partitioner, cases.key_object(key), value, count) for key, value in cases.RECORDS)


@pytest.mark.parametrize("case", cases.GOOD, ids=lambda case: case["name"])
def test_good_settings(case):
    topic = case.get("topic", "orders")
    for settings in case["settings"]:
        for count, expected in case["placed"].items():
            if isinstance(expected, str):
                assert placed(settings, topic, int(count)) == expected, (settings, count)
            else:
                with pytest.raises(ConfigError, match=re.escape(expected["refused"])):
                    placed(settings, topic, int(count))


@pytest.mark.parametrize("case", cases.BAD, ids=lambda case: case["says"])
def test_bad_settings(case):
    with pytest.raises(ConfigError, match=re.escape(case["says"])):
        Settings(case["settings"])


def test_every_strategy_and_setting_has_a_case_that_python_takes():
    """So one that is added to Python alone fails here, or else in Java."""
    taken = [settings for case in cases.GOOD for settings in case["settings"]]
    taken += [case["settings"] for case in cases.PYTHON_ONLY]
    names = {choice.name for settings in taken for choice in Settings(settings).choices}
    assert names >= {*registry.BUILT_IN, registry.MANAGED}
    takes = {f"partitioner.{name}" for strategy in registry.BUILT_IN.values() for name in strategy.takes}
    assert takes <= {name for settings in taken for name in settings}
