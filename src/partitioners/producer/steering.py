"""Steers a topic's keyless records by its queues and its leaders' racks."""

import logging
from collections.abc import Callable

from partitioners._native.rules.rule import steer
from partitioners._native.send.ledger import Ledger
from partitioners._native.send.queues import QueueGuide
from partitioners.errors import ConfigError
from partitioners.producer.notices import log
from partitioners.producer.topic import TopicView
from partitioners.settings import client
from partitioners.settings.keyless import KeylessSettings
from partitioners.strategies.native import Strategy
from partitioners.strategies.settings import Settings


def check(settings: Settings) -> None:
    """Refuse what Java's producer refuses, and tell of what it passes over in silence."""
    used = [choice.keyless for choice in settings.choices if choice.is_steerable]
    if any(each.is_rack_aware for each in used) and not client.rack(settings.others).strip():
        raise ConfigError(
            "partitioner.rack.aware needs client.rack. Set that to the broker.rack of the nearest brokers"
        )
    if any(each.availability_timeout_ms and not each.is_adaptive for each in used):
        log.warning(
            "partitioner.availability.timeout.ms has no effect while "
            "partitioner.adaptive.partitioning.enable is false"
        )


class Steering:
    """One topic's. Its owner makes one call at a time."""

    def __init__(self, settings: KeylessSettings, *, rack: str, linger_ms: float, say: Callable[..., None]):
        self.settings = settings
        self._rack, self._linger_ms, self._say = rack, linger_ms, say
        self._followed: tuple[tuple[int, ...], frozenset[int], Strategy] | None = None
        self._has_warned = False

    def follow(self, view: TopicView, strategy: Strategy, ledger: Ledger) -> None:
        """Give the strategy a new guide if the leaders have changed. That forgets who was unavailable."""
        if not (strategy.is_steerable and (self.settings.is_adaptive or self.settings.is_rack_aware)):
            return
        in_rack = frozenset(broker for broker, rack in (view.racks or {}).items() if rack == self._rack)
        if view.racks is not None:
            self._warn_unless_near(view, in_rack)
        if (view.leaders, in_rack, strategy) != self._followed:
            guide = QueueGuide(
                ledger,
                view.leaders,
                in_rack,
                is_adaptive=self.settings.is_adaptive,
                timeout_ms=self.settings.availability_timeout_ms,
                linger_ms=self._linger_ms,
                sticky_bytes=strategy.sticky_bytes,
            )
            steer(strategy, guide)
            self._followed = view.leaders, in_rack, strategy

    def _warn_unless_near(self, view: TopicView, in_rack: frozenset[int]) -> None:
        is_far = in_rack.isdisjoint(view.leaders)
        if is_far and not self._has_warned:
            text = (
                "topic %r has no known leader in client.rack %r, so its keyless records go to any rack. "
                "The brokers' racks are: %s"
            )
            racks = ", ".join(map(repr, sorted(set((view.racks or {}).values())))) or "not known"
            self._say(logging.WARNING, text, view.name, self._rack, racks)
        self._has_warned = is_far
