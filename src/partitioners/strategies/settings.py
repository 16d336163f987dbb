"""Takes our settings out of a client's mapping, and says which strategy each topic gets."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from partitioners.errors import ConfigError
from partitioners.strategies import values
from partitioners.strategies.base import Partitioner
from partitioners.strategies.choice import Choice
from partitioners.strategies.native import Strategy

Spec: TypeAlias = str | Mapping[str, Any] | Partitioner | type[Partitioner] | Callable[..., int]


def create(settings: Spec, topic: str | None = None) -> Strategy:
    """Return the partitioner that a Producer with these settings uses for a topic. It needs no broker.

    >>> create("java").partition("TT0124", 15)
    10

    `settings` is a producer's mapping, whose other keys are ignored, or just its `partitioner` value.
    """
    return Settings(settings).choice_for(topic).build(topic)


class Settings:
    """A client's settings, split into our checked choices and the rest."""

    def __init__(self, spec: Spec) -> None:
        source, own, self.others = split(spec)
        topics = own.pop("topics", {})
        self.default = Choice(source, own)
        self.by_topic: dict[str, Choice] = {}
        for topic, topic_spec in _topic_entries(topics):
            try:
                self.by_topic[topic] = self._topic_choice(topic_spec)
            except ConfigError as error:
                raise ConfigError(f"partitioner.topics, for {topic!r}: {error}") from error.__cause__

    def choice_for(self, topic: str | None) -> Choice:
        return self.by_topic.get(topic or "", self.default)

    @property
    def choices(self) -> list[Choice]:
        return [self.default, *self.by_topic.values()]

    def _topic_choice(self, spec: Spec) -> Choice:
        source, own, others = split(spec)
        for name in others:
            raise ConfigError(
                f"{values.quote(name)} cannot be set for one topic. "
                "Only 'partitioner' and the settings that begin with 'partitioner.' can"
            )
        if "topics" in own:
            raise ConfigError("partitioner.topics cannot be nested")
        return Choice(source, own, self.default.max_block_ms)


def split(spec: Spec) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return the `partitioner` value, our other settings by their short names, and everything else."""
    if not isinstance(spec, Mapping):
        return spec, {}, {}
    ours: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for given, value in spec.items():
        name = str(given).strip().lower()
        if name.partition(".")[0] != "partitioner":
            if re.match(r"partitioners\.|partitioner[_-](?!class|cb)", name):
                meant = re.sub(r"[_-]", ".", name).partition(".")[2]
                raise ConfigError(
                    f"{values.quote(given)} is not a setting. Did you mean 'partitioner.{meant}'?"
                )
            others[given] = value
        elif name in ours:
            raise ConfigError(f"{values.quote(name)} is given twice, in different letter case or spacing")
        elif value is not None:
            ours[name] = value
    source = ours.pop("partitioner", None)
    return source, {name.removeprefix("partitioner."): value for name, value in ours.items()}, others


def _topic_entries(topics: object) -> Iterable[tuple[str, Any]]:
    if isinstance(topics, str):
        try:
            topics = json.loads(topics.strip() or "{}", object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ConfigError(
                f'partitioner.topics is not JSON ({error}). Write it as {{"audit": "single"}}'
            ) from None
    if not isinstance(topics, Mapping):
        raise ConfigError("partitioner.topics must map each topic to its settings, or to a strategy's name")
    for topic in topics:
        if not isinstance(topic, str) or not re.fullmatch(r"\s*[\w./:-]+\s*", topic):
            raise ConfigError(
                f"partitioner.topics: {values.quote(topic)} is not a topic's name. "
                "Name each topic in full, as text"
            )
    return _without_repeats((topic.strip(), spec) for topic, spec in topics.items()).items()


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ConfigError(f"partitioner.topics: {values.quote(name)} is given twice")
        found[name] = value
    return found
