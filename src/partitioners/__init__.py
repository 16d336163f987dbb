"""Put each Kafka record on the right partition, and keep each key's records in order."""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from partitioners import exits, keys, lazy  # noqa: F401 - importing exits takes our turn at exit
from partitioners.errors import ConfigError, DeliveryError, MetadataError

if TYPE_CHECKING:
    from partitioners import metrics, testing
    from partitioners.producer import Producer, SerializingProducer, install
    from partitioners.strategies import Partitioner, create
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            ".producer": ["Producer", "SerializingProducer", "install"],
            ".strategies": ["Partitioner", "create"],
        },
    )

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


def _load_the_rest() -> None:
    """A child must not inherit an import that another thread is half way through, or lack our fork hooks."""
    for name in __all__:
        getattr(sys.modules[__name__], name)
    importlib.import_module("importlib.metadata")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_load_the_rest)
