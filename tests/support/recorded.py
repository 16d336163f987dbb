"""Reads the recorded fixtures."""

import csv
import functools
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"


@functools.cache
def rows(name):
    lines = (FIXTURES / f"{name}.tsv").read_text("utf-8").splitlines()
    return list(csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"))


def placements(row):
    """Return {partition count: partition} from the columns that are named by a count."""
    return {int(column): int(cell) for column, cell in row.items() if column.isdigit()}


@functools.cache
def java_placement(partitions):
    """Return {key: the partition that Java chose}."""
    return {bytes.fromhex(row["key"]): int(row[str(partitions)]) for row in rows("java")}
