"""Settings and a partition count: all that decides where a key goes."""

import json
from collections.abc import Hashable, Mapping
from copy import deepcopy
from types import MappingProxyType
from typing import Any

from partitioners.settings import stored, values
from partitioners.strategies.native import Strategy
from partitioners.strategies.settings import Settings, Spec


class Placement:
    """Says where every key of a topic goes. It is immutable, and equal to one that is only spelled otherwise.

    >>> Placement({"partitioner": "Java", "acks": "all"}, 12).to_json()
    '{"version":1,"partitions":12,"settings":{"partitioner":"java"}}'

    `settings` is anything that `create` takes. Raises `ConfigError` if they cannot serve the count.
    """

    __slots__ = ("_identity", "_partitions", "_settings")

    def __init__(self, settings: Spec, partitions: int, topic: str | None = None) -> None:
        choice = Settings(settings).choice_for(topic)
        self._partitions = values.integer("the partition count", partitions, least=1)
        choice.sample().check_count(self._partitions)
        self._settings = _detached(choice.canonical_settings())
        self._identity = self._partitions, *((name, _identity(v)) for name, v in self._settings.items())

    @property
    def partitions(self) -> int:
        return self._partitions

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that decide placement, as `create` and a Producer take them."""
        return MappingProxyType(_detached(self._settings))

    def build(self, topic: str | None = None) -> Strategy:
        """Return a new partitioner with these settings."""
        return Settings(self.settings).default.build(topic)

    def grown(self, count: int) -> "Placement":
        """Return the same settings over `count` partitions, which may not be fewer."""
        values.integer("the count to grow to", count, least=self._partitions)
        return Placement(self._settings, count)

    def to_json(self) -> str:
        """Return the stored form. Raises `ConfigError` if the settings name code to import, or hold some."""
        return stored.write(self._settings, self._partitions)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Placement":
        """Read the stored form, or raise `ConfigError`. The only code it imports is an entry point's."""
        return cls(*stored.read(text))

    def __eq__(self, other: object) -> bool:
        return self._identity == other._identity if isinstance(other, Placement) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return Placement, (self._settings, self._partitions)

    def __repr__(self) -> str:
        # No values: a user's own settings may hold a secret.
        source = self._settings["partitioner"]
        return f"<placement by {source if isinstance(source, str) else 'your own'} over {self._partitions}>"


def _detached(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the lists and mappings among a user's own settings. Other objects may not be copyable."""
    return {name: deepcopy(value) if stored.is_data(value) else value for name, value in settings.items()}


def _identity(value: object) -> Hashable:
    if stored.is_data(value):
        return json.dumps(value)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return (value,)
