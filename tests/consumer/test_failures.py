"""Failures that are not the record's fault, and the limits that a handler runs under."""

import asyncio
import contextvars
import gc
import logging
import threading
import time
import weakref
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from partitioners import ConfigError
from partitioners._native.send.backports import reset_message
from partitioners.consumer import (
    HandlerCancelled,
    HandlerTimeout,
    KafkaStore,
    OrderedConsumer,
    Outage,
    Reject,
    RetryAfter,
    outages,
)
from partitioners.consumer.ownership import Ownership
from tests.guarantees.checker import EXACTLY_ONCE, check
from tests.support.broker import wait_until
from tests.support.clients import read_all

QUICK = {"retries": 2, "backoff": 0.01}


def number(message):
    return int(message.value())


def fill(topic, records, keys):
    topic.send([f"k{n % keys}" for n in range(records)])
    return {f"k{key}": range(key, records, keys) for key in range(keys)}


def pair(message):
    return message.key().decode(), number(message)


def dead_numbers(broker, dead):
    return sorted(map(number, read_all(broker.bootstrap, dead)))


@pytest.mark.parametrize("batch_size", [None, 20])
def test_an_outage_sets_nothing_aside_and_slows_down(new_topic, broker, batch_size, caplog):
    topic, dead, handled, errors, calls = new_topic(2), broker.create_topic(1), [], [], []
    sent, is_down = fill(topic, 3000, 300), threading.Event()

    def handler(given):
        if len(handled) > 500 and not calls:
            is_down.set()
        if is_down.is_set():
            calls.append(time.monotonic())
            raise ConnectionError("the ledger is down")
        handled.extend(map(pair, given if batch_size else [given]))

    options = {"dead_letter": dead, "batch_size": batch_size, "on_error": lambda e, _: errors.append(e)}
    consumer = topic.start(handler, **QUICK, **options)
    wait_until(lambda: any(isinstance(error, Outage) for error in errors))
    known = len(calls)
    wait_until(lambda: calls[-1] > calls[known - 1] + 1)  # far longer than its retries last
    assert len(calls) < known + 150
    is_down.clear()
    wait_until(lambda: len(handled) == 3000)
    consumer.finish()
    check(sent, handled, EXACTLY_ONCE)
    assert dead_numbers(broker, dead) == []
    assert "the ledger is down" in str(next(error for error in errors if isinstance(error, Outage)))
    assert "the outage is over" in caplog.text


def test_a_probe_that_fails_only_after_the_outage_uses_no_retry(new_topic, broker):
    topic, dead, handled, slow = new_topic(), broker.create_topic(1), [], []
    is_known, is_over, lock = threading.Event(), threading.Event(), threading.Lock()
    sent = fill(topic, 20, 20)

    def handler(message):
        with lock:
            is_slow = is_known.is_set() and not slow
            slow.extend([message] * is_slow)
        if is_slow:
            is_over.wait()
        if is_slow or not slow:
            raise ConnectionError("the ledger is down")
        handled.append(pair(message))

    def on_error(error, _):
        if isinstance(error, Outage):
            is_known.set()

    consumer = topic.start(handler, retries=0, dead_letter=dead, on_error=on_error)
    wait_until(lambda: len(handled) == 19)
    is_over.set()
    wait_until(lambda: len(handled) + consumer.stats()["dead"] == 20)
    consumer.finish()
    check(sent, handled, EXACTLY_ONCE)


def test_counting_every_failure_would_set_sound_records_aside(new_topic, broker, monkeypatch):
    monkeypatch.setattr(outages, "BROAD", 10**9)
    monkeypatch.setattr(outages, "DOUBT", 0)
    topic, dead = new_topic(), broker.create_topic(1)
    fill(topic, 30, 30)
    topic.consumer(lambda _: 1 / 0, dead_letter=dead, **QUICK).run(until_end=True)
    assert dead_numbers(broker, dead) == list(range(30))


