"""The drop-in for confluent-kafka's AsyncSerializingProducer."""

import asyncio
import copy
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self

from confluent_kafka import KafkaError, Message

from partitioners._native.send.serializing import is_placed_by_us
from partitioners.adapters.aio import AIOProducer
from partitioners.adapters.lines import Dismissed, until
from partitioners.adapters.serializers import Serializers
from partitioners.producer.object_reading import Readings

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    K = TypeVar("K", default=Any)
    V = TypeVar("V", default=Any)
else:
    from typing import TypeVar

    K, V = TypeVar("K"), TypeVar("V")

_CLUSTER_ID_TIMEOUT = 60.0


class AsyncSerializingProducer(AIOProducer, Generic[K, V]):
    """Our `AIOProducer` with serializers, which may be `async`.

    ::

        async with await AsyncSerializingProducer(settings | {"value.serializer": avro}) as producer:
            delivery = await producer.produce("orders", key="order-7", value={"paid": True})

    A topic's records are serialized and queued in the order of the `produce` calls, however long each
    serializer takes.
    """

    def __init__(self, conf: Mapping[str, Any], **options: Any) -> None:
        self._serializers, self._options = Serializers(conf), options
        self._readings: Readings | None = None
        if not self._serializers.builders:
            self._start()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._readings is None:
            try:
                await self._serializers.build()
                self._start()
            except BaseException:
                await self._serializers.close()
                raise
        return self

    async def produce(  # type: ignore[override]
        self,
        topic: str,
        key: K | None = None,
        value: V | None = None,
        partition: int = -1,
        timestamp: int = 0,
        headers: Any = None,
    ) -> asyncio.Future[Message]:
        """Serialize a record and queue it, and return the future of its delivery."""
        if self._readings is None:
            raise RuntimeError(
                "its serializers are not built yet. Write: await AsyncSerializingProducer(...)"
            )
        if self._closings:
            raise RuntimeError("Producer has been closed")
        if not self._events.inbox.is_running_here():
            self._attach()
        reading = self._readings[topic]
        if not is_placed_by_us(partition):
            reading = None
        headers = copy.copy(headers)  # a serializer may add to them, and tasks may share them
        # The turn comes first, so a record whose serializer waits is neither overtaken nor missed by a flush.
        async with self._lines.turn(topic) as dismissal:
            objects = None if reading is None else reading.capture(key, value, headers)
            try:
                sent_key, sent_value = await until(
                    dismissal, self._serializers.serialize(topic, key, value, headers)
                )
            except Dismissed:
                return self._events.inbox.fail(None, KafkaError(KafkaError._PURGE_QUEUE))
            if reading is not None:
                headers = reading.headers_to_send(objects, key, sent_key, headers)
            record = sent_value, sent_key, partition, None, timestamp, headers
            future = await self._send_at_head(dismissal, None, topic, *record)
        self._events.expect()
        self._since_yield += 1
        if self._since_yield >= self._batch_size:
            await self._let_others_run()
        return future

    async def _close(self, deadline: float | None) -> int:
        left = await super()._close(deadline)
        await self._serializers.close()
        return left

    def _start(self) -> None:
        super().__init__(self._serializers.config, **self._options)
        self._readings = self._producer._read_objects(self._serializers.of_key)
        if hasattr(self._producer, "cluster_id"):  # which older releases of confluent-kafka lack
            self._serializers.offer_cluster_id(lambda: self.cluster_id(timeout=_CLUSTER_ID_TIMEOUT))
