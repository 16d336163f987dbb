"""What `health()` and `stats()` say in each kind of trouble, and that they see none where there is none."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError

from partitioners.consumer import OrderedConsumer, RetryAfter, health, park_log, surveys
from partitioners.consumer.health_stalls import Stalls, Suspect
from partitioners.consumer.repeats import Repeats
from tests.consumer import fenced
from tests.support.broker import wait_until
from tests.support.clients import deliver
from tests.support.member import PROTOCOLS

OFFSET_COMMIT = 8
STUBBORN = {"retries": 10**6, "backoff": 0.01, "max_backoff": 0.05}


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    for name, seconds in {"LOOK_EVERY": 0.05, "ASK_EVERY": 0.2, "PATIENCE": 1, "FENCE_PATIENCE": 0.5}.items():
        monkeypatch.setattr(health, name, seconds)
    monkeypatch.setattr(surveys, "_FOR_LAG", 0.2)


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


@contextlib.contextmanager
def running(consumer):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(consumer.run)
        try:
            yield
        finally:
            consumer.stop()


def reaches(consumer, state, words=""):
    def report():
        found = consumer.health()
        return found if found["state"] == state and words in found["cause"] else None

    try:
        return json.loads(json.dumps(wait_until(report)))
    except TimeoutError:
        pytest.fail(f"not {state}, but {consumer.health()}")


def logged(caplog, words):
    return [line for line in caplog.messages if words in line]


def test_a_run_from_start_to_stop(new_topic):
    topic = new_topic(2)
    assert topic.consumer(print).health()["state"] == "starting"
    consumer = topic.start(print)
    assert reaches(consumer, "running") == {
        "state": "running",
        "cause": "it has 2 partition(s)",
        "is_live": True,
    }
    consumer.pause()
    assert reaches(consumer, "paused")["is_live"]
    consumer.resume()
    reaches(consumer, "running")
    consumer.finish()
    assert consumer.health() == {"state": "stopped", "cause": "the run has returned", "is_live": False}


def test_a_run_that_raised_says_what(new_topic):
    topic = new_topic()
    topic.send(["k"])
    assert not reaches(topic.start(lambda _: 1 / 0, retries=0), "stopped", "ZeroDivisionError")["is_live"]


def test_no_broker_is_told_from_the_start_and_later_and_is_logged_sparingly(cluster, caplog):
    config = {"bootstrap.servers": cluster.bootstrap_servers, "group.id": "g", "log_level": 0}
    config |= PROTOCOLS["KIP-848"]
    errors = []
    consumer = OrderedConsumer(
        config | {"reconnect.backoff.max.ms": 100}, ["orders"], print, on_error=lambda *e: errors.append(e)
    )
    cluster.go_down()
    with running(consumer):
        assert reaches(consumer, "no_broker", "Connection refused")["is_live"]
        cluster.come_up()
        reaches(consumer, "running")
        cluster.go_down()
        reaches(consumer, "no_broker")
        cluster.come_up()
        reaches(consumer, "running", "12 partition")
    assert len(logged(caplog, "no_broker: ")) == 2
    assert len(logged(caplog, "KafkaException")) < len(errors) / 2


@pytest.mark.parametrize("subscription", ["{}", "^{}.*"])
def test_a_missing_topic_is_named_until_it_is_there(new_topic, broker, subscription):
    topic = new_topic()
    name = f"{topic.name}-later"
    topic.name = subscription.format(name)
    consumer = topic.start(print)
    assert reaches(consumer, "missing_topic", name)["is_live"]
    broker.create_topic(1, name)
    reaches(consumer, "running", "1 partition")


def test_an_outage_is_no_reason_to_restart(new_topic, release):
    topic = new_topic()
    topic.send(f"k{n}" for n in range(50))
    consumer = topic.start(lambda _: release.is_set() or 1 / 0)
    assert reaches(consumer, "outage", "ZeroDivisionError")["is_live"]
    release.set()
    reaches(consumer, "running")


@pytest.mark.parametrize("limit", ["handler_timeout", "max.poll.interval.ms"])
def test_a_hung_handler_fails_the_probe(new_topic, release, limit):
    topic = new_topic()
    topic.send(["k"])
    config, options = {limit: 2000}, {}
    if limit == "handler_timeout":
        config, options = {}, {limit: 0.1, "dead_letter": new_topic().name}
    consumer = topic.start(lambda _: release.wait(), config, **options)
    assert f"offset 0 of {topic.name} [0]" in reaches(consumer, "hung", limit)["cause"]
    wait_until(lambda: not consumer.health()["is_live"])
    release.set()
    assert reaches(consumer, "running")["is_live"]


def test_a_blocked_polling_thread_is_seen_and_placed(new_topic, release, caplog):
    def warm_the_cache(*_):
        release.wait()

    consumer = new_topic().start(print, {"max.poll.interval.ms": 2000}, on_assign=warm_the_cache)
    reaches(consumer, "stalled", "in warm_the_cache (test_health.py:")
    wait_until(lambda: not consumer.health()["is_live"] and logged(caplog, "stalled: the polling thread"))
    release.set()
    assert reaches(consumer, "running")["is_live"]


def test_a_stop_that_does_not_end_is_placed_too(new_topic, release):
    def flush_the_cache(*_):
        release.wait()

    consumer = new_topic().start(print, on_revoke=flush_the_cache, drain_timeout=0)
    reaches(consumer, "running")
    consumer.stop()
    reaches(consumer, "stalled", "in flush_the_cache")


@pytest.mark.parametrize(
    ("full", "records", "buffer"), [("the buffer", 700, 40), ("the commit's metadata", 35_000, 100_000)]
)
def test_a_stuck_keys_followers_are_a_stall(new_topic, release, caplog, full, records, buffer):
    topic = new_topic()
    topic.send(b"\x1b[2J" if n % 7 == 0 else f"k{n % 50}" for n in range(records))

    def handler(message):
        if message.offset() == 0 and not release.is_set():
            raise ValueError("no such account")

    consumer = topic.start(handler, max_buffered_records=buffer, **STUBBORN)
    report = reaches(consumer, "stalled", f"have filled {full}")
    assert report["is_live"]
    assert all(words in report["cause"] for words in ("hex:1b5b324a", "no such account", "park="))
    wait_until(lambda: logged(caplog, f"stalled: {topic.name} [0] has stopped"))
    [stuck] = wait_until(lambda: json.loads(json.dumps(consumer.stats()))["stuck_keys"])
    assert (stuck.pop("age") >= 1, stuck.pop("attempts") > 1) == (True, True)
    place = {"topic": topic.name, "partition": 0, "offset": 0}
    assert stuck == place | {"key": "hex:1b5b324a", "error": "ValueError: no such account"}
    topic.send(["k"] * 100)  # the lag grows though nothing is fetched
    lag = {f"{topic.name} [0]": records + 100 - consumer.stats()["handled"]}
    wait_until(lambda: consumer.stats()["lag_by_partition"] == lag)
    release.set()
    reaches(consumer, "running")
    wait_until(lambda: consumer.stats()["lag"] == consumer.stats()["stuck_key_count"] == 0)


@pytest.mark.parametrize("held_by", ["the park topic", "a replay"])
def test_a_parked_keys_records_that_fill_the_buffer_are_a_stall(
    new_topic, broker, release, monkeypatch, held_by
):
    topic, park = new_topic(), broker.create_topic(1, config={"retention.ms": "-1"})
    topic.send("aa")
    topic.consumer(lambda _: 1 / 0, park=park, retries=0).run(until_end=True)
    asked = threading.Event()

    def handler(message):
        if message.offset() and not release.is_set():
            asked.set()
            raise RetryAfter(0.05)

    how = {"park_retry": 0 if held_by == "a replay" else 600, "max_buffered_records": 40}
    consumer = topic.start(handler, park=park, **how)
    if held_by == "a replay":
        wait_until(asked.is_set)
    else:
        reaches(consumer, "running")
        store = park_log.ParkWriter._store
        monkeypatch.setattr(park_log.ParkWriter, "_store", lambda *given: release.wait() and store(*given))
    topic.send(["a"] * 700)
    try:
        reaches(consumer, "stalled", "keeps failing at offset 1" if held_by == "a replay" else park)
    finally:
        release.set()
    wait_until(lambda: consumer.stats()["lag"] == 0)


def test_a_fence_is_a_stall_once_what_it_waits_for_stands_still(new_topic, release):
    topic = new_topic(2)
    fenced.write(topic, (0, "old"), (1, "new", fenced.fence(topic, {"0": 1})))
    consumer = topic.start(lambda _: release.is_set() or 1 / 0, **STUBBORN)
    assert reaches(consumer, "stalled", f"{topic.name} [1] has come to a fence")["is_live"]
    release.set()
    reaches(consumer, "running")


def test_work_that_waits_for_an_accepted_commit_is_a_stall(cluster, connect):
    config = {"bootstrap.servers": cluster.bootstrap_servers, "group.id": "g", "log_level": 0}
    deliver(connect(), "orders", ["k"] * 2000)
    consumer = OrderedConsumer(
        config | {"session.timeout.ms": 4000, "heartbeat.interval.ms": 200},
        ["orders"],
        lambda _: None,
        max_rate=20,
        commit_interval=0.1,
    )
    with running(consumer):
        wait_until(lambda: consumer.stats()["handled"])
        cluster.fail_requests(OFFSET_COMMIT, *[KafkaError.OFFSET_METADATA_TOO_LARGE] * 1000)
        assert reaches(consumer, "stalled", "until the group accepts a commit")["is_live"]


def test_a_slow_handler_and_a_stuck_key_that_holds_little_are_no_stall(new_topic, release):
    topic, states = new_topic(2), set()
    topic.send(["slow"] * 200, partition=0)
    topic.send(["bad"] * 2, partition=1)
    consumer = topic.start(
        lambda message: release.wait() if message.key() == b"slow" else 1 / 0,
        max_buffered_records=40,
        **STUBBORN,
    )
    wait_until(lambda: consumer.stats()["stuck_keys"])

    def has_outlasted_patience():
        states.add(consumer.health()["state"])
        return any(key["age"] > 2 * health.PATIENCE for key in consumer.stats()["stuck_keys"])

    wait_until(has_outlasted_patience)
    assert states == {"running"}


def test_stuck_keys_are_bounded_in_number_and_length(new_topic):
    topic = new_topic()
    topic.send(f"{n:03}" * 100 for n in range(30))

    def handler(_):
        raise RetryAfter(600)

    consumer = topic.start(handler)
    wait_until(lambda: consumer.stats()["stuck_key_count"] == 30)
    assert [len(stuck["key"]) for stuck in consumer.stats()["stuck_keys"]] == [128 + len("...")] * 20


def test_only_what_stands_still_is_a_stall():
    stalls = Stalls()
    assert stalls.look({"a": Suspect(1, 5, "why")}, 0) == {}
    assert stalls.look({"a": Suspect(2, 5, "why")}, 6) == {}
    assert stalls.look({"a": Suspect(2, 5, None), "b": Suspect(1, 0, None)}, 11) == {"a": "why"}
    assert stalls.look({}, 12) == {}
    assert stalls.look({"a": Suspect(2, 5, "why")}, 13) == {}


def test_repeats_are_counted_and_told_once_in_a_while():
    repeats, text = Repeats(), "b:1/1: Connection refused (after {}ms in state CONNECT)"
    assert repeats.admit(text.format(0), 0) == text.format(0)
    assert [repeats.admit(text.format(n), n) for n in (1, 2)] == [None, None]
    assert repeats.admit("another", 3) == "another"
    assert repeats.admit(text.format(4), 40) == text.format(4) + " (and 2 more like it in 40 s)"
