import ctypes
import math
import os
import time

import pytest

from partitioners import Producer
from partitioners.cluster import samples, side
from partitioners.consumer import heap, session
from tests.soak import vitals
from tests.support.broker import wait_until
from tests.support.threads import no_more_threads

ON_GLIBC = pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")


def resident():
    return vitals.sample(os.getpid())[0]


class Allocations(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def allocated():
    """The MiB in use, on the heap and mapped."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Allocations
    counts = mallinfo2().counts
    return (counts[7] + counts[4]) / 2**20


@ON_GLIBC
def test_a_look_at_a_few_records_does_not_fetch_the_backlog_behind_them(broker, monkeypatch):
    topic, settings = broker.create_topic(8), {"bootstrap.servers": broker.bootstrap}
    with Producer(settings | {"partitioner": "java", "queue.buffering.max.messages": 0}) as producer:
        for number in range(600_000):
            producer.produce(topic, b"", b"%d" % (number % 1000))

    def taken():
        with side.SideClient(settings) as client:
            before, spans = allocated(), dict.fromkeys(range(8), range(samples.NO_END))
            sizes = [time.sleep(0.2) or allocated() for _ in samples.read(client, topic, spans, most_each=1)]
        assert len(sizes) == 8
        return max(sizes) - before

    ours = taken()
    monkeypatch.setattr(side, "_GLANCING", {})
    assert ours < taken() / 2


@ON_GLIBC
def test_memory_that_free_has_kept_goes_back_to_the_system():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    blocks = [ctypes.memset(libc.malloc(20_000), 1, 20_000) for _ in range(5000)]
    peak, survivors = resident(), set(blocks[::50])
    for block in set(blocks) - survivors:
        libc.free(block)
    assert resident() > peak - 30

    heap.Heap().step(math.inf)
    wait_until(lambda: resident() < peak - 70)
    for block in survivors:
        libc.free(block)


def test_it_is_trimmed_again_after_the_last_read_of_a_backlog(new_topic, monkeypatch):
    trims, handled, topic = [], [], new_topic()
    monkeypatch.setattr(heap, "_EVERY", 0)
    monkeypatch.setattr(session, "HEAP", heap.Heap())
    monkeypatch.setattr(heap, "_malloc_trim", trims.append)
    topic.send("ab" * 2000)
    consumer = topic.start(handled.append)
    wait_until(lambda: len(handled) == 4000)
    trims.clear()
    wait_until(lambda: len(trims) > 2)
    consumer.finish()


def test_no_trim_comes_before_its_time(monkeypatch):
    trims, watch = [], heap.Heap()
    monkeypatch.setattr(heap, "_malloc_trim", trims.append)
    watch.step(time.monotonic() + heap._EVERY)
    wait_until(lambda: trims)
    for _ in range(10):
        watch.step(time.monotonic())
        time.sleep(0.01)
    assert len(trims) == 1


def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@pytest.mark.parametrize(
    ("spend", "pages_left", "wait"),
    [(work, 50, 10), (work, 99, 100), (time.sleep, 50, 5), (time.sleep, 99, 5)],
)
def test_the_next_trim_waits_longer_after_much_work_or_little_gain(monkeypatch, spend, pages_left, wait):
    watch = heap.Heap()
    monkeypatch.setattr(heap, "_malloc_trim", lambda _: spend(0.02))
    monkeypatch.setattr(heap, "_resident_pages", iter([100, pages_left]).__next__)
    work(0.1)  # as a greenlet's thread has
    watch._trim()
    assert wait * 0.8 < watch._due_at - time.monotonic() < wait * 1.9


def test_a_trim_whose_thread_cannot_start_is_tried_later(monkeypatch):
    trims, watch, now = [], heap.Heap(), time.monotonic() + heap._EVERY
    monkeypatch.setattr(heap, "_malloc_trim", trims.append)
    with no_more_threads():
        watch.step(now)
    assert not trims
    watch.step(now + heap._AFTER_A_FAILURE)
    wait_until(lambda: trims)


def test_whole_spans_are_not_read_through_the_small_fetches(broker, monkeypatch):
    topic, settings = broker.create_topic(1), {"bootstrap.servers": broker.bootstrap}
    with Producer(settings | {"partitioner": "java", "batch.num.messages": 1}) as producer:
        for _ in range(60):
            producer.produce(topic, bytes(100_000), "k")
    # As if the broker were far away: one record in each round trip, which takes most of a second.
    monkeypatch.setitem(side._GLANCING, "fetch.min.bytes", 10**6)
    monkeypatch.setitem(side._GLANCING, "fetch.wait.max.ms", 800)
    with side.SideClient(settings) as client:
        assert len(list(samples.read(client, topic, {0: range(60)}))) == 60
        assert len(list(samples.read(client, topic, {0: range(60)}, most_each=60))) < 60
