"""`partitioners plan` as a whole command, beside a process in which DuckDB only counts the distinct keys."""

import os
import subprocess
import sys

import duckdb
import pytest


def write_keys(path, rows, distinct):
    key = f"'order-' || lpad((hash(range) % {distinct})::VARCHAR, 14, '0')"
    duckdb.execute(f"COPY (SELECT {key} AS key, range % 100 AS amount FROM range({rows})) TO '{path}'")
    return [sys.executable, "-m", "partitioners", "plan", path, "--column", "key", "-n", "12", "--json"]


@pytest.mark.parametrize(
    ("form", "distinct"), [("csv", 10**5), ("csv", 10**13), ("parquet", 10**5), ("parquet", 10**13)]
)
def test_ten_million_rows(race, tmp_path, form, distinct):
    path = tmp_path / f"keys.{form}"
    plan = write_keys(path, 10_000_000, distinct)
    count = [
        sys.executable,
        "-c",
        f"import duckdb; duckdb.sql(\"SELECT count(DISTINCT key) FROM '{path}'\").fetchall()",
    ]
    names = f"`plan`, {form}, {min(distinct, 10**7):,} distinct keys", "DuckDB's `count(DISTINCT)`"
    runs = [lambda line=line: subprocess.check_output(line) for line in (plan, count)]
    race.run(dict(zip(names, runs, strict=True)), items=10_000_000, rounds=3)
    race.compare(*names, 0.333)


def test_a_hundred_million_rows(report, tmp_path):
    path = tmp_path / "keys.parquet"
    process = subprocess.Popen(write_keys(path, 100_000_000, 10**13), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    path.unlink()
    report(f"`plan` on 100 million distinct keys peaks at {usage.ru_maxrss / 2**20:.2f} GiB (target: 2).")
    assert (status, usage.ru_maxrss < 2 * 2**20) == (0, True)
