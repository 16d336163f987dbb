"""Handles keys in parallel, each key in order, with nothing lost. Producer code never imports this."""

from typing import TYPE_CHECKING, Any

from partitioners.consumer.consumer import OrderedConsumer
from partitioners.consumer.decoding import RegistryUnavailable
from partitioners.consumer.errors import (
    CheckpointIgnored,
    FenceIgnored,
    FenceUnreadable,
    HandlerCancelled,
    HandlerTimeout,
    LogCut,
    Outage,
    RecordsExpired,
    Reject,
    RetryAfter,
    TopicRecreated,
)
from partitioners.consumer.kafka_store import KafkaStore
from partitioners.consumer.kafka_store_output import Output
from partitioners.consumer.park_log import ParkTopicDamaged
from partitioners.consumer.resets import ResetIgnored

if TYPE_CHECKING:
    from partitioners.consumer.sql import SqlStore as SqlStore

__all__ = [
    "CheckpointIgnored",
    "FenceIgnored",
    "FenceUnreadable",
    "HandlerCancelled",
    "HandlerTimeout",
    "KafkaStore",
    "LogCut",
    "OrderedConsumer",
    "Outage",
    "Output",
    "ParkTopicDamaged",
    "RecordsExpired",
    "RegistryUnavailable",
    "Reject",
    "ResetIgnored",
    "RetryAfter",
    "TopicRecreated",
]


def __getattr__(name: str) -> Any:
    if name != "SqlStore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from partitioners.consumer.sql import SqlStore
    except ImportError as error:
        raise ImportError("SqlStore needs its extra: pip install 'kafka-partitioners[sql]'") from error
    return SqlStore
