"""FastStream's router for FastAPI, on our broker. It is apart because it imports FastAPI."""

from typing import Any

from partitioners.adapters.faststream import KafkaBroker
from partitioners.adapters.internals import require
from partitioners.strategies.settings import Spec

try:
    from faststream.kafka import fastapi
except ImportError as error:
    raise ImportError(f"{__name__} needs its frameworks: pip install fastapi 'faststream<1'") from error

__all__ = ["KafkaRouter"]

require("faststream", fastapi.KafkaRouter, "broker_class")


class KafkaRouter(fastapi.KafkaRouter):  # type: ignore[misc]
    """Takes FastStream's arguments, with `partitioner` and `enable_idempotence` as for our `KafkaBroker`."""

    broker_class = KafkaBroker

    def __init__(
        self, *arguments: Any, partitioner: Spec = "java", enable_idempotence: bool = True, **options: Any
    ) -> None:
        if enable_idempotence:  # or the router passes on its own mark for "not given"
            options.setdefault("acks", "all")
        super().__init__(
            *arguments, partitioner=partitioner, enable_idempotence=enable_idempotence, **options
        )
