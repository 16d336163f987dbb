import subprocess
import sys
import zlib
from collections import Counter

import mmh3
import pytest

from partitioners import create
from tests.support import recorded
from tests.support.clients import deliver

CLIENTS = ["librdkafka", "sarama", "kafka-go", "franz-go", "kafkajs", "guava"]


def key_of(row):
    return None if row["key"] == "-" else bytes.fromhex(row["key"])


@pytest.mark.parametrize("client", CLIENTS)
def test_every_recorded_case(client):
    rows = recorded.rows(client)
    assert len(rows) * (len(rows[0]) - 1) >= 2000
    for column in list(rows[0])[1:]:
        count, name = column.split()[:2]
        partitioner = create(name)
        for row in rows:
            # A full batch each time, so that a key which is spread moves on.
            found = {partitioner.partition(key_of(row), int(count), value=bytes(16384)) for _ in range(2)}
            assert ("spread" if len(found) > 1 else str(*found)) == row[column], (column, row["key"])


def test_the_fixtures_hold_the_edge_hashes():
    keys = [key_of(row) for row in recorded.rows("guava")]
    assert 0x80000000 in map(zlib.crc32, keys)
    assert -0x80000000 in map(mmh3.hash, keys)
    assert {b"3wujz9a", b"polygenelubricants", b"", b"\xff"} <= set(keys)


@pytest.mark.parametrize(
    "name", ["consistent", "consistent_random", "murmur2", "murmur2_random", "fnv1a", "fnv1a_random"]
)
def test_an_existing_librdkafka_setting_moves_over_unchanged(connect, name):
    rows = [row for row in recorded.rows("librdkafka") if row[f"12 {name}"] != "spread"]
    assert deliver(connect({"partitioner": name}), "orders", map(key_of, rows)) == [
        int(row[f"12 {name}"]) for row in rows
    ]


def test_random_scatters_one_key_evenly():
    random = create("random")
    assert random.order == "none"
    assert dict(Counter(random.partition_many(["k"] * 120_000, 12))) == pytest.approx(
        dict.fromkeys(range(12), 10_000), rel=0.1
    )


def test_random_reads_nothing_that_an_earlier_call_left_on_the_stack():
    script = """
from partitioners import create
r = create("random")
for _ in range(100):
    [r.partition(k, 48) for k in [b"k"] * 100]
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
