"""confluent-kafka's producers, with a partitioner."""

from typing import TYPE_CHECKING

from partitioners import lazy

if TYPE_CHECKING:
    from partitioners.producer.installation import Installation, install
    from partitioners.producer.producer import Producer
    from partitioners.producer.serializing import SerializingProducer
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            ".installation": ["Installation", "install"],
            ".producer": ["Producer"],
            ".serializing": ["SerializingProducer"],
        },
    )

__all__ = ["Installation", "Producer", "SerializingProducer", "install"]
