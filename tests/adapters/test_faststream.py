import functools
import subprocess
import zlib

import pytest

from tests.support import scenes
from tests.support.clients import read_all
from tests.support.environments import python_with
from tests.support.recorded import java_placement

WAYS = [b"single", b"batch", b"publisher", b"shared key", b"returned"]


@pytest.fixture
def python():
    return python_with("faststream[kafka]>=0.7")


@pytest.fixture
def play(python):
    return functools.partial(scenes.play, python, "tests.support.faststream_scenes")


def stored(broker, topic):
    return sorted((record.partition(), record.value()) for record in read_all(broker.bootstrap, topic))


@pytest.mark.parametrize(
    ("is_ours", "misplacing"), [(True, set()), pytest.param(False, set(WAYS[1:]), marks=pytest.mark.slow)]
)
def test_every_way_to_publish_places_each_key(play, broker, is_ours, misplacing):
    topic, keys = broker.create_topic(12), [b"order-%d" % number for number in range(60)]
    play(
        "publish_in_every_way",
        broker.bootstrap,
        is_ours,
        topic,
        broker.create_topic(1),
        [k.hex() for k in keys],
    )
    records = read_all(broker.bootstrap, topic)
    assert len(records) == len(keys) * len(WAYS)
    assert {r.value() for r in records if r.partition() != zlib.crc32(r.key()) % 12} == misplacing
    if is_ours:
        assert all([r.value() for r in records if r.key() == key] == WAYS for key in keys)


@pytest.mark.slow
@pytest.mark.parametrize(("is_ours", "copies"), [(True, 1), (False, 2)])
def test_a_retry_does_not_take_a_key_back(play, broker, is_ours, copies):
    topic = broker.create_topic(1)
    play("retry", broker.bootstrap, is_ours, topic)
    assert [record.value() for record in read_all(broker.bootstrap, topic)] == [b"created", b"paid"] * copies


@pytest.mark.slow
def test_settings_see_the_topic_headers_value_and_serialized_key(play, broker):
    by_header, by_value, plain = (broker.create_topic(12) for _ in range(3))
    java = java_placement(12)
    assert play("route", broker.bootstrap, by_header, by_value, plain) == java[b"TT0124"]
    assert stored(broker, by_header) == [(3, b"two"), (7, b"one")]
    assert [(p, b"BJ" in value) for p, value in stored(broker, by_value)] == [(3, True), (7, False)]
    records = stored(broker, plain)
    keyless = [record for record in records if record[1] == b"keyless"]
    assert keyless == keyless[:1] * 20
    assert set(records) - set(keyless) == {(java[b"TT0124"], b"a"), (java[b"kafka"], b"b"), (0, b"explicit")}


def test_a_batch_fails_if_any_partition_does(play, broker):
    topic, java = broker.create_topic(12, config={"max.message.bytes": "1000"}), java_placement(12)
    outcomes = play("fail", broker.bootstrap, topic)
    assert outcomes == ["BatchBufferOverflowException", None, "MessageSizeTooLargeError", None]
    assert stored(broker, topic) == sorted(
        [(java[b"TT0124"], value) for value in (b"first", b"second", b"third")]
        + [(java[b"kafka"], value) for value in (b"first", b"third")]
    )


@pytest.mark.slow
def test_bad_arguments_fail_at_construction(play):
    *errors, accepted = play("refuse")
    assert accepted is None
    for error, cure in zip(
        errors, ["enable_idempotence=False", "Producer", "Serializing", "java", "without"], strict=True
    ):
        assert error.startswith("ConfigError")
        assert cure in error


@pytest.mark.slow
def test_a_record_that_is_sent_past_us_is_refused(play, broker):
    topic = broker.create_topic(12)
    assert ["release of faststream" in e for e in play("send_past_us", broker.bootstrap, topic)] == [True] * 2
    assert stored(broker, topic) == []


@pytest.mark.slow
@pytest.mark.parametrize("is_ours", [True, False])
def test_the_router_for_fastapi_places_each_key_once(broker, is_ours):
    python = python_with("faststream[kafka]>=0.7,<1", "fastapi")
    topic, keys = broker.create_topic(12), [f"order-{number}" for number in range(60)]
    scene = "tests.support.faststream_scenes", "publish_through_fastapi"
    scenes.play(python, *scene, broker.bootstrap, is_ours, topic, keys)
    records = read_all(broker.bootstrap, topic)
    assert len(records) == (60 if is_ours else 120)
    assert all(r.partition() == zlib.crc32(r.key()) % 12 for r in records) == is_ours


@pytest.mark.slow
def test_faststreams_test_broker_takes_ours(play):
    assert play("use_the_test_broker") == ["created", "paid"]


@pytest.mark.slow
def test_the_manuals_example(python, broker):
    topic = broker.create_topic(12)
    text = scenes.example_for("faststream").replace("localhost:9092", broker.bootstrap)
    subprocess.run([python, "-c", text.replace('"orders"', repr(topic))], check=True, timeout=60)
    assert stored(broker, topic) == [(3, b"paid"), (7, b"created")]
