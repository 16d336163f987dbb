"""Placement is stored data. These partitions come from Guava and from the Java module."""

import pytest

from partitioners import create
from tests.support import recorded
from tests.support.clients import deliver

ROWS = recorded.rows("rules")
KEYS = [bytes.fromhex(row["key"]) for row in ROWS]


def settings_of(description):
    name, *settings = description.replace("jump", "stable|base=1").split("|")
    return {"partitioner": name} | dict(f"partitioner.{setting}".split("=", 1) for setting in settings)


@pytest.mark.parametrize("column", list(ROWS[0])[1:])
def test_recorded_placement(column):
    count, description = column.split(" ", 1)
    partitioner = create(settings_of(description))
    expected = [int(row[column]) for row in ROWS]
    assert [partitioner.partition(key, int(count)) for key in KEYS] == expected
    assert list(partitioner.partition_many(KEYS, int(count))) == expected


def test_every_strategy_works_through_the_producers_topics(connect):
    columns = [column for column in ROWS[0] if column.startswith("12 ")]
    for column in columns:
        producer = connect(
            {"partitioner": "single", "partitioner.topics": {"orders": settings_of(column[3:])}}
        )
        assert deliver(producer, "orders", KEYS[:200]) == [int(row[column]) for row in ROWS[:200]], column
