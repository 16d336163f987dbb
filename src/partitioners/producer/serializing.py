"""The drop-in SerializingProducer."""

import copy
from types import GenericAlias
from typing import TYPE_CHECKING, Any

from confluent_kafka.serializing_producer import SerializingProducer as Stock

from partitioners._native.send import sender
from partitioners._native.send.serializing import is_placed_by_us, serialize
from partitioners.producer.producer import Producer
from partitioners.records import DeliveryCallback

if TYPE_CHECKING:
    from typing import Generic

    from typing_extensions import TypeVar

    K = TypeVar("K", default=Any)
    V = TypeVar("V", default=Any)

    class _Bases(Stock[K, V], Producer, Generic[K, V]): ...  # type: ignore[misc]

else:
    K = V = Any

    # The stock class builds and closes the serializers, and leaves the rest to the next base, which is ours.
    class _Bases(Stock, Producer):
        # The stock class is generic only in newer releases.
        __class_getitem__ = classmethod(GenericAlias)


class SerializingProducer(_Bases[K, V]):
    """`confluent_kafka.SerializingProducer`, placing each record by its `partitioner` setting.

    Fields read the serialized record, or under `partitioner.read=objects` the key and value as given.
    """

    def __init__(self, conf: dict[str, Any]) -> None:
        super().__init__(conf)
        self.__readings = self._read_objects(self._key_serializer)
        self.__users = sender.of(self).users

    def produce(  # type: ignore[override]
        self,
        topic: str,
        key: K | None = None,
        value: V | None = None,
        partition: int = -1,
        on_delivery: DeliveryCallback | None = None,
        timestamp: int = 0,
        headers: Any = None,
    ) -> None:
        """Serialize a record and queue it, as confluent-kafka does. An explicit `partition` wins."""
        self.__users.refuse_unless_open()
        key_bytes, value_bytes, headers = serialize(
            self, self.__readings, topic, key, value, headers, partition
        )
        super(Stock, self).produce(
            topic,
            value_bytes,
            key_bytes,
            headers=headers,
            partition=partition,
            timestamp=timestamp,
            on_delivery=on_delivery,
        )

    def produce_batch(
        self,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int | None = -1,
        callback: DeliveryCallback | None = None,
        on_delivery: DeliveryCallback | None = None,
    ) -> int:
        """Serialize each message's key and value, and queue them as `Producer.produce_batch` does.

        If a serializer fails, this raises and sends none. The messages keep their objects.
        """
        self.__users.refuse_unless_open()
        if not isinstance(messages, list):
            raise TypeError("messages must be a list")
        given, serialized = list(messages), []
        for index, message in enumerate(given):
            try:
                serialized.append(self.__serialize_message(topic, message, partition))
            except Exception as error:
                error.add_note(f"in the message at index {index}")
                raise
        queued = Producer.produce_batch(self, topic, serialized, partition, callback, on_delivery)
        for message, sent in zip(given, serialized, strict=True):
            if "_error" in sent:
                message["_error"] = sent["_error"]
            else:
                message.pop("_error", None)
        return queued

    def produce_columns(self, topic: str, **columns: Any) -> int:
        """Refuse if there are serializers, which work on one record at a time."""
        if self._key_serializer is not None or self._value_serializer is not None:
            raise TypeError(
                "produce_columns sends bytes as they are, and would skip this producer's serializers. "
                "Call produce for each row, or serialize the columns and use partitioners.Producer"
            )
        return super().produce_columns(topic, **columns)

    def close(self, timeout: float | None = None) -> Any:
        """Close as `Producer.close` does, and then the serializers that were made by builders."""
        left = Producer.close(self, timeout)
        super().close()
        return left

    def __exit__(self, *exception: object) -> None:
        Producer.__exit__(self, *exception)

    def __serialize_message(self, topic: str, message: Any, partition: int | None) -> dict[str, Any]:
        if not isinstance(message, dict):
            raise TypeError(f"a message must be a dict, not {type(message).__name__}")
        if not is_placed_by_us(own := message.get("partition")):
            partition = own
        # A serializer may add a header, and messages may share theirs or be sent again.
        parts = message.get("key"), message.get("value"), copy.copy(message.get("headers"))
        key, value, headers = serialize(self, self.__readings, topic, *parts, partition)
        return message | {"key": key, "value": value} | ({} if headers is None else {"headers": headers})
