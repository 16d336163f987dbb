"""Our strategies in the other Python clients. None of those clients is imported until it is needed."""

from partitioners.adapters.aio import AIOProducer
from partitioners.adapters.aio_serializing import AsyncSerializingProducer
from partitioners.adapters.epochs import recover_from_failed_batches
from partitioners.adapters.hooks import for_aiokafka, for_kafka_python

__all__ = [
    "AIOProducer",
    "AsyncSerializingProducer",
    "for_aiokafka",
    "for_kafka_python",
    "recover_from_failed_batches",
]
