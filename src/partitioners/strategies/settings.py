"""Says which strategy each topic gets."""

import functools
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from partitioners.errors import ConfigError
from partitioners.settings import values
from partitioners.settings.names import split, topic_entries, topic_pattern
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
    choice = Settings(settings).choice_for(topic)
    warn_unsteered("a partitioner from create()", [choice])
    return choice.build(topic)


def warn_unsteered(user: str, choices: list[Choice]) -> None:
    """Not an error, since one mapping often serves a Producer too, and no key is misplaced."""
    for choice in choices:
        for setting in choice.keyless.demands if choice.is_steerable else ():
            _warn_once(f"{setting} has no effect on {user}, which sees no brokers. Our Producer heeds it")


@functools.cache
def _warn_once(text: str) -> None:
    logging.getLogger("partitioners").warning(text)


class Settings:
    """A client's settings, split into our checked choices and the rest."""

    #: Whether `places` is true of every topic.
    places_all = True

    def __init__(self, spec: Spec) -> None:
        source, own, self.others = split(spec)
        topics = own.pop("topics", {})
        self.default = Choice(source, own)
        #: By each name or pattern in `partitioner.topics`.
        self.by_topic: dict[str, Choice] = {}
        self._patterns: list[re.Pattern[str]] = []
        for topic, topic_spec in topic_entries(topics):
            try:
                if topic.startswith("^"):
                    self._patterns.append(topic_pattern(topic))
                self.by_topic[topic] = self._topic_choice(topic_spec)
            except ConfigError as error:
                raise ConfigError(f"partitioner.topics, for {topic!r}: {error}") from error.__cause__
        if not any(choice.is_steerable for choice in self.choices):
            _refuse_demands(self.default)

    def choice_for(self, topic: str | None) -> Choice:
        entries = self.entries_for(topic) if topic else []
        if len(entries) > 1:  # their order cannot decide, since tools that handle JSON do not keep it
            raise ConfigError(
                f"partitioner.topics: {values.quote(topic)} matches {' and '.join(sorted(entries))}. "
                "Give that topic an entry under its own name, or narrow the patterns so that one matches"
            )
        return self.by_topic[entries[0]] if entries else self.default

    def entries_for(self, topic: str) -> list[str]:
        """Return the topic's own name if that has an entry, or else every pattern that matches it."""
        if topic in self.by_topic:
            return [topic]
        return [pattern.pattern for pattern in self._patterns if pattern.match(topic)]

    def places(self, topic: str) -> bool:
        """Whether these settings have a say on the topic. Only those given to `install` may have none."""
        return True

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
        choice = Choice(source, own, self.default)
        if not choice.is_steerable:
            _refuse_demands(choice)
        return choice


def _refuse_demands(choice: Choice) -> None:
    for setting in choice.demands:
        raise ConfigError(
            f"{setting!r} is not used by {choice.name or 'your own partitioner'}, which has its own rule for "
            "records with no key. Remove it, or use a strategy such as java or sticky"
        )
