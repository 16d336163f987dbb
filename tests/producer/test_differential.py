"""The same scripts on the stock producer and on ours. DIFFERENTIAL_SEEDS=50 tries more than one seed."""

import ctypes
import os
import subprocess
from pathlib import Path

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, cimpl

import partitioners
from partitioners._native import librdkafka
from partitioners.cluster import side
from tests.support.player import play
from tests.support.scripts import FLUSH, ODD_ARGUMENTS, script

HERE = Path(__file__).parent
SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", 1)))
ONLY_ERRORS = {"delivery.report.only.error": True}
SMALL_QUEUE = {"queue.buffering.max.messages": 8}
# Which record meets a full queue would depend on the order of the partitions, so no callback produces there.
EVERY_MANNER, NOT_PRODUCING = ("note", "raise", "produce"), ("note", "raise")
CASES = {
    "no callback": (SMALL_QUEUE, {}),
    "own callbacks": ({}, {"callbacks": EVERY_MANNER}),
    "own callbacks, small queue": (SMALL_QUEUE, {"callbacks": NOT_PRODUCING}),
    "on_delivery": ({"on_delivery": "note"}, {"callbacks": EVERY_MANNER}),
    "only errors": (ONLY_ERRORS | SMALL_QUEUE | {"on_delivery": "note"}, {"odd": False}),
    "only errors, raising": (ONLY_ERRORS | SMALL_QUEUE | {"on_delivery": "raise"}, {"odd": False}),
    "only errors, producing": (ONLY_ERRORS | {"on_delivery": "produce"}, {"odd": False}),
    "only errors, own callbacks": (ONLY_ERRORS | {"on_delivery": "note"}, {"callbacks": EVERY_MANNER}),
    "transactions": ({"transactional.id": "t"}, {"transactions": True, "callbacks": ("note",)}),
    "transactions, only errors": (
        ONLY_ERRORS | {"transactional.id": "t", "on_delivery": "note"},
        {"transactions": True, "odd": False},
    ),
}
# We refuse these before librdkafka could, in words that name the cure.
OWN_TYPE_ERRORS = ("expected str, bytes, another buffer", "a value must be", "topic must be")


def is_documented(stock, ours):
    match stock, ours:
        case (type() as kind, _), (type() as our_kind, str(text)) if text.startswith(OWN_TYPE_ERRORS):
            return kind is our_kind is TypeError
        case (type() as kind, _), (partitioners.MetadataError, (KafkaError.TOPIC_EXCEPTION, *_)):
            return issubclass(kind, ValueError)
    return False


def compare(steps, settings=None, stock=cimpl.Producer, ours=partitioners.Producer):
    """Fail at the first difference, and otherwise return what both did."""
    expected = play(stock, {**(settings or {}), "partitioner": "murmur2_random"}, steps)
    found = play(ours, {**(settings or {}), "partitioner": "java"}, steps)
    for number, (step, *outcomes) in enumerate(zip(steps, expected.outcomes, found.outcomes, strict=True)):
        assert outcomes[0] == outcomes[1] or is_documented(*outcomes), f"step {number}: {step}"
    for ours, stock in [(found.reports, expected.reports), (found.records, expected.records)]:
        for partition in ours | stock:
            assert ours.get(partition) == stock.get(partition), partition
    return found


def codes(played):
    return [report.error and report.error[0] for report in played.reports["single", 0]]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES)
def test_random_scripts(case, seed):
    settings, options = CASES[case]
    assert compare(script(f"{case} {seed}", **options), settings).records


def test_every_odd_argument():
    records = [
        {"topic": "single", **usual, name: form}
        for name, form in ODD_ARGUMENTS
        for usual in ({}, {"key": "k", "headers": {"a": "1"}}, {"partition": 0, "timestamp": 1})
    ]
    played = compare([("warm_up",), *(("produce", record) for record in records), ("length",), FLUSH])
    assert 0 < len(played.records["single", 0]) < len(records)


@pytest.mark.parametrize("own", [{}, {"on_delivery": "note"}, {"timestamp": True}], ids=str)
def test_failures_are_reported_in_order_whichever_way_their_records_went(own):
    sends = [("produce", {"topic": "single", "key": str(n), **(own if n == 2 else {})}) for n in range(5)]
    steps = [("warm_up",), ("fail_next_request", "INVALID_RECORD"), *sends, FLUSH, ("length",)]
    played = compare(steps, ONLY_ERRORS | {"on_delivery": "produce"})
    assert codes(played) == [KafkaError.INVALID_RECORD] * 5


