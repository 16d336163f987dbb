"""Keeps a route for each topic, and refreshes it off the produce path."""

import functools
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import KafkaError, cimpl

from partitioners._native.send.route import Route
from partitioners.cluster import retry, topics
from partitioners.cluster.side import SideClient
from partitioners.errors import ConfigError, MetadataError, reason_for
from partitioners.producer.agenda import Agenda
from partitioners.producer.describer import Describer
from partitioners.producer.fencer import Fencer
from partitioners.producer.leaseholder import Office
from partitioners.producer.leaseholders import Leaseholders
from partitioners.producer.notices import Notices
from partitioners.producer.routes import Routes, Topic
from partitioners.producer.steering import Steering
from partitioners.producer.switch import Switch
from partitioners.producer.tail import Tail
from partitioners.producer.topic import TopicView
from partitioners.producer.worker import Worker
from partitioners.settings.client import linger_ms, number_in, rack
from partitioners.strategies.choice import DEFAULT_MAX_BLOCK_MS
from partitioners.strategies.per_topic import PerTopic

_INTERVAL, _DEFAULT_INTERVAL_MS = "topic.metadata.refresh.interval.ms", 300_000
_LEAST_GAP = 0.1
_STALE_ROUTE = (
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


class Watcher:
    """Makes every request from its own threads.

    Callers only wait, so Ctrl-C reaches them, and a delivery callback can produce to a new topic
    (confluent-kafka cannot run `list_topics` inside a callback).
    """

    def __init__(
        self,
        producer: cimpl.Producer,
        side: SideClient,
        strategies: PerTopic,
        routes: Routes,
        switch: Switch,
        notices: Notices,
        config: Mapping[str, Any],
    ) -> None:
        self._producer = weakref.ref(producer)
        self._side, self._strategies, self._routes, self._notices = side, strategies, routes, notices
        self._steering = functools.partial(
            Steering, rack=rack(config), linger_ms=linger_ms(config), say=notices.say
        )
        self._changed = threading.Condition()
        self._topics: dict[str, Topic] = {}
        interval_ms = number_in(config, _INTERVAL, _DEFAULT_INTERVAL_MS)
        self._agenda = Agenda(interval_ms / 1000)
        # Not a method, or a dropped producer's threads would last until the next garbage collection.
        self._on_news = functools.partial(_on_news, routes, self._agenda, self._changed)
        self._refresher = Worker("partitioners-refresh", self._refresh_next, notices.on_failure)
        self._refresh = refresh = functools.partial(_refresh, self._agenda, self._changed, self._refresher)
        sweeps = config.get(_INTERVAL) is None
        self._describer = Describer(side, self._changed, self._on_news, notices, refresh if sweeps else None)
        self._fencer = Fencer(side, switch, notices)
        shared = side, Tail(side, notices), switch, routes, strategies, notices
        self.leases = Leaseholders(Office(*shared, self._changed, self._on_news, refresh), config)
        self._refresher.start()

    def wait_for(self, name: str) -> Route:
        """Return a topic's route. Once a wait has failed, later calls raise at once while we retry."""
        return self._wait(self._want(name))

    def prepare(self, names: Iterable[str], timeout: float | None) -> None:
        def patience(name: str) -> float:
            return (
                self._strategies.max_block(name) or DEFAULT_MAX_BLOCK_MS / 1000
                if timeout is None
                else timeout
            )

        for topic in [self._want(name, patience(name)) for name in names]:
            # Topics are asked for one at a time, and its wait for the others is not its own.
            self._agenda.extend_wait(topic.view.name, time.monotonic() + patience(topic.view.name))
            self._wait(self._want(topic.view.name))

    def withdraw(self, name: str, route: Route, error: KafkaError) -> bool:
        """Drop a route if librdkafka's `error` shows it to be stale, and say whether it does."""
        if error.code() not in _STALE_ROUTE:
            return False
        with self._changed:
            # A refresh may have replaced it with one that is no wiser.
            if name in self._routes.by_topic and self._topics[name].count == route.partitions:
                self._routes.withdraw(self._topics[name])
                self._agenda.on_withdrawn(name)
        return True

    def refresh_soon(self, name: str) -> None:
        with self._changed:
            if name in self._topics:
                self._refresh(name, retry.LONGEST_PAUSE)

    def stop(self) -> None:
        """Return once no request is running on the producer's handle, and none will."""
        self._refresher.stop()
        with self._changed:
            self._changed.notify_all()
        self.leases.stop()
        self._fencer.stop()
        self._describer.stop()
        self._fencer.join()
        self._refresher.join()

    def _want(self, name: str, fresh_wait: float | None = None) -> Topic:
        strategy = None if self._strategies.is_managed(name) else self._strategies.get(name)
        say = self._notices.say
        fresh = Topic(TopicView(name, say), strategy, self._steering(self._strategies.keyless(name)))
        with self._changed:
            topic, now = self._topics.setdefault(name, fresh), time.monotonic()
            if name in self._routes.by_topic or (fresh_wait is None and self._agenda.is_wanted(name, now)):
                self._agenda.renew_interest(name, now)
            else:
                topic.view.error = topic.misfit = None
                patience = self._strategies.max_block(name) if fresh_wait is None else fresh_wait
                self._agenda.begin_wait(name, now, patience)
                self._refresher.poke()
            if strategy is None:
                self.leases.want(topic)
            return topic

    def _wait(self, topic: Topic) -> Route:
        name = topic.view.name
        with self._changed:
            while True:
                left, route = self._agenda.deadline(name) - time.monotonic(), self._routes.by_topic.get(name)
                if route is not None and (left <= 0 or not topic.awaits_cleanup):
                    return route
                if self._refresher.stopped:
                    raise RuntimeError("Producer has been closed")
                if route is None and topic.misfit is not None:
                    raise ConfigError(f"topic {name!r}: {topic.misfit}")
                if topic.obstacle is not None:
                    raise topic.obstacle()
                error = topic.view.error
                if left <= 0 and topic.view.usable and topic.strategy is None and not topic.count:
                    self._raise_for_managed(topic)
                elif left <= 0 and topic.view.usable:  # only the cleanup policy or the racks are missing
                    self._routes.publish(topic)
                    if name not in self._routes.by_topic and topic.misfit is None:
                        raise RuntimeError("Producer has been closed")
                # A missing topic is worth the wait: it may be in the middle of its creation.
                elif left <= 0 or (error and reason_for(error) in ("forbidden", "invalid")):
                    raise MetadataError(name, error or KafkaError._TIMED_OUT)
                else:
                    self._changed.wait(left)

    def _raise_for_managed(self, topic: Topic) -> None:
        """Unless only the racks are missing."""
        name = topic.view.name
        if topic.plan is None:
            error = MetadataError(name, KafkaError._TIMED_OUT, "stored placement")
            error.add_note(self.leases.trouble(name) or "The first lease is still being written")
            raise error
        if topic.plan.count > topic.view.count:
            raise ConfigError(
                f"topic {name!r} has {topic.view.count} partitions, and its stored placement is for "
                f"{topic.plan.count}, so it has probably been deleted and made again. "
                f"Adopt the new topic with `partitioners apply {name}`"
            )
        self._routes.publish(topic)
        if not topic.count:
            raise RuntimeError("Producer has been closed")

    def _refresh_next(self) -> float | None:
        with self._changed:
            started = time.monotonic()
            if (pause := self._agenda.pause(started)) != 0:
                return pause
            name, timeout = self._agenda.take(started)
            topic = self._topics[name]
        producer = self._producer()
        if producer is None or (self._refresher.exiting and started > self._agenda.deadline(name)):
            return 0
        try:
            lister = functools.partial(cimpl.Producer.list_topics, producer)
            self._on_reply(topic, topics.partitions(self._side, name, timeout, lister))
        except Exception:
            topic.view.error = KafkaError._FAIL  # so that it is tried again soon
            raise
        finally:
            with self._changed:
                self._agenda.plan(name, topic.health, time.monotonic())
        return 0

    def _on_reply(self, topic: Topic, reply: topics.Reply) -> None:
        with self._changed:
            now = time.monotonic()
            topic.view.on_reply(reply, now)
            if reply.error is None:
                self._agenda.on_answer(topic.view.name, now)
                self._describer.on_reply(topic, now)
            self._on_news(topic)


def _refresh(
    agenda: Agenda, changed: threading.Condition, refresher: Worker, name: str, gap: float = _LEAST_GAP
) -> None:
    with changed:
        agenda.bring_forward(name, gap)
    refresher.poke()


def _on_news(routes: Routes, agenda: Agenda, changed: threading.Condition, topic: Topic) -> None:
    is_awaited = topic.awaits_news and time.monotonic() < agenda.deadline(topic.view.name)
    if topic.view.usable and not is_awaited:
        routes.publish(topic)
    changed.notify_all()