@pytest.mark.parametrize("kind", ["window", "bucket"])
def test_a_limit_on_the_rate_downstream_sets_nothing_aside(new_topic, broker, kind):
    topic, dead, handled, lock = new_topic(2), broker.create_topic(1), [], threading.Lock()
    sent, per_window, last = fill(topic, 900, 300), Counter(), [0.0]

    def handler(message):
        with lock:
            now = time.monotonic()
            per_window[int(now * 4)] += 1
            if per_window[int(now * 4)] > 100 if kind == "window" else now < last[0]:
                raise ConnectionError("429")
            last[0] = max(last[0], now - 0.1) + 1 / 400
            handled.append(pair(message))

    topic.consumer(handler, dead_letter=dead, **QUICK).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)


@pytest.mark.parametrize(
    "bad", [range(0, 400, 9), range(0, 398, 2), range(100, 160)], ids=["scattered", "half", "in a run"]
)
def test_bad_records_among_good_ones_are_still_set_aside(new_topic, broker, bad):
    topic, dead = new_topic(), broker.create_topic(1)
    fill(topic, 400, 400)
    topic.consumer(lambda m: 1 / (number(m) not in bad), dead_letter=dead, **QUICK).run(until_end=True)
    assert dead_numbers(broker, dead) == list(bad)


def test_bad_records_that_fail_before_any_good_one_has_ended(new_topic, broker):
    topic, dead = new_topic(), broker.create_topic(1)
    fill(topic, 200, 200)

    async def handler(message):
        await asyncio.sleep(0.2 if number(message) % 10 else 1 / 0)

    topic.consumer(handler, workers=200, dead_letter=dead, **QUICK).run(until_end=True)
    assert dead_numbers(broker, dead) == list(range(0, 200, 10))


def test_retry_after_uses_no_retry_and_reject_uses_them_all(new_topic, broker, caplog):
    topic, dead, calls = new_topic(), broker.create_topic(1), defaultdict(list)
    topic.send(["a", "b", "a", "b"])

    def handler(message):
        calls[number(message)].append(time.monotonic())
        if number(message) == 0 and len(calls[0]) < 5:
            raise RetryAfter(0.1)
        if number(message) == 1:
            raise Reject("no such account")

    topic.consumer(handler, retries=1, dead_letter=dead).run(until_end=True)
    assert {n: len(times) for n, times in calls.items()} == {0: 5, 1: 1, 2: 1, 3: 1}
    assert calls[2][0] > calls[0][-1] > calls[0][0] + 0.35
    assert dead_numbers(broker, dead) == [1]
    [failure] = [r for r in caplog.records if r.levelno == logging.WARNING and r.exc_info]
    assert failure.getMessage().endswith("offset 1, attempt 1: Reject('no such account')")
    assert f"offset 1 is set aside in {dead}" in caplog.text


def test_each_attempt_and_the_dead_letter_get_the_record_as_it_came(new_topic, broker):
    topic, dead, seen = new_topic(), broker.create_topic(1), []
    topic.send(["k"], headers={"id": "7"})

    def handler(message):
        seen.append((message.topic(), message.key(), message.value(), list(message.headers())))
        message.headers().append(("mine", object()))
        message.set_value({"parsed": True})
        message.set_key(7)
        reset_message(message, "other")
        raise RuntimeError

    topic.consumer(handler, dead_letter=dead, **QUICK).run(until_end=True)
    assert seen == [(topic.name, b"k", b"0", [("id", b"7")])] * 3
    [letter] = read_all(broker.bootstrap, dead)
    assert (letter.key(), letter.value(), letter.headers()[0]) == (b"k", b"0", ("id", b"7"))


