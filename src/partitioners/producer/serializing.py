"""The drop-in SerializingProducer."""

from types import GenericAlias
from typing import TYPE_CHECKING, Any

import confluent_kafka

from partitioners.producer.producer import Producer

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    K = TypeVar("K", default=Any)
    V = TypeVar("V", default=Any)

    class SerializingProducer(confluent_kafka.SerializingProducer[K, V], Producer): ...  # type: ignore[misc]

else:
    # The stock class serializes, then calls the next `produce` in this order of bases, which is ours.
    class SerializingProducer(confluent_kafka.SerializingProducer, Producer):
        """`confluent_kafka.SerializingProducer`, placing each record by its serialized key."""

        # The stock class is generic only in newer releases.
        __class_getitem__ = classmethod(GenericAlias)

        def produce_columns(self, topic, **columns):
            """Refuse if there are serializers, which work on one record at a time."""
            if self._key_serializer is not None or self._value_serializer is not None:
                raise TypeError(
                    "produce_columns sends bytes as they are, and would skip this producer's serializers. "
                    "Call produce for each row, or serialize the columns and use partitioners.Producer"
                )
            return super().produce_columns(topic, **columns)
