"""The settings given to `install`, laid over those of a producer that someone else builds."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from partitioners.errors import ConfigError
from partitioners.producer.notices import log
from partitioners.producer.ordering import against_idempotence, with_idempotence
from partitioners.settings import keyless, values
from partitioners.settings.client import is_true, word
from partitioners.settings.names import split, topic_entries
from partitioners.strategies.choice import Choice
from partitioners.strategies.settings import Settings, Spec

_IDEMPOTENCE = "enable.idempotence"
#: How the names begin that `install` reads. It ignores the others, as `create` does.
OVERLAID = ("partitioner", _IDEMPOTENCE)
# Quix Streams finds its state by where the keys of these topics are.
_FRAMEWORKS_OWN = ("changelog__", "repartition__")
_INHERITED = {"topics", "max.block.ms", *keyless.NAMES}
_REMEMBERED_TOPICS = 10_000


class Overlay(Settings):
    """Settings that may leave topics to librdkafka, and so need no `partitioner` at the top level."""

    places_all = False

    def __init__(self, spec: Spec) -> None:
        source, own, others = split(spec)
        self._has_default = source is not None
        if not self._has_default:
            _check_without_default(own)
            # This one places nothing, and only carries what the entries inherit.
            spec = {"partitioner": "java"} | {f"partitioner.{name}": value for name, value in own.items()}
        super().__init__(spec)
        wanted = is_true(_IDEMPOTENCE, next((v for n, v in others.items() if word(n) == _IDEMPOTENCE), None))
        self._keeps_order = any(each.order != "none" for each in self.choices) if wanted is None else wanted
        self._places: dict[str, bool] = {}

    def over(self, config: Mapping[str, Any]) -> Self:
        """Return these settings for one producer. Its own `partitioner` stays, for librdkafka."""
        for name in config:
            if word(name).startswith("partitioner."):
                raise ConfigError(f"give {values.quote(name)} to partitioners.install, not to the producer")
        laid = copy.copy(self)
        laid.others = _keeping_order(config) if self._keeps_order else _as_given(config)
        return laid

    def places(self, topic: str) -> bool:
        found = self._places.get(topic)
        if found is None:
            if not isinstance(topic, str):
                raise TypeError(f"topic must be a str, not {type(topic).__name__}")
            by_default = self._has_default and not topic.startswith(_FRAMEWORKS_OWN)
            found = by_default or bool(self.entries_for(topic))
            if len(self._places) < _REMEMBERED_TOPICS:
                self._places[topic] = found
        return found

    def entries_for(self, topic: str) -> list[str]:
        """A pattern reaches a framework's own topic only if it spells out how their names begin."""
        entries = super().entries_for(topic)
        if topic.startswith(_FRAMEWORKS_OWN):
            return [entry for entry in entries if entry.removeprefix("^").startswith(_FRAMEWORKS_OWN)]
        return entries

    def choice_for(self, topic: str | None) -> Choice:
        if topic and not self.places(topic):
            raise ConfigError(
                f"the settings given to partitioners.install leave topic {values.quote(topic)} to "
                "librdkafka. Name it in partitioner.topics"
            )
        return super().choice_for(topic)

    @property
    def choices(self) -> list[Choice]:
        return super().choices if self._has_default else list(self.by_topic.values())


def _check_without_default(own: Mapping[str, Any]) -> None:
    """The usual advice, to add a `partitioner`, would move the keys of every topic here."""
    for name in sorted(own.keys() - _INHERITED):
        meant = values.suggestion(name, ["topics"], "partitioner.") if "topics" not in own else ""
        raise ConfigError(
            f"{values.quote('partitioner.' + name)} has no strategy to apply to.{meant} "
            "A strategy's settings go inside its entry of partitioner.topics"
        )
    if not list(topic_entries(own.get("topics", {}))):
        raise ConfigError(
            "these settings place no topic. Name some, as in {'partitioner.topics': {'orders': 'java'}}, "
            "or set 'partitioner' to place every topic"
        )


def _keeping_order(config: Mapping[str, Any]) -> dict[str, Any]:
    """A framework passes its defaults as if they were chosen, so they cannot count as giving up order."""
    text = (
        "%s would let a retry reorder a key's records, so this producer is idempotent instead. "
        "To give up order, pass enable.idempotence=false to partitioners.install"
    )
    if dropped := against_idempotence(config):
        log.warning(text, " and ".join(dropped))
    elif is_true(_IDEMPOTENCE, config.get(_IDEMPOTENCE)) is False:
        log.info(text, f"{_IDEMPOTENCE}=false")
    return with_idempotence(config)


def _as_given(config: Mapping[str, Any]) -> dict[str, Any]:
    """Idempotence is our default but not librdkafka's, except for transactions."""
    unset = config.get(_IDEMPOTENCE) is None and not config.get("transactional.id")
    return {**config, _IDEMPOTENCE: False} if unset else dict(config)
