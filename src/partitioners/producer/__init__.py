"""confluent-kafka's producers, with a partitioner."""

from partitioners.producer.producer import Producer
from partitioners.producer.serializing import SerializingProducer

__all__ = ["Producer", "SerializingProducer"]
