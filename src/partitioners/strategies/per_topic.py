"""A producer's partitioners: one for each topic, built when first needed."""

import threading
from contextlib import ExitStack

from partitioners._native.rules.object_fields import NO_OBJECTS
from partitioners.errors import ConfigError
from partitioners.settings.keyless import OFF, KeylessSettings
from partitioners.strategies.choice import Choice
from partitioners.strategies.native import Strategy
from partitioners.strategies.placement import Placement
from partitioners.strategies.settings import Settings


class PerTopic:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._built: dict[str, Strategy] = {}
        self._stored: list[Strategy] = []
        self._lock = threading.RLock()
        self.places = settings.places
        #: Whether the producer has records before they are serialized.
        self.sees_objects = False

    def is_managed(self, topic: str) -> bool:
        return self._choice(topic).is_managed

    def get(self, topic: str) -> Strategy:
        choice = self._choice(topic)
        with self._lock:
            if topic not in self._built:
                self._built[topic] = choice.build(topic)
            return self._built[topic]

    def build(self, placement: Placement, topic: str) -> Strategy:
        """Return a managed topic's next partitioner."""
        built = placement.build(topic)
        if hasattr(built, "own"):  # no other has anything to close
            with self._lock:
                self._stored.append(built)
        if built.reads_objects and not self.sees_objects:
            raise ConfigError(NO_OBJECTS)
        return built

    def lease_ms(self, topic: str) -> int:
        return self._settings.choice_for(topic).lease_ms

    def max_block(self, topic: str) -> float:
        return self._settings.choice_for(topic).max_block_ms / 1000

    def keyless(self, topic: str) -> KeylessSettings:
        choice = self._settings.choice_for(topic)
        return choice.keyless if choice.is_steerable else OFF

    def close(self) -> None:
        """Close each partitioner once, even if topics share it or another one raises."""
        with self._lock, ExitStack() as closing:
            distinct = {
                id(getattr(built, "own", built)): built for built in (*self._built.values(), *self._stored)
            }
            for built in distinct.values():
                closing.callback(built.close)

    def _choice(self, topic: str) -> Choice:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        return self._settings.choice_for(topic)
