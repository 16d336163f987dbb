"""confluent-kafka's producers, with a partitioner."""

from partitioners.producer.installation import Installation, install
from partitioners.producer.producer import Producer
from partitioners.producer.serializing import SerializingProducer

__all__ = ["Installation", "Producer", "SerializingProducer", "install"]
