import asyncio

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import MessageSizeTooLargeError, OutOfOrderSequenceNumber

from partitioners import ConfigError
from partitioners.adapters import recover_from_failed_batches
from tests.support.clients import read_all
from tests.support.scenes import lose_first_acknowledgement


@pytest.fixture
def topic(broker):
    return broker.create_topic(2, config={"max.message.bytes": "1000"})


def test_aiokafka_alone_cannot_write_again_after_a_refusal(broker, topic):
    async def main():
        async with AIOKafkaProducer(bootstrap_servers=broker.bootstrap, enable_idempotence=True) as producer:
            await producer.send_and_wait(topic, b"created", partition=0)
            with pytest.raises(MessageSizeTooLargeError):
                await producer.send_and_wait(topic, bytes(2000), partition=0)
            with pytest.raises(OutOfOrderSequenceNumber):
                await producer.send_and_wait(topic, b"paid", partition=0)

    asyncio.run(main())


@pytest.mark.parametrize("name", ["_pid_and_epoch", "_sequence_numbers"])
def test_an_aiokafka_that_lacks_what_recovery_needs_is_refused_at_once(name):
    async def main():
        producer = AIOKafkaProducer(bootstrap_servers="127.0.0.1:1", enable_idempotence=True)
        delattr(producer._txn_manager, name)
        with pytest.raises(ConfigError, match=f"release of aiokafka.*{name}"):
            recover_from_failed_batches(producer)
        await producer.stop()

    asyncio.run(main())


def test_a_new_epoch_neither_repeats_nor_drops_another_partitions_retry(broker, topic, monkeypatch):
    monkeypatch.setattr(AIOKafkaClient, "send", AIOKafkaClient.send)  # so that it is put back

    async def main():
        producer = AIOKafkaProducer(bootstrap_servers=broker.bootstrap, enable_idempotence=True)
        async with recover_from_failed_batches(producer):
            await producer.send_and_wait(topic, b"created", partition=0)
            lost = lose_first_acknowledgement(topic)
            refused = await producer.send(topic, bytes(2000), partition=0)
            retried = await producer.send(topic, b"created", partition=1)
            with pytest.raises(MessageSizeTooLargeError):
                await refused
            await retried
            for partition in (0, 1):
                await producer.send_and_wait(topic, b"paid", partition=partition)
        assert lost

    asyncio.run(main())
    records = read_all(broker.bootstrap, topic)
    assert [[r.value() for r in records if r.partition() == p] for p in (0, 1)] == [[b"created", b"paid"]] * 2
