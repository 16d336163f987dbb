"""Short scripts for one topic's gates."""

import tracemalloc

from partitioners.moves.gate import Gate
from partitioners.moves.gates import Gates, Standing


def test_members_come_to_agree_on_a_time_fence():
    """One looked while partition 0 was empty, and then a record with an earlier timestamp landed there."""
    member = Gates(2, lambda _: 0)
    member.open([Gate(0)], {})
    member.stand([Standing("time", 5, {0: 0, 1: 1}, {0: 0, 1: 1})])
    assert not member.admits(0, 0)
    member.stand([Standing("time", 5, {0: 1, 1: 1}, {0: 1, 1: 1})])
    assert (member.admits(0, 0), member.admits(0, 1)) == (True, False)


def test_a_cut_takes_memory_by_its_partitions_and_not_by_their_square():
    offsets, member = dict.fromkeys(range(1000), 7), Gates(1000, lambda _: 0)
    member.open([Gate(number) for number in offsets], {})
    tracemalloc.start()
    member.stand([Standing("cut", 2, offsets, offsets)])
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 1_000_000
    assert not member.admits(999, 7)
