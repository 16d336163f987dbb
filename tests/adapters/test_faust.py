import functools
import uuid
import zlib

import pytest

from partitioners import Producer
from tests.support import scenes
from tests.support.broker import wait_until
from tests.support.child import Child
from tests.support.clients import read_all
from tests.support.environments import python_with

pytestmark = pytest.mark.slow


@pytest.fixture
def python():
    return python_with("faust-streaming>=0.15.3", "aiokafka<0.15")


@pytest.fixture
def play(python):
    return functools.partial(scenes.play, python, "tests.support.faust_scenes")


def send(broker, topic, keys):
    with Producer({"bootstrap.servers": broker.bootstrap, "partitioner": "consistent_random"}) as producer:
        for key in keys:
            producer.produce(topic, "paid", key)


def placed(broker, topic):
    return sorted((record.key().decode(), record.partition()) for record in read_all(broker.bootstrap, topic))


@pytest.mark.parametrize(
    ("is_ours", "is_threaded", "copies"), [(True, False, 1), (True, True, 1), (False, False, 2)]
)
def test_a_retry_does_not_take_a_key_back(play, broker, is_ours, is_threaded, copies):
    topic = broker.create_topic(1)
    play("retry", broker.bootstrap, is_ours, topic, is_threaded)
    assert [record.value() for record in read_all(broker.bootstrap, topic)] == [b"created", b"paid"] * copies


def test_a_refused_record_does_not_end_its_partition(play, broker):
    topic = broker.create_topic(1, config={"max.message.bytes": "1000"})
    assert play("fail", broker.bootstrap, topic) == [
        "RecordMetadata",
        "MessageSizeTooLargeError",
        "RecordMetadata",
    ]


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_output_changelogs_and_look_ups_agree_with_the_source(play, broker, guarantee):
    name, source, output = f"app-{uuid.uuid4().hex}", broker.create_topic(4), broker.create_topic(4)
    expected = sorted((key, zlib.crc32(key.encode()) % 4) for key in (f"order-{n}" for n in range(40)))
    keys = [key for key, _ in expected]
    send(broker, source, keys)
    looked_up = play("count", broker.bootstrap, name, source, output, guarantee, keys)
    assert looked_up == [partition for _, partition in expected]
    for topic in (output, f"{name}-regrouped", f"{name}-follows-changelog", f"{name}-asks-changelog"):
        assert placed(broker, topic) == expected, topic


def test_bad_arguments_are_refused(play):
    *errors, accepted = play("refuse")
    assert accepted is None
    cures = ["enable_idempotence=False", "keeps order", "one strategy", "headers", "Remove", "Producer"]
    for error, cure in zip(errors, cures, strict=True):
        assert error.startswith("ConfigError")
        assert cure in error


def test_the_manuals_example_under_fausts_own_command(python, broker, tmp_path):
    orders, receipts = broker.create_topic(8), broker.create_topic(8)
    text = scenes.example_for("faust").replace("localhost:9092", broker.bootstrap)
    for name, own in {"orders": orders, "receipts": receipts, "billing": f"{orders}-app"}.items():
        text = text.replace(f'"{name}"', repr(own))
    (tmp_path / "billing.py").write_text(text)
    keys = [f"order-{number}" for number in range(10)]
    send(broker, orders, keys)
    with Child([python, "-m", "faust", "-A", "billing", "worker", "--without-web"], cwd=tmp_path) as worker:
        wait_until(
            lambda: worker.check_alive() or len(placed(broker, receipts)) == len(keys), 120, interval=0.5
        )
        worker.stop()
    assert placed(broker, receipts) == [(key, zlib.crc32(key.encode()) % 8) for key in keys]
