"""Which records can be set aside, and under which settings."""

import random

import pytest
from kafka import KafkaProducer

from partitioners import MetadataError, Producer
from partitioners.consumer import couriers
from tests.support.clients import read_all

LIMIT = {"max.message.bytes": "20000"}


def fail(message):
    raise LookupError("no such order")


class RawName(str):
    def encode(self, *_, **__):
        return super().encode("latin-1")


def test_a_header_name_that_is_not_utf8_is_handled_like_any_other(new_topic, broker):
    topic, dead, seen = new_topic(), broker.create_topic(1), []
    odd = [("id", b"1"), (RawName("caf\xe9"), b"2"), (RawName("\xff"), b"3")]
    writer = KafkaProducer(bootstrap_servers=broker.bootstrap)
    for number in range(200):  # enough for the interpreter to specialise the calls
        writer.send(topic.name, b"%d" % number, b"k", headers=odd if number % 2 else odd[:1])
    writer.close()

    def handler(message):
        seen.append(message.headers())
        if message.offset() == 199:
            fail(message)

    topic.consumer(handler, order="header:id", retries=0, dead_letter=dead).run(until_end=True)
    expected = [("id", b"1"), ("caf\ufffd", b"2"), ("\ufffd", b"3")]
    assert seen == [expected[:1], expected] * 100
    assert [letter.headers()[:3] for letter in read_all(broker.bootstrap, dead)] == [expected]


def test_a_mistyped_topic_is_made_only_if_the_settings_allow(new_topic, broker, monkeypatch):
    monkeypatch.setitem(couriers._DEFAULTS, "partitioner.max.block.ms", 1500)
    topic = new_topic()
    topic.send("a")
    dead = f"{topic.name}.daed"
    for config in ({}, {"allow.auto.create.topics": False}):
        with pytest.raises(MetadataError, match=f"{dead}' is missing"):
            topic.consumer(fail, config, retries=0, dead_letter=dead).run(until_end=True)
    assert dead not in broker.admin.list_topics(timeout=10).topics
    monkeypatch.undo()
    topic.consumer(fail, {"allow.auto.create.topics": True}, retries=0, dead_letter=dead).run(until_end=True)
    assert len(read_all(broker.bootstrap, dead)) == 1


def first_batch(broker, topic):
    """Return the codec and producer id of a topic's first batch, as the broker stored them."""
    from kafka import KafkaConsumer
    from kafka.record import default_records

    found, real = [], default_records.DefaultRecordBatch.__init__

    def noting(batch, buffer):
        real(batch, buffer)
        found.append((bytes(buffer)[22] & 7, int.from_bytes(bytes(buffer)[43:51], signed=True)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default_records.DefaultRecordBatch, "__init__", noting)
        reader = KafkaConsumer(topic, bootstrap_servers=broker.bootstrap, auto_offset_reset="earliest")
        next(reader)
        reader.close()
    return found[0]


@pytest.mark.parametrize(
    ("config", "codec", "is_idempotent"),
    [
        ({}, 0, True),
        ({"compression.type": "gzip", "enable.idempotence": False}, 1, False),
        ({"compression.codec": "gzip", "acks": 1, "transactional.id": "of-the-service"}, 1, False),
    ],
)
def test_the_users_settings_count(new_topic, broker, config, codec, is_idempotent, capfd):
    topic, dead = new_topic(), broker.create_topic(1)
    topic.send(["a" * 500])
    topic.consumer(fail, config, retries=0, dead_letter=dead).run(until_end=True)
    found_codec, producer_id = first_batch(broker, dead)
    assert (found_codec, producer_id >= 0) == (codec, is_idempotent)
    assert "will be ignored" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("value", "codec", "has_our_headers"),
    [
        (random.Random(1).randbytes(16_000).hex().encode(), "gzip", True),
        (random.Random(2).randbytes(10_000) * 400, "zstd", True),
        (random.Random(3).randbytes(19_920), "none", False),
    ],
    ids=["text that lz4 cannot shrink", "4 MB", "at the limit"],
)
def test_a_record_that_its_topic_took_fits_a_topic_with_the_same_limit(
    broker, new_topic, value, codec, has_our_headers
):
    topic, dead = new_topic(), broker.create_topic(1, config=LIMIT)
    topic.name = broker.create_topic(1, config=LIMIT)
    large = {"partitioner": "java", "compression.type": codec, "message.max.bytes": 10**7}
    with Producer(topic.servers | large) as producer:
        producer.produce(topic.name, value, "k")
    topic.consumer(fail, retries=0, dead_letter=dead).run(until_end=True)
    [letter] = read_all(broker.bootstrap, dead)
    assert (letter.value() == value, bool(letter.headers())) == (True, has_our_headers)
