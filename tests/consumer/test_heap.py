import ctypes
import math
import os
import platform
import time

import pytest

from partitioners.consumer import heap
from tests.soak import vitals
from tests.support.broker import wait_until


def resident():
    return vitals.sample(os.getpid())[0]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps it")
def test_memory_that_free_has_kept_goes_back_to_the_system():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    blocks = [ctypes.memset(libc.malloc(20_000), 1, 20_000) for _ in range(5000)]
    peak, survivors = resident(), set(blocks[::50])
    for block in set(blocks) - survivors:
        libc.free(block)
    assert resident() > peak - 30

    watch = heap.Heap()
    watch.has_swollen = True
    watch.step(math.inf)
    wait_until(lambda: resident() < peak - 70)
    for block in survivors:
        libc.free(block)


def test_it_is_trimmed_after_a_backlog_and_not_after_a_trickle(new_topic, monkeypatch):
    trims, handled, topic = [], [], new_topic()
    monkeypatch.setattr(heap, "_EVERY", 0)
    monkeypatch.setattr(heap, "_malloc_trim", trims.append)
    topic.send("ab")
    consumer = topic.start(handled.append)
    wait_until(lambda: len(handled) == 2)
    time.sleep(0.3)
    assert not trims
    topic.send("ab" * 2000)
    wait_until(lambda: trims)
    consumer.finish()
