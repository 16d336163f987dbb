import contextlib
import gc
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from partitioners import Producer
from partitioners.cluster import topics
from tests.support.broker import wait_until

ALWAYS = {"topic.metadata.refresh.interval.ms": 1, "metadata.max.age.ms": 60_000}


@pytest.fixture
def our_threads():
    others = set(threading.enumerate())
    return lambda: [t for t in set(threading.enumerate()) - others if t.name.startswith("partitioners")]


def run_script(cluster, body, first=""):
    setup = f"""{first}
import os, sys, partitioners
settings = {{"bootstrap.servers": {cluster.bootstrap_servers!r}, "partitioner": "java", **{ALWAYS!r}}}
producer = partitioners.Producer(settings)
producer.prepare("orders")
"""
    script = setup + textwrap.dedent(body)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_with_delivers_and_calls_a_subclasses_close(connect):
    events = []

    class Noting(Producer):
        def close(self):
            events.append("closing")
            return super().close()

    with connect(kind=Noting) as producer:
        producer.produce("orders", on_delivery=lambda error, _: events.append(error))
    assert events == ["closing", None]
    assert (len(producer), bool(producer), producer.close()) == (0, True, True)
    for call in (producer.produce, producer.prepare):
        with pytest.raises(RuntimeError, match="closed"):
            call("orders")


@pytest.mark.parametrize("finish", ["flush", "close"])
def test_a_callback_can_produce_to_a_new_topic(connect, finish):
    producer, copied = connect(), []

    def copy(error, message):
        producer.produce(
            f"copy-{message.value().decode()}", on_delivery=lambda error, _: copied.append(error)
        )

    for number in range(3):
        producer.produce("orders", str(number), key="k", on_delivery=copy)
    getattr(producer, finish)()
    producer.close()
    assert copied == [None] * 3


@pytest.mark.parametrize("fault", ["none", "slow", "down"])
@pytest.mark.parametrize("ending", ["close", "drop", "drop a cycle"])
def test_ending_during_a_refresh_leaves_nothing_behind(cluster, our_threads, monkeypatch, fault, ending):
    class Service:
        def on_error(self, error):
            pass

        def choose(self, key, partitions):
            return 0

    service = Service()
    settings = {"partitioner": service.choose, "error_cb": service.on_error, "log_level": 0, **ALWAYS}
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, **settings})
    producer.prepare("orders")
    assert our_threads()
    ask, is_refreshing = topics.partitions, threading.Event()

    def ask_into_the_fault(*arguments):
        if fault != "none" and not is_refreshing.is_set():
            cluster.go_down() if fault == "down" else cluster.delay_replies(600_000)
        is_refreshing.set()
        return ask(*arguments)

    monkeypatch.setattr(topics, "partitions", ask_into_the_fault)
    assert is_refreshing.wait(30)
    if ending == "close":
        producer.close()
        assert not our_threads()
    elif ending == "drop a cycle":
        service.producer = producer
    alive = weakref.ref(producer)
    del producer, service, settings

    def gone():
        if ending == "drop a cycle":
            gc.collect()
        return alive() is None and not our_threads()

    wait_until(gone)


def test_several_threads_can_close_while_others_produce(connect):
    producer, queued, delivered = connect(ALWAYS), [], []

    def produce():
        with pytest.raises(RuntimeError, match="closed"):  # noqa: PT012
            while True:
                producer.produce("orders", key="k", on_delivery=lambda error, _: delivered.append(error))
                queued.append(None)
                time.sleep(0.0005)

    threads = [threading.Thread(target=produce) for _ in range(2)]
    for thread in threads:
        thread.start()
    wait_until(lambda: len(queued) > 100)
    closers = [threading.Thread(target=producer.close) for _ in range(3)]
    for thread in closers:
        thread.start()
    for thread in threads + closers:
        thread.join()
    assert delivered == queued


def test_the_interpreter_can_exit_during_a_refresh(cluster):
    assert run_script(cluster, "print('done')") == ["done"]


