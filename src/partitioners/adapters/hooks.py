"""Partitioners for aiokafka and kafka-python."""

from collections.abc import Collection
from typing import Any

from partitioners._native.rules.hooks import KeyHook, RecordHook
from partitioners.errors import ConfigError
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic
from partitioners.strategies.settings import Settings, Spec, warn_unsteered

_PARTS = {"header": "headers", "json": "value"}


def for_aiokafka(settings: Spec) -> "KeyHook[Strategy]":
    """Return a partitioner for `AIOKafkaProducer(partitioner=...)`.

    The hook sees only the key, so `partitioner.topics` and fields in headers or the value are refused.
    FastStream and Faust need more than a hook: see the modules of those names beside this one.
    """
    return key_hook("aiokafka", Settings(settings))


def for_kafka_python(settings: Spec) -> Any:
    """Return a partitioner for `KafkaProducer(partitioner=...)`, to suit the installed kafka-python.

    Version 2 shows its hook only the key. Version 3 shows it the topic and value too, but no headers.
    """
    chosen = Settings(settings)
    try:
        import kafka.partitioner
    except ImportError as error:
        raise ImportError("for_kafka_python needs its client: pip install kafka-python") from error
    if not hasattr(kafka.partitioner, "Partitioner"):
        return key_hook("kafka-python 2", chosen)
    _refuse_unseen("kafka-python", chosen, ["header"])
    warn_unsteered("the hook of kafka-python", chosen.choices)
    kafka.partitioner.Partitioner.register(PerTopicHook)
    return PerTopicHook(chosen)


class PerTopicHook(RecordHook):
    def __init__(self, settings: Settings) -> None:
        self._strategies = PerTopic(settings)

    def partitioner(self, topic: str) -> Strategy:
        """Return the partitioner that places this topic's records."""
        return self._strategies.get(topic)

    def close(self) -> None:
        """Close your own partitioners. The client does not call this."""
        self._strategies.close()


def framework_settings(framework: str, spec: Spec) -> Settings:
    """Check the `partitioner` argument of a framework that sends through aiokafka."""
    if isinstance(spec, KeyHook):
        raise ConfigError(
            f"for {framework}, give partitioner= the settings themselves, without for_aiokafka()"
        )
    settings = Settings(spec)
    _refuse_unseen(framework, settings, kinds=())
    warn_unsteered(framework, settings.choices)
    return settings


def refuse_weak_acks(setting: str, acks: object) -> None:
    if acks not in ("all", -1):
        raise ConfigError(
            f"{setting}={acks!r} cannot be used with idempotence, and without it a retry can repeat a key's "
            "older records after newer ones. Remove that, or pass enable_idempotence=False to accept this"
        )


def key_hook(client: str, settings: Settings) -> "KeyHook[Strategy]":
    if len(settings.choices) > 1:
        raise ConfigError(
            f"partitioner.topics cannot work with {client}, which does not tell its partitioner the topic. "
            "Use a producer for each strategy"
        )
    _refuse_unseen(client, settings, _PARTS)
    warn_unsteered(f"the hook of {client}", settings.choices)
    return KeyHook(settings.default.build(None))


def _refuse_unseen(client: str, settings: Settings, kinds: Collection[str]) -> None:
    for choice in settings.choices:
        choice.refuse_if_managed()
        choice.refuse_if_reads_objects(client)
        for setting, field in choice.fields.items():
            kind = field.name.partition(":")[0]
            if kind in kinds:
                raise ConfigError(
                    f"partitioner.{setting}={field.name!r} cannot work with {client}, which does not show "
                    f"its partitioner a record's {_PARTS[kind]}. Route by the key, or use our Producer"
                )
