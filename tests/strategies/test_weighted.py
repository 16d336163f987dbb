import gc
import subprocess
import sys
import weakref
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st

from partitioners import ConfigError, create
from tests.support.child import ROOT
from tests.support.traffic import distinct_keys, moved


def weighted(weights):
    return create({"partitioner": "weighted", "partitioner.weights": weights})


def place(weights, keys=1_000_000):
    return weighted(weights).partition_many(distinct_keys(keys), len(weights))


def shares(weights, partitions):
    return [weight / sum(weights) for weight in weights] + [0] * (partitions - len(weights))


@pytest.mark.parametrize("weights", [[2] * 4 + [1] * 8, [1] * 100, [97, 1, 0, 1, 1], [0.5, 1.25, 3]])
def test_each_share_is_within_five_percent(weights):
    counts = Counter(place(weights))
    found = [counts[partition] / 1_000_000 for partition in range(len(weights))]
    assert found == pytest.approx(shares(weights, len(weights)), rel=0.05)


@pytest.mark.parametrize(
    ("before", "after"),
    [([1] * 12, [1] * 13), ([1] * 12, [3] + [1] * 11), ([2, 2, 1, 1], [2, 0, 1, 1]), ([1] * 200, [1] * 201)],
)
def test_a_change_moves_little_more_than_it_must(before, after):
    old, new = shares(before, len(after)), shares(after, len(after))
    least = sum(max(now - then, 0) for then, now in zip(old, new, strict=True))
    assert len(moved(place(before), place(after))) / 1_000_000 <= 1.1 * least


@settings(max_examples=12)
@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=20),
    st.floats(0, 50).map(lambda w: round(w, 2)),
    st.data(),
)
def test_keys_move_only_to_or_from_the_partition_that_changed(weights, weight, data):
    changed = data.draw(st.integers(0, len(weights)))
    after = [*weights[:changed], weight, *weights[changed + 1 :]]
    assert all(changed in move for move in moved(place(weights, 5000), place(after, 5000)))


@pytest.mark.parametrize(
    "weights",
    [
        "0-1=2; *=1",
        " *=1.0; 1,0 = 2 ;",
        "0-1=2, *=1",
        "2,2,1,1",
        "2; 2; 1; 1;",
        "2 2 1 1",
        "[2, 2, 1, 1]",
        (4, 4, 2, 2),
        ["2", 2.0, Decimal(1), 1],
        {"0-1": 2, 2: 1, "*": "1"},
        '{"0-1": 2, "*": 1}',
    ],
)
def test_each_way_to_write_it(weights):
    assert weighted(weights).partition_many(distinct_keys(5000), 4) == place([2, 2, 1, 1], 5000)


def test_keyless_records_follow_the_weights():
    partitioner = weighted([3, 0, 1])
    counts = Counter(partitioner.partition(None, 3, value=bytes(16384)) for _ in range(400))
    assert dict(counts) == pytest.approx({0: 300, 2: 100}, abs=4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, "needs partitioner.weights"),
        ("0-3=0; *=0", "'0-3=0; \\*=0' makes all weights zero"),
        ("0=NaN; *=1", "'0=NaN'"),
        ([1, float("nan")], "'1=nan'"),
        ([1, float("inf")], "'1=inf'"),
        ([1, 10**400], "needs a weight"),
        ([1, True], "needs a weight"),
        ("0=-1; *=1", "'0=-1'"),
        ("0=1,5; *=1", "'0=1,5' needs a weight such as 2 or 1.5"),
        ("1,5; 2,5", "Write decimals as 1.5"),
        ("1,5 2,5", "Write decimals as 1.5"),
        ("1,,2", "empty place"),
        ("1;;2", "empty place"),
        (",1", "empty place"),
        ("0-3=2; 3=1", "shares partition 3"),
        ("*=1; *=2", "twice"),
        ("0=1; *", "needs a weight"),
        ("3-0=1", "reversed"),
    ],
)
def test_a_bad_entry_is_quoted_at_once(weights, message):
    with pytest.raises(ConfigError, match=message):
        weighted(weights)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1,1,1", "no weight to partition 3"),
        ("0-4=1", "names partition 4"),
        ("0-3=0; *=1", "all weights zero"),
    ],
)
def test_weights_that_do_not_fit_the_topic(weights, message):
    with pytest.raises(ConfigError, match=message):
        weighted(weights).partition("k", 4)


def owners_by_the_rule(weights):
    """Ask every partition about every slot, as docs/placement.md has it."""
    slots = 1 << 20
    waits = np.cumsum((1 << 44) // np.arange(slots, 0, -1)).astype(float)
    earliest, owners = np.full(slots, np.inf), np.zeros(slots, int)
    for partition in np.flatnonzero(weights).tolist():
        ranks = np.arange(slots, dtype=np.uint32)
        for number in range(3 * partition, 3 * partition + 3):
            ranks = (ranks ^ murmur2(number.to_bytes(4), slots)) * 0x9E377 % slots
            ranks ^= ranks >> 10
        times = waits[ranks] / weights[partition]
        owners[times < earliest] = partition
        np.minimum(earliest, times, out=earliest)
    return owners


@pytest.mark.parametrize(
    "weights",
    [[1] * 6, [0.1, 0, 7, 0.3], [1e-12, 1e12, 1e9], [1] + [0] * 254 + [1], [1] + [0] * 255 + [2]],
    ids=["even", "uneven", "extreme", "256", "257"],
)
def test_every_slot_has_the_owner_that_the_rule_gives(weights):
    owners = weighted(weights)._lay_out(len(weights)).table.owners
    found = np.frombuffer(owners, np.uint8 if len(weights) <= 256 else np.uint16)
    assert np.array_equal(found, owners_by_the_rule(weights))


def test_live_topics_share_a_table_and_dead_ones_free_it():
    def table_of(count):
        topics.append(weighted("0=3.25; *=1"))
        topics[-1].partition("k", count)
        return weakref.ref(topics[-1]._lay_out(count).table)

    topics = []
    first, again = ([table_of(count) for count in range(2, 12)] for _ in range(2))
    assert all(one() is other() is not None for one, other in zip(first, again, strict=True))
    topics.clear()
    gc.collect()
    assert [table() for table in first[:-1]] == [None] * 9


def test_one_partitioner_keeps_its_tables_over_many_counts():
    partitioner = weighted("0=3.5; *=1")
    tables = [weakref.ref(partitioner._lay_out(count).table) for count in range(2, 12)]
    assert all(table() for table in tables)


def test_topics_that_share_a_table_take_their_own_keyless_turns():
    topics = [weighted([1, 1]), weighted([1, 1])]
    placed = [[topic.partition(None, 2, value=bytes(16384)) for topic in topics] for _ in range(987)]
    assert [sum(column) for column in zip(*placed, strict=True)] == pytest.approx([493.5] * 2, abs=0.5)


TABLES_IN_THREADS = """
import os, threading
from partitioners import create
from tests.soak.vitals import sample

def build(weight):
    create({"partitioner": "weighted", "partitioner.weights": [weight, 1]}).partition(b"key", 2)
    built.release()
    threading.Event().wait()

built = threading.Semaphore(0)
for weight in range(1, 9):
    threading.Thread(target=build, args=[weight], daemon=True).start()
    built.acquire()
    print(sample(os.getpid())[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thread_does_not_keep_the_memory_that_it_built_a_table_in():
    printed = subprocess.check_output([sys.executable, "-c", TABLES_IN_THREADS], cwd=ROOT, timeout=60)
    first, *_, last = map(float, printed.split())
    assert last - first < 3  # MiB, of the 5 that each of the seven used
