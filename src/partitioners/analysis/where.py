"""Where each client puts a key."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import Message

from partitioners._native.schedule.messages import headers_of
from partitioners.errors import ConfigError
from partitioners.records import Data
from partitioners.settings.names import split
from partitioners.strategies import create
from partitioners.strategies.native import Strategy
from partitioners.strategies.registry import MANAGED
from partitioners.strategies.settings import Settings

#: One name for each distinct rule, with who uses it.
CLIENTS = {
    "java": "Java, kafka-python, aiokafka",
    "consistent_random": "confluent-kafka, librdkafka",
    "sarama": "sarama, kafka-go",
    "sarama_reference": "their ReferenceHash",
    "kafkajs_legacy": "kafkajs 1",
    "java_hashcode": "key.hashCode() in Java",
    "murmur3": "Guava's murmur3",
}
#: Names that place every non-empty key as one of those does.
ALIASES = {
    "murmur2": "java",
    "murmur2_random": "java",
    "consistent": "consistent_random",
    "fnv1a": "sarama",
    "fnv1a_random": "sarama",
}


def which(key: Data, partitions: int, settings: Mapping[str, Any] | None = None) -> dict[str, int | None]:
    """Map each client's name, and the strategy in `settings`, to the key's fixed partition, or None."""
    strategies = {name: create(name) for name in [*CLIENTS, *ALIASES]} | configured(settings or {})
    return {name: fixed_partition(strategy, key, partitions) for name, strategy in strategies.items()}


def configured(settings: Mapping[str, Any], topic: str | None = None) -> dict[str, Strategy]:
    """Return the user's strategy, if there is one, under a name that hides no client's."""
    source, own, _ = split(settings)
    if source is None and not own:
        return {}
    strategy = create(settings, topic)
    is_taken = strategy.name in {*CLIENTS, *ALIASES} and strategy.settings
    return {"yours" if is_taken else strategy.name: strategy}


def asks_for_stored(settings: Mapping[str, Any], topic: str | None) -> bool:
    """Whether the settings say `partitioner=managed` for this topic."""
    source, own, _ = split(settings)
    may_ask = "topics" in own or (isinstance(source, str) and source.strip().lower() == MANAGED)
    return may_ask and Settings(settings).choice_for(topic).is_managed


def for_topic(settings: Mapping[str, Any], topic: str) -> Mapping[str, Any]:
    """Complete settings that name only topics, as those of `install` may."""
    source, own, _ = split(settings)
    if source is not None or "topics" not in own:
        return settings
    completed = {**settings, "partitioner": "java"}
    if not Settings(completed).entries_for(topic):
        raise ConfigError(f"partitioner.topics has no entry for {topic!r}, and 'partitioner' is not set")
    return completed


def fixed_partition(strategy: Strategy, key: Data, partitions: int) -> int | None:
    partition = strategy.partition(key, partitions)
    return None if strategy.order == "none" or (not key and spreads_empty_keys(strategy)) else partition


def record_home(strategy: Strategy, record: Message, partitions: int) -> int | None:
    """Return where a strategy puts a record, or None if it refuses it, as for lack of a field."""
    try:
        if strategy.reads_only_keys:
            return strategy.partition(record.key(), partitions)
        return strategy.partition(record.key(), partitions, value=record.value(), headers=headers_of(record))
    except (ValueError, TypeError):
        return None


def spreads_empty_keys(strategy: Strategy) -> bool:
    return getattr(strategy, "shortest_hashed", 0) > 0


def objects_refusal() -> ValueError:
    return ValueError(
        "partitioner.read=objects places a record by its objects, and only bytes are analysed. Give the "
        "field's text as the key, and leave that setting out: the partition is the same"
    )


def require_key_only(strategy: Strategy) -> None:
    if strategy.reads_objects:
        raise objects_refusal()
    for setting, field in strategy.fields.items():
        if field.name.startswith(("header:", "json:")):
            raise ValueError(
                f"partitioner.{setting}={field.name!r} is not in the key, and only keys are analysed. "
                "Export that field as a column, and plan with it as the key"
            )
