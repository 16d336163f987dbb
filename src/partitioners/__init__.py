"""Put each Kafka record on the right partition, and keep each key's records in order."""

from partitioners import keys, metrics, testing
from partitioners.errors import ConfigError, DeliveryError, MetadataError
from partitioners.producer import Producer, SerializingProducer, install
from partitioners.strategies import Partitioner, create

__all__ = [
    "ConfigError",
    "DeliveryError",
    "MetadataError",
    "Partitioner",
    "Producer",
    "SerializingProducer",
    "create",
    "install",
    "keys",
    "metrics",
    "testing",
]