def test_timeouts():
    sends = [("produce", {"topic": "single", "partition": 0, "key": v, "headers": {"a": v}}) for v in "12"]
    settings = ONLY_ERRORS | {"on_delivery": "note", "linger.ms": 0, "message.timeout.ms": 500}
    played = compare([("lose_leader", "single"), *sends, FLUSH, ("restore_leader", "single")], settings)
    assert codes(played) == [KafkaError._MSG_TIMED_OUT] * 2


def test_serializing_producer():
    def serialize(text, context):
        return None if text is None else f"{context.topic}/{context.field}/{text!r}".encode()

    kinds = confluent_kafka.SerializingProducer, partitioners.SerializingProducer
    steps = script("serializing", batches=False, odd=False)
    assert compare(steps, {"key.serializer": serialize, "value.serializer": serialize}, *kinds).records


def stamping(base):
    class Stamping(base):
        def produce(self, topic, value=None, *rest, **named):
            return super().produce(topic, value, *rest, **named | {"headers": [("stamp", "1")]})

    return Stamping


@pytest.mark.parametrize("by", ["a subclass", "a tracing library"])
def test_a_wrapper_sees_every_record(by, monkeypatch):
    stock, ours = stamping(cimpl.Producer), partitioners.Producer
    if by == "a subclass":
        ours = stamping(ours)
    else:
        monkeypatch.setattr(confluent_kafka, "Producer", stock)
    played = compare(script(by, batches=False, odd=False, callbacks=EVERY_MANNER), {}, stock, ours)
    assert {tuple(record["headers"]) for record in played.records["single", 0]} == {(("stamp", b"1"),)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_and_then_a_close_from_another_thread():
    sends = [("produce", {"topic": "single", "on_delivery": "note"}), ("produce", {"topic": "single"})]
    afterwards = [*sends, ("length",), ("call", "poll", 0), FLUSH, ("call", "purge"), ("call", "close")]
    played = compare([("warm_up",), *sends, ("fork",), *sends, ("close_from_another_thread",), *afterwards])
    assert codes(played) == [None, None]


class LosingTimestamps(partitioners.Producer):
    def produce(self, *given, timestamp=None, **named):
        super().produce(*given, **named)


class DeafToFailures(partitioners.Producer):
    def poll(self, timeout):
        return cimpl.Producer.poll(self, timeout)


@pytest.mark.parametrize("faulty", [LosingTimestamps, DeafToFailures])
def test_a_planted_fault_is_caught(faulty):
    settings, options = CASES["only errors"]
    with pytest.raises(AssertionError):
        compare(script("only errors 0", **options), settings, ours=faulty)


@pytest.fixture
def users_plugin(tmp_path):
    path, headers = tmp_path / "users.so", HERE.parents[1] / "src/_native"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-I", headers, HERE / "users_plugin.c", "-o", path])
    plugin = ctypes.CDLL(str(path))
    functions = ["rd_kafka_conf_interceptor_add_on_new", "rd_kafka_interceptor_add_on_send"]
    for name, address in zip(["add_on_new", "add_on_send"], librdkafka.addresses(functions), strict=True):
        ctypes.c_void_p.in_dll(plugin, name).value = address
    return str(path), *(ctypes.c_int.in_dll(plugin, name) for name in ("direct", "by_the_stock_call"))


@pytest.mark.parametrize(
    ("case", "goes_direct"), [("no callback", True), ("only errors", True), ("on_delivery", False)]
)
def test_a_users_plugin_loads_and_shows_which_way_records_go(users_plugin, case, goes_direct):
    path, direct, by_the_stock_call = users_plugin
    settings = CASES[case][0] | {"plugin.library.paths": path}
    steps = script(case, odd=False, steps=60)
    play(cimpl.Producer, settings | {"partitioner": "murmur2_random"}, steps)
    assert direct.value == 0 < by_the_stock_call.value
    sent, by_the_stock_call.value = by_the_stock_call.value, 0
    play(partitioners.Producer, settings | {"partitioner": "java"}, steps)
    assert (direct.value, by_the_stock_call.value) == ((sent, 0) if goes_direct else (0, sent))


def test_a_side_client_gets_the_users_plugin_and_not_ours(users_plugin, connect, monkeypatch):
    given, admin_client = [], side.AdminClient
    monkeypatch.setattr(side, "AdminClient", lambda config: given.append(config) or admin_client(config))
    connect({"plugin.library.paths": users_plugin[0]})._Producer__side.admin()
    connect()._Producer__side.admin()
    assert [config.get("plugin.library.paths") for config in given] == [users_plugin[0], None]
