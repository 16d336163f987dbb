import re
import subprocess
import sys

import pytest


def quickstart(*arguments, status=0):
    line = [sys.executable, "-m", "partitioners.quickstart", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def counts(printed):
    rows = re.findall(r"^ +(\d+) +([\d,]+)", printed, re.MULTILINE)
    return {int(partition): int(count.replace(",", "")) for partition, count in rows if count != "0"}


@pytest.mark.parametrize("content", [b"TT0124\nTT0124\n", b"\xef\xbb\xbfTT0124\r\n\r\n  \r\nTT0124"])
def test_a_file_of_keys(tmp_path, content):
    (tmp_path / "keys").write_bytes(content)
    printed = quickstart("--keys", tmp_path / "keys", "--partitions", 15).stdout
    assert counts(printed) == {10: 2}  # where Java puts it; CRC-32 gives 9
    assert "put 2 of them (100%) elsewhere" in printed


def test_more_than_an_embedded_partition_keeps(tmp_path):
    (tmp_path / "keys").write_text(("k" * 1000 + "\n") * 8000)
    assert counts(quickstart("--keys", tmp_path / "keys", "--partitioner", "single").stdout) == {0: 8000}


def test_a_second_run_on_a_real_broker_counts_only_its_own_records(broker):
    first, second = (quickstart("--bootstrap", broker.bootstrap).stdout for _ in range(2))
    assert counts(first) == counts(second) == counts(quickstart().stdout)
    assert sum(counts(second).values()) == 240


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"\n", "no keys"),
        ("k".encode("utf-16"), "not UTF-8"),
        (bytes(600_000), "one key a line"),
    ],
    ids=["absent", "empty", "UTF-16", "one long line"],
)
def test_a_bad_file_gets_one_line(tmp_path, content, message):
    if content:
        (tmp_path / "keys").write_bytes(content)
    done = quickstart("--keys", tmp_path / "keys", status=2)
    assert done.stderr.count("\n") == 1
    assert message in done.stderr
