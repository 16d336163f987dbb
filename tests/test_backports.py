"""What has a way of its own on confluent-kafka 2.12. tests/test_lowest_version.py runs this there too."""

import asyncio
import threading

import pytest
from confluent_kafka import KafkaError, Message

from partitioners._native.send.backports import new_message, reset_message
from partitioners.adapters import AIOProducer
from tests.support.broker import wait_until
from tests.support.clients import read_all
from tests.support.recorded import java_placement

END_TRANSACTION_API = 26


def test_a_built_message_answers_as_it_was_told():
    parts = {"headers": [("h", b"1")], "error": KafkaError(KafkaError._PURGE_QUEUE), "timestamp": (1, 2**40)}
    message = new_message("orders", 3, 2**33, b"k", b"v", **parts, latency=0.5, leader_epoch=7)
    parts |= {"topic": "orders", "partition": 3, "offset": 2**33, "key": b"k", "value": b"v"}
    parts |= {"latency": 0.5, "leader_epoch": 7}
    assert type(message) is Message
    assert {name: getattr(message, name)() for name in parts} == parts
    reset_message(message, "bills")
    assert (message.topic(), message.error()) == ("bills", None)


def test_a_with_block_delivers_and_closes(connect, cluster):
    before = set(threading.enumerate())
    with connect({"linger.ms": 60_000}) as producer:
        producer.produce("orders", key="kafka")
    assert len(read_all(cluster.bootstrap_servers, "orders")) == 1
    wait_until(lambda: set(threading.enumerate()) <= before)
    for call in (producer.flush, producer.list_topics, producer.purge, lambda: producer.produce("orders")):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    assert len(producer) == 0


def test_closing_aborts_an_open_transaction(connect, cluster):
    producer = connect({"transactional.id": "checkout"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("orders", key="kafka")
    producer.flush(30)
    cluster.track_requests()
    producer.close()
    assert cluster.count_requests(END_TRANSACTION_API) == 1


def test_the_asyncio_producer_sends(cluster):
    async def send():
        async with AIOProducer(
            {"bootstrap.servers": cluster.bootstrap_servers, "partitioner": "java"}
        ) as own:
            return await (await own.produce("orders", key="kafka"))

    assert asyncio.run(send()).partition() == java_placement(12)[b"kafka"]
