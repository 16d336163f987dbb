"""Turns what is believed of a topic into the route that its records take."""

import functools
import itertools
import logging
from collections.abc import Callable

from confluent_kafka import KafkaError

from partitioners._native.send.link import Link
from partitioners._native.send.route import Route
from partitioners._native.send.tally import Tally
from partitioners.errors import ConfigError, MetadataError
from partitioners.moves import reach
from partitioners.moves.fences import Fence
from partitioners.moves.holds import Holds, Move
from partitioners.producer.agenda import Health
from partitioners.producer.notices import Notices
from partitioners.producer.steering import Steering
from partitioners.producer.switch import Switch
from partitioners.producer.topic import Cleanup, TopicView
from partitioners.producer.track import Plan, Track
from partitioners.strategies.native import Strategy

_ONTO_NEW = "topic %r: keys move only onto its new partitions, behind a fence"
_ANYWHERE = (
    "topic %r: under %s, keys may also move between its old partitions. This producer's records stay in "
    "order for an OrderedConsumer, but not those of one that restarted. partitioner=managed keeps them all"
)


class Topic:
    """One topic of one producer."""

    def __init__(self, view: TopicView, strategy: Strategy | None, steering: Steering) -> None:
        """A managed topic has no `strategy` of its own."""
        self.view, self.strategy, self.steering = view, strategy, steering
        #: Read once, since a user's own partitioner must not run under our lock.
        self.splits_keys = strategy is not None and strategy.splits_keys
        #: The count that records are placed over, or 0. It lags the view's if the settings cannot serve that.
        self.count = 0
        #: Why the settings cannot serve the view's count.
        self.misfit: str | None = None
        #: The latest placement, even if its route has been withdrawn.
        self.plan: Plan | None = None
        #: Of a managed topic with no plan: makes the error that waiting will not cure, if there is one.
        self.obstacle: Callable[[], Exception] | None = None

    @property
    def awaits_cleanup(self) -> bool:
        """Whether keyed records have to wait, because the topic may be compacted."""
        return self.splits_keys and self.view.cleanup is Cleanup.UNKNOWN

    @property
    def awaits_news(self) -> bool:
        """Whether its first records should wait for the describer."""
        return self.awaits_cleanup or (self.steering.settings.is_rack_aware and self.view.racks is None)

    @property
    def awaits_placement(self) -> bool:
        return self.strategy is None and self.plan is None

    @property
    def health(self) -> Health:
        is_coming = self.awaits_placement or (self.awaits_news and not self.misfit)
        if not (self.view.usable and (self.count or is_coming)):
            return Health.UNROUTED
        return Health.WELL if self.view.error is None and not self.view.leaderless else Health.AILING


class Routes:
    """Its owner makes one call at a time."""

    def __init__(self, link: Link, switch: Switch, notices: Notices) -> None:
        #: The topics that can be produced to. Read without a lock.
        self.by_topic: dict[str, Route] = {}
        self.tallies: dict[str, Tally] = {}
        self._link, self._switch, self._notices = link, switch, notices
        self._tracks: dict[str, Track] = {}
        self._editions = itertools.count(1)

    def track(self, name: str) -> Track | None:
        """Return None once the producer is closing."""
        ledger = self._link.ledger_for(name)
        if ledger is not None and name not in self._tracks:
            self._tracks[name] = Track(name, ledger, self.tallies.setdefault(name, Tally()))
        return None if ledger is None else self._tracks[name]

    def plan(self, topic: Topic, strategy: Strategy, count: int) -> Plan:
        """For a topic that has its track."""
        return Plan(strategy, self._route(topic, strategy, count, next(self._editions)))

    def publish(self, topic: Topic) -> None:
        """Publish the route that the topic's view calls for."""
        view, track = topic.view, self.track(topic.view.name)
        if track is None:
            return
        if topic.strategy is not None:
            self._fit(topic, topic.strategy)
            if topic.count and (topic.plan is None or topic.plan.count != topic.count):
                topic.plan = self.plan(topic, topic.strategy, topic.count)
                self._move(topic, track, topic.plan)
        elif topic.plan is not None and track.following is not None:
            topic.count = topic.plan.count * (topic.plan.count <= view.count)
            if track.following.count != view.count:
                with self._switch.changing(track):
                    track.following.on_count(view.count)
        if topic.plan is None or not topic.count:
            self.by_topic.pop(view.name, None)
            return
        plan = topic.plan
        topic.steering.follow(view, plan.strategy, track.ledger)
        self.by_topic[view.name] = plan.route = self._route(
            topic, plan.strategy, plan.count, plan.route.edition
        )

    def withdraw(self, topic: Topic) -> None:
        del self.by_topic[topic.view.name]
        topic.view.on_refusal()
        topic.count = 0

    def _route(self, topic: Topic, strategy: Strategy, count: int, edition: int) -> Route:
        view, track = topic.view, self._tracks[topic.view.name]
        leaderless = bytes(p in view.leaderless for p in range(count)) if view.leaderless else b""
        leaderless = b"" if all(leaderless) else leaderless
        refusal = _refusal(topic, strategy)
        return Route(strategy, count, edition, leaderless, track.tally, track.ledger, track.passage, refusal)

    def _move(self, topic: Topic, track: Track, plan: Plan) -> None:
        name, strategy = track.topic, plan.strategy
        if name not in self._switch.tracks:  # with no lock: its holder may be waiting for this first route
            track.holds = Holds(plan)
            track.show_passage()
            self._switch.tracks[name] = track
            return
        with self._switch.changing(track):
            before = track.holds.plan.count
            has_order = before < plan.count and strategy.order != "none"
            movement = strategy.movement(before, plan.count) if has_order else "none"
            if movement == "none":
                return track.holds.start_afresh(plan)
            moved = reach.of_growth(movement, before, plan.count)
            track.holds.start(Move(plan, moved, Fence(name, topic.view.topic_id), before))
        if movement == "onto_new":
            self._notices.say(logging.INFO, _ONTO_NEW, name)
        else:
            self._notices.say(logging.WARNING, _ANYWHERE, name, strategy.name)

    def _fit(self, topic: Topic, strategy: Strategy) -> None:
        try:
            strategy.check_count(topic.view.count)
            topic.count, topic.misfit = topic.view.count, None
        except ConfigError as error:
            # Staying on the old partitions moves no key and loses no record.
            if not 0 < topic.count < topic.view.count:
                topic.count = 0
            elif topic.misfit != str(error):
                text = "topic %r stays on its first %d partitions: %s"
                self._notices.say(logging.ERROR, text, topic.view.name, topic.count, str(error))
            topic.misfit = str(error)


def _refusal(topic: Topic, strategy: Strategy) -> Callable[[], Exception] | None:
    """Return what makes the error for a keyed record, if those may not be sent."""
    if topic.awaits_cleanup:
        return functools.partial(MetadataError, topic.view.name, KafkaError._TIMED_OUT, "cleanup policy")
    if not topic.splits_keys or topic.view.cleanup is not Cleanup.COMPACT:
        return None
    return functools.partial(
        ConfigError,
        f"topic {topic.view.name!r} is compacted, and {strategy.name} can put one key on several "
        "partitions, where its tombstone would reach only one. Use settings that keep each key on one "
        "partition, such as java, or a split that reads only the key, as route.by=prefix with hot.subkey=key",
    )
