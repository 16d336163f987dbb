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
