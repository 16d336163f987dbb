"""A producer's partitioners: one for each topic, built when first needed."""

import threading
from contextlib import ExitStack

from partitioners.settings.keyless import OFF, KeylessSettings
from partitioners.strategies.native import Strategy
from partitioners.strategies.settings import Settings


class PerTopic:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._built: dict[str, Strategy] = {}
        self._lock = threading.RLock()

    def get(self, topic: str) -> Strategy:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        with self._lock:
            if topic not in self._built:
                self._built[topic] = self._settings.choice_for(topic).build(topic)
            return self._built[topic]

    def max_block(self, topic: str) -> float:
        return self._settings.choice_for(topic).max_block_ms / 1000

    def keyless(self, topic: str) -> KeylessSettings:
        choice = self._settings.choice_for(topic)
        return choice.keyless if choice.is_steerable else OFF

    def close(self) -> None:
        """Close each partitioner once, even if topics share it or another one raises."""
        with self._lock, ExitStack() as closing:
            distinct = {id(getattr(built, "own", built)): built for built in self._built.values()}
            for built in distinct.values():
                closing.callback(built.close)