@pytest.mark.parametrize("way", ["awaits a cancelled task", "cancels itself", "returns a coroutine"])
def test_a_cancellation_is_a_failure_like_any_other(new_topic, way):
    topic, handled, errors = new_topic(), [], []
    sent = fill(topic, 200, 20)

    async def handler(message):
        if number(message) == 8 and not errors:
            task = (
                asyncio.current_task() if way == "cancels itself" else asyncio.ensure_future(asyncio.sleep(9))
            )
            task.cancel()
            await (asyncio.sleep(9) if way == "cancels itself" else task)
        handled.append(pair(message))

    given = (lambda message: handler(message)) if way == "returns a coroutine" else handler
    topic.consumer(given, on_error=lambda error, _: errors.append(error), **QUICK).run(until_end=True)
    check(sent, handled, EXACTLY_ONCE)
    assert list(map(type, errors)) == [HandlerCancelled]


def test_async_handlers_are_tasks_with_contexts_of_their_own(new_topic):
    topic, threads, leaks, own = new_topic(), [], [], contextvars.ContextVar("own")
    fill(topic, 2000, 1000)
    everybody = asyncio.Barrier(1000)

    async def handler(message):
        leaks.append(own.get(None))
        own.set(number(message))
        await everybody.wait()
        threads.append(threading.active_count())

    before = threading.active_count()
    topic.consumer(handler, workers=1000).run(until_end=True)
    assert (set(leaks), len(leaks)) == ({None}, 2000)
    assert max(threads) < before + 10


def test_the_users_loop_whose_tasks_start_eagerly_from_python_3_12(new_topic):
    topic, handled, errors = new_topic(), [], []
    sent = fill(topic, 100, 10)

    async def handler(message):
        handled.append(pair(message))

    async def main():
        asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))
        await topic.consumer(handler, on_error=lambda error, _: errors.append(error)).serve(until_end=True)

    asyncio.run(main())
    check(sent, handled, EXACTLY_ONCE)
    assert errors == []


def test_a_record_whose_order_cannot_be_read_is_freed(new_topic, broker, caplog):
    class Unreadable(Exception):
        pass

    def order(key, value, headers):
        raise Unreadable

    caplog.set_level(logging.ERROR, "partitioners.consumer")  # or the captured log would keep them
    topic, errors = new_topic(), []
    topic.send("abc")
    options = {"dead_letter": broker.create_topic(1), "on_error": lambda e, _: errors.append(weakref.ref(e))}
    consumer = topic.start(print, order=order, retries=0, **options)
    wait_until(lambda: consumer.stats()["dead"] == 3)
    # The latest may still be in a variable.
    wait_until(lambda: (gc.collect(), errors[0]() is None)[1], 10, interval=0.3)
    consumer.finish()


def test_a_member_with_no_partition_does_not_warn_of_its_commits(caplog):
    parts = SimpleNamespace(options=SimpleNamespace(config={}), partitions={}, scheduler=SimpleNamespace())
    ownership = Ownership(parts, SimpleNamespace(failing_since=1, confirmed_at=0), 100)
    ownership.step(100.1)
    assert (ownership.doubted_at, caplog.text) == (None, "")


def test_an_async_handler_is_cancelled_at_its_timeout_and_retried(new_topic):
    topic, calls, errors = new_topic(), [], []
    topic.send(["k", "k"])

    async def handler(message):
        calls.append(number(message))
        await asyncio.sleep(60 * (calls == [0]))

    topic.consumer(handler, handler_timeout=0.2, on_error=lambda e, _: errors.append(e)).run(until_end=True)
    assert (calls, list(map(type, errors))) == ([0, 0, 1], [HandlerTimeout])


def test_a_thread_that_timed_out_keeps_its_key_but_not_its_place(new_topic, broker):
    topic, calls, errors, release = new_topic(), [], [], threading.Event()
    topic.send(["slow", "slow", "other"])

    def handler(message):
        calls.append(number(message))
        if calls == [0]:
            release.wait()
            raise RuntimeError

    options = {"dead_letter": broker.create_topic(1), "on_error": lambda error, _: errors.append(error)}
    consumer = topic.start(handler, workers=1, handler_timeout=0.1, **options)
    wait_until(lambda: 2 in calls)
    topic.send(["other"], 3)
    wait_until(lambda: 3 in calls)
    assert (calls, list(map(type, errors))) == ([0, 2, 3], [HandlerTimeout])
    release.set()
    wait_until(lambda: calls[3:] == [0, 1])
    consumer.finish()


