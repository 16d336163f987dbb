"""FastStream's aiokafka broker, with every record placed by our settings, in a batch too."""

import asyncio
from typing import Any, NoReturn

from partitioners.adapters.epochs import recover_from_failed_batches
from partitioners.adapters.hooks import PerTopicHook, framework_settings, refuse_weak_acks
from partitioners.adapters.internals import unsupported
from partitioners.strategies.settings import Settings, Spec

try:
    from faststream import kafka
    from faststream.kafka.exceptions import BatchBufferOverflowException
    from faststream.kafka.publisher.producer import AioKafkaFastProducerImpl
except ImportError as error:
    raise ImportError(f"{__name__} needs its framework: pip install 'faststream[kafka]>=0.7'") from error

__all__ = ["KafkaBroker"]


class KafkaBroker(kafka.KafkaBroker):  # type: ignore[misc]
    """Takes FastStream's arguments, but `partitioner` is a name or our settings, and idempotence is on.

    >>> broker = KafkaBroker("localhost:9092", partitioner="consistent_random")
    """

    def __init__(
        self, *arguments: Any, partitioner: Spec = "java", enable_idempotence: bool = True, **options: Any
    ) -> None:
        settings = framework_settings("FastStream", partitioner)
        if enable_idempotence:
            refuse_weak_acks("acks", options.get("acks", "all"))
        # A record is placed by its bytes, so these run before aiokafka has it.
        serializers = options.pop("key_serializer", None), options.pop("value_serializer", None)
        super().__init__(
            *arguments, partitioner=_refuse_unplaced, enable_idempotence=enable_idempotence, **options
        )
        self.config.broker_config.producer = _FastProducer(
            settings, serializers, parser=options.get("parser"), decoder=options.get("decoder")
        )


def _refuse_unplaced(*_: object) -> NoReturn:
    """We name every record's partition, so aiokafka asks only for one that FastStream has sent past us."""
    raise unsupported("faststream", "it sent a record without letting us place it")


class _FastProducer(AioKafkaFastProducerImpl):  # type: ignore[misc]
    def __init__(self, settings: Settings, serializers: tuple[Any, Any], **options: Any) -> None:
        super().__init__(**options)
        self._settings, self._serializers = settings, serializers

    async def connect(self, producer: Any, *arguments: Any, **options: Any) -> None:
        placing = _PlacingProducer(recover_from_failed_batches(producer), self._settings, *self._serializers)
        await super().connect(placing, *arguments, **options)


class _Batch:
    """Collects what FastStream puts in a batch, which happens before it names the topic."""

    def __init__(self) -> None:
        self.records: list[tuple[Any, Any, Any, Any]] = []

    def append(self, *, key: Any, value: Any, timestamp: Any, headers: Any = ()) -> bool:
        self.records.append((key, value, timestamp, headers))
        return True


class _PlacingProducer:
    """Stands between FastStream and its `AIOKafkaProducer`, and names the partition of all that is sent."""

    def __init__(self, producer: Any, settings: Settings, key_serializer: Any, value_serializer: Any) -> None:
        self._producer, self._hook = producer, PerTopicHook(settings)
        self._key_serializer, self._value_serializer = key_serializer, value_serializer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)

    async def stop(self) -> None:
        try:
            await self._producer.stop()
        finally:
            self._hook.close()

    async def send(
        self,
        topic: str,
        value: Any = None,
        key: Any = None,
        partition: int | None = None,
        timestamp_ms: int | None = None,
        headers: Any = None,
    ) -> Any:
        await self._producer.partitions_for(topic)
        key, value = self._serialize(key, value)
        if partition is None:
            partition = self._place(topic, key, value, headers)
        return await self._producer.send(topic, value, key, partition, timestamp_ms, headers)

    async def send_and_wait(self, *arguments: Any, **options: Any) -> Any:
        return await (await self.send(*arguments, **options))

    def create_batch(self) -> _Batch:
        return _Batch()

    async def send_batch(self, batch: _Batch, topic: str, *, partition: int | None) -> Any:
        await self._producer.partitions_for(topic)
        parts = self._split(batch, topic, partition)
        reports = [await self._producer.send_batch(parts[p], topic, partition=p) for p in parts]
        return reports[0] if len(reports) == 1 else asyncio.ensure_future(_first_once_all_are_in(reports))

    def _split(self, batch: _Batch, topic: str, explicit: int | None) -> dict[int, Any]:
        """Return a batch for each partition. All are built first, so one bad record means none is sent."""
        parts: dict[int, Any] = {}
        # As in FastStream, those with no key stay together, unless the strategy reads more or keeps no order.
        keyless, are_keyless_together = None, self._hook.partitioner(topic).order == "key"
        for position, (key, value, timestamp, headers) in enumerate(batch.records):
            key, value = self._serialize(key, value)
            partition = keyless if explicit is None and key is None else explicit
            if partition is None:
                partition = self._place(topic, key, value, headers)
            if key is None and are_keyless_together:
                keyless = partition
            if partition not in parts:
                parts[partition] = self._producer.create_batch()
            if parts[partition].append(key=key, value=value, timestamp=timestamp, headers=headers) is None:
                raise BatchBufferOverflowException(message_position=position)
        return parts

    def _serialize(self, key: Any, value: Any) -> tuple[Any, Any]:
        return (
            key if self._key_serializer is None else self._key_serializer(key),
            value if self._value_serializer is None else self._value_serializer(value),
        )

    def _place(self, topic: str, key: Any, value: Any, headers: Any) -> int:
        return self._hook.place_record(topic, key, value, headers, self._producer.client.cluster)


async def _first_once_all_are_in(reports: list[Any]) -> Any:
    outcomes = await asyncio.gather(*reports, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes[0] if outcomes else None
