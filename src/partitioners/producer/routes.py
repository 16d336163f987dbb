"""Turns what is believed of a topic into the route that its records take."""

import functools
import logging
from collections.abc import Callable

from confluent_kafka import KafkaError

from partitioners._native.send.link import Link
from partitioners._native.send.route import Route
from partitioners._native.send.tally import Tally
from partitioners.errors import ConfigError, MetadataError
from partitioners.producer.agenda import Health
from partitioners.producer.notices import Notices
from partitioners.producer.steering import Steering
from partitioners.producer.switch import Switch
from partitioners.producer.topic import Cleanup, TopicView
from partitioners.strategies.native import Strategy


class Topic:
    """One topic of one producer."""

    def __init__(self, view: TopicView, strategy: Strategy, steering: Steering) -> None:
        self.view, self.strategy, self.steering = view, strategy, steering
        #: Read once, since a user's own partitioner must not run under our lock.
        self.splits_keys = strategy.splits_keys
        #: The count that records are placed over, or 0. It lags the view's if the settings cannot serve that.
        self.count = 0
        #: Why the settings cannot serve the view's count.
        self.misfit: str | None = None
        #: The last route that was published, even if it has been withdrawn, with its count.
        self.published: tuple[Route, int] | None = None

    @property
    def awaits_cleanup(self) -> bool:
        """Whether keyed records have to wait, because the topic may be compacted."""
        return self.splits_keys and self.view.cleanup is Cleanup.UNKNOWN

    @property
    def awaits_news(self) -> bool:
        """Whether its first records should wait for the describer."""
        return self.awaits_cleanup or (self.steering.settings.is_rack_aware and self.view.racks is None)

    @property
    def health(self) -> Health:
        if not (self.view.usable and (self.count or (self.awaits_news and not self.misfit))):
            return Health.UNROUTED
        return Health.WELL if self.view.error is None and not self.view.leaderless else Health.AILING


class Routes:
    """Its owner makes one call at a time."""

    def __init__(self, link: Link, switch: Switch, notices: Notices) -> None:
        #: The topics that can be produced to. Read without a lock.
        self.by_topic: dict[str, Route] = {}
        self.tallies: dict[str, Tally] = {}
        self._link, self._switch, self._notices = link, switch, notices

    def publish(self, topic: Topic) -> None:
        """Publish the route that the topic's view calls for."""
        view, strategy = topic.view, topic.strategy
        self._fit(topic)
        ledger = self._link.ledger_for(view.name)
        if ledger is None:  # the producer is closing
            return
        if not topic.count:
            self.by_topic.pop(view.name, None)
            return
        topic.steering.follow(view, strategy, ledger)
        leaderless = bytes(p in view.leaderless for p in range(topic.count)) if view.leaderless else b""
        tally = self.tallies.setdefault(view.name, Tally())
        route = Route(
            strategy, topic.count, b"" if all(leaderless) else leaderless, tally, ledger, _refusal(topic)
        )
        earlier, count = topic.published or (route, topic.count)
        if (
            count < topic.count
            and strategy.order != "none"
            and strategy.movement(count, topic.count) != "none"
        ):
            # In this order, so that a record placed by either route meanwhile is still waited for.
            earlier.outgrow()
            self._switch.on_growth(view.name, ledger, count, topic.count)
        elif earlier is not route:
            route.follow(earlier)
        self.by_topic[view.name], topic.published = route, (route, topic.count)

    def withdraw(self, topic: Topic) -> None:
        del self.by_topic[topic.view.name]
        topic.view.on_refusal()
        topic.count = 0

    def _fit(self, topic: Topic) -> None:
        try:
            topic.strategy.check_count(topic.view.count)
            topic.count, topic.misfit = topic.view.count, None
        except ConfigError as error:
            # Staying on the old partitions moves no key and loses no record.
            if not 0 < topic.count < topic.view.count:
                topic.count = 0
            elif topic.misfit != str(error):
                text = "topic %r stays on its first %d partitions: %s"
                self._notices.say(logging.ERROR, text, topic.view.name, topic.count, str(error))
            topic.misfit = str(error)


def _refusal(topic: Topic) -> Callable[[], Exception] | None:
    """Return what makes the error for a keyed record, if those may not be sent."""
    if topic.awaits_cleanup:
        return functools.partial(MetadataError, topic.view.name, KafkaError._TIMED_OUT, "cleanup policy")
    if not topic.splits_keys or topic.view.cleanup is not Cleanup.COMPACT:
        return None
    return functools.partial(
        ConfigError,
        f"topic {topic.view.name!r} is compacted, and {topic.strategy.name} can put one key on several "
        "partitions, where its tombstone would reach only one. Use a strategy that keeps each key on one "
        "partition, such as java, or hot_key with hot.mode=isolate",
    )