def test_a_thread_that_never_returns_ends_a_run_that_can_set_nothing_aside(new_topic):
    topic, release = new_topic(), threading.Event()
    topic.send(["k"])
    with pytest.raises(HandlerTimeout, match="still runs"):
        topic.consumer(lambda _: release.wait(), handler_timeout=0.1, drain_timeout=0, **QUICK).run()
    release.set()
    assert topic.drain() == [0]


@pytest.mark.parametrize("batch_size", [None, 10])
def test_max_rate_is_never_exceeded(new_topic, batch_size):
    topic, times = new_topic(2), []
    fill(topic, 300, 100)

    def handler(given):
        times.extend([time.monotonic()] * (len(given) if batch_size else 1))

    started = time.monotonic()
    topic.consumer(handler, max_rate=400, batch_size=batch_size).run(until_end=True)
    assert len(times) == 300
    assert times[-1] - started > (300 - 30) / 400


def test_a_batch_waits_to_fill(new_topic):
    topic, batches = new_topic(), []
    consumer = topic.start(lambda messages: batches.append(len(messages)), batch_size=4, batch_wait=3600)
    for first in (0, 3):
        topic.send("abc", first)
        wait_until(
            lambda first=first: consumer.stats()["handled"] + consumer.stats()["buffered"] == first + 3
        )
    wait_until(lambda: batches)
    consumer.finish()
    assert batches == [4]
    topic.consumer(lambda m: batches.append(len(m)), batch_size=4, batch_wait=0.1).run(until_end=True)
    assert batches == [4, 2]


def test_a_paused_consumer_starts_nothing_and_stays_in_its_group(new_topic):
    topic, handled, revoked = new_topic(), [], []
    consumer = topic.start(handled.append, max_buffered_records=10, on_revoke=lambda *_: revoked.append(1))
    consumer.pause()
    fill(topic, 100, 10)
    wait_until(lambda: consumer.stats()["lag"] == 100)
    assert handled == []
    consumer.resume()
    wait_until(lambda: len(handled) == 100)
    assert revoked == []
    consumer.finish()


@pytest.mark.parametrize(
    "options", [{"max_rate": 0}, {"max_rate": "fast"}, {"handler_timeout": -1}, {"batch_wait": 1}]
)
def test_bad_limits(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        OrderedConsumer({"group.id": "g"}, ["t"], print, **options)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_wait_that_is_no_time(seconds):
    with pytest.raises(ValueError, match="number of seconds"):
        RetryAfter(seconds)


@pytest.mark.parametrize(
    ("handler", "store", "problem"),
    [
        (lambda message, connection: None, None, "one argument"),
        (lambda message: None, KafkaStore({"partitioner": "java"}), "two arguments"),
        (print, "postgresql://app:secret@db/shop", r"^store must be SqlStore[^@]*$"),
    ],
)
def test_a_handler_or_store_that_could_never_work_is_refused(handler, store, problem):
    with pytest.raises(ConfigError, match=problem):
        OrderedConsumer({"group.id": "g"}, ["t"], handler, store=store)


def test_a_bug_in_a_deserializer_is_an_outage(new_topic, broker):
    topic, dead = new_topic(), broker.create_topic(1)
    fill(topic, 50, 50)
    broken = {"value.deserializer": lambda data, _: __import__("jsno").loads(data)}
    consumer = topic.start(print, broken, dead_letter=dead, **QUICK)
    wait_until(lambda: consumer.health()["state"] == "outage")
    consumer.finish()
    assert dead_numbers(broker, dead) == []