def test_use_after_fork_raises_and_the_child_can_start_again(cluster):
    body = """
        if os.fork() == 0:
            calls = [lambda: producer.produce("orders", key="k")]
            calls += [lambda: producer.produce("orders", partition=0)]
            calls += [lambda: producer.produce_batch("orders", [{}]), lambda: producer.prepare("orders")]
            for call in [*calls, producer.flush, producer.poll, producer.list_topics, producer.close]:
                try:
                    call()
                except RuntimeError as error:
                    print("fork" in str(error))
            del calls, call
            producer = partitioners.Producer(settings)
            producer.produce("orders")
            print(producer.flush())
            sys.exit()
        print(os.wait()[1])
        producer.produce("orders")
        print(producer.flush())
    """
    assert run_script(cluster, body) == ["True"] * 8 + ["0", "0", "0"]


def test_a_child_that_never_touches_the_producer_can_exit(cluster):
    assert run_script(cluster, "print(os.wait()[1]) if os.fork() else sys.exit()") == ["0"]


def test_callbacks_on_another_thread_can_produce_while_it_closes(connect):
    producer, copied, done = connect(), [], threading.Event()

    def copy(error, message):
        time.sleep(0.01)
        producer.produce("copies", on_delivery=lambda error, _: copied.append(error))

    def keep_polling():
        with contextlib.suppress(RuntimeError):
            while not done.is_set():
                producer.poll(0.01)

    poller = threading.Thread(target=keep_polling)
    poller.start()
    for number in range(40):
        producer.produce("orders", key=str(number), on_delivery=copy)
    producer.close()
    done.set()
    poller.join()
    assert copied == [None] * 40


def test_closing_inside_a_callback_raises_instead_of_hanging(connect):
    producer = connect()
    producer.produce("orders", on_delivery=lambda *_: producer.close())
    with pytest.raises(RuntimeError, match="inside poll"):
        producer.flush()


def test_an_exit_handler_can_produce_to_a_new_topic(cluster):
    first = "import atexit; atexit.register(lambda: print(producer.produce('late'), producer.flush()))"
    assert run_script(cluster, "", first) == ["None", "0"]


def test_under_gevent_other_greenlets_run_during_a_request(cluster):
    first = "from gevent import monkey; monkey.patch_all()"
    body = """
        import gevent, types
        from partitioners.producer import watcher
        real, ticks = watcher.cimpl.Producer.list_topics, []
        released = monkey.get_original("_thread", "allocate_lock")()
        released.acquire()

        def held(*arguments):
            ticks.append(released.acquire(timeout=20))
            released.release()
            return real(*arguments)

        watcher.cimpl = types.SimpleNamespace(Producer=types.SimpleNamespace(list_topics=held))
        gevent.spawn_later(0.2, released.release)
        producer.produce("other")
        print(ticks[0], producer.close())
    """
    assert run_script(cluster, body, first) == ["True", "True"]


def test_close_waits_for_a_callback_on_another_thread_however_slow(connect):
    producer, inside, release, events = connect(), threading.Event(), threading.Event(), []

    def slow(error, message):
        inside.set()
        release.wait()
        producer.produce("late", on_delivery=lambda error, _: events.append(error))

    # A transactional producer does not flush, which would wait for the callback too.
    producer._Producer__closing.is_transactional = True
    producer.prepare("late")
    producer.produce("orders", on_delivery=slow)
    poller = threading.Thread(target=producer.poll, args=(60,))
    closer = threading.Thread(target=lambda: events.append(producer.close()))
    poller.start()
    assert inside.wait(30)
    closer.start()
    closer.join(1.5)
    assert events == []
    release.set()
    for thread in (poller, closer):
        thread.join()
    assert events == [None, True]


def test_close_ends_a_poll_that_would_last_for_ever(connect):
    producer, served = connect(), []
    poller = threading.Thread(target=lambda: served.append(producer.poll()))
    poller.start()
    wait_until(lambda: producer._Producer__users.count)
    producer.close()
    poller.join()
    assert served == [0]


def test_a_record_that_is_still_being_placed_when_it_closes_is_refused(connect):
    inside, release = threading.Event(), threading.Event()
    producer = connect({"partitioner": lambda key, partitions: inside.set() or int(not release.wait())})
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(producer.produce, "orders", key="k")
        assert inside.wait(30)
        producer.close()
        release.set()
        assert "closed" in str(sending.exception())
