"""Keeps a route for each topic, and refreshes it off the produce path."""

import heapq
import math
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, cimpl

from partitioners._native.send.sender import Route
from partitioners._native.send.tally import Tally
from partitioners.errors import ConfigError, MetadataError, reason_for
from partitioners.producer.growth import Switch
from partitioners.producer.lookups import Lookups
from partitioners.producer.ordering import number
from partitioners.producer.topic import Reply, TopicView, log
from partitioners.producer.worker import Worker, blocking
from partitioners.strategies.choice import DEFAULT_MAX_BLOCK_MS
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic

_DEFAULT_INTERVAL_MS = 300_000
_FIRST_RETRY = 0.05
_SLOWEST_RETRY_WITHOUT_ROUTE = 1.0
_SLOWEST_RETRY_WITH_ROUTE = 5.0
# For this long after a caller last asked for a topic with no route, we go on asking the cluster.
_INTEREST = 30.0
# A request cannot be cancelled and close() must wait for it, so most are short.
_SHORT_REQUEST = 1.0
_LONG_REQUEST = 8.0
_LONG_REQUEST_EVERY = 16
# An id that is too old could make a short reply look like a new topic.
_ID_LIFETIME = 60.0
# How long a first record waits to learn whether the topic is compacted. A later answer still counts.
_POLICY_WAIT = 2.0
_AHEAD_OF_REFRESHES = 1e9
_STALE_ROUTE = (
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


@dataclass
class _Watch:
    view: TopicView
    strategy: Strategy
    max_block: float
    #: The count that records are placed over. It lags the view's if the settings cannot serve that.
    count: int = 0
    #: The last route that was published, even if it has been withdrawn, with its count.
    published: tuple[Route, int] | None = None
    misfit: str | None = None
    due: float = math.inf
    retries: int = 0
    asked_at: float = -math.inf
    described_at: float = -math.inf
    wait_until: float = -math.inf
    wanted_until: float = -math.inf
    #: The route is held back until then, or until the topic's cleanup policy is known.
    held_until: float | None = None


class Watcher:
    """Makes every request from its own threads.

    Callers only wait, so Ctrl-C reaches them, and a delivery callback can produce to a new topic
    (confluent-kafka cannot run `list_topics` inside a callback).
    """

    def __init__(self, producer: cimpl.Producer, strategies: PerTopic, config: Mapping[str, Any]) -> None:
        #: The topics that can be produced to. Read without the lock.
        self.routes: dict[str, Route] = {}
        self.tallies: dict[str, Tally] = {}
        self.switch = Switch(config)
        self.lookups = Lookups(config)
        self._producer = weakref.ref(producer)
        self._strategies = strategies
        interval_ms = number(config.get("topic.metadata.refresh.interval.ms"))
        interval_ms = _DEFAULT_INTERVAL_MS if interval_ms is None else interval_ms
        self._interval = max(interval_ms / 1000, _FIRST_RETRY) if interval_ms > 0 else math.inf
        self._changed = threading.Condition()
        self._watches: dict[str, _Watch] = {}
        self._agenda: list[tuple[float, str]] = []
        self._undescribed: set[str] = set()
        self._round_trip = 0.0
        self._refresher = Worker("partitioners-refresh", self._refresh_next)
        self._describer = Worker("partitioners-describe", self._describe)
        self._refresher.start()
        self._describer.start()

    def wait_for(self, topic: str) -> Route:
        """Return a topic's route. Once a wait has failed, later calls raise at once while we retry."""
        return self._wait(self._want(topic))

    def prepare(self, topics: Iterable[str], timeout: float | None) -> None:
        def patience(topic: str) -> float:
            return (
                self._strategies.max_block(topic) or DEFAULT_MAX_BLOCK_MS / 1000
                if timeout is None
                else timeout
            )

        for watch in [self._want(topic, patience(topic)) for topic in topics]:
            # Topics are asked for one at a time, and its wait for the others is not its own.
            watch.wait_until = time.monotonic() + patience(watch.view.name)
            self._wait(self._want(watch.view.name))

    def withdraw(self, topic: str, route: Route, error: KafkaError) -> bool:
        """Drop a route if librdkafka's `error` shows it to be stale, and say whether it does."""
        if error.code() not in _STALE_ROUTE:
            return False
        with self._changed:
            if self.routes.get(topic) is route:
                del self.routes[topic]
                watch = self._watches[topic]
                watch.view.on_refusal()
                watch.count, watch.wanted_until = 0, -math.inf
        return True

    def stop(self) -> None:
        """Return once no request is running on the producer's handle, and none will."""
        self._refresher.stop()
        self._describer.stop()
        with self._changed:
            self._changed.notify_all()
        self._refresher.join()
        # It uses a handle of its own, and may be stuck in the user's oauth_cb.
        self._describer.join(_SHORT_REQUEST)

    def _want(self, topic: str, fresh_wait: float | None = None) -> _Watch:
        strategy = self._strategies.get(topic)
        with self._changed:
            watch = self._watches.get(topic)
            if watch is None:
                watch = _Watch(TopicView(topic), strategy, self._strategies.max_block(topic))
                self._watches[topic] = watch
            now = time.monotonic()
            if topic not in self.routes and (fresh_wait is not None or now > watch.wanted_until):
                watch.wait_until = now + (watch.max_block if fresh_wait is None else fresh_wait)
                watch.view.error, watch.misfit, watch.retries = None, None, 0
                earliest = watch.asked_at + _FIRST_RETRY
                self._schedule(watch, earliest if earliest > now else now - _AHEAD_OF_REFRESHES)
                self._refresher.poke()
            watch.wanted_until = max(now, watch.wait_until) + _INTEREST
            return watch

    def _wait(self, watch: _Watch) -> Route:
        topic = watch.view.name
        with self._changed:
            while (route := self.routes.get(topic)) is None:
                if self._refresher.stopped:
                    raise RuntimeError("Producer has been closed")
                if watch.misfit is not None:
                    raise ConfigError(f"topic {topic!r}: {watch.misfit}")
                error, now = watch.view.error, time.monotonic()
                held_until = watch.held_until if watch.view.usable and watch.held_until else math.inf
                if now >= held_until:
                    self._release(watch)
                    continue
                # A missing topic is worth the wait: it may be in the middle of its creation.
                if now >= watch.wait_until or (error and reason_for(error) in ("forbidden", "invalid")):
                    raise MetadataError(topic, error or KafkaError._TIMED_OUT)
                self._changed.wait(min(held_until, watch.wait_until) - now)
            return route

    def _schedule(self, watch: _Watch, due: float) -> None:
        watch.due = due
        if due < math.inf:
            heapq.heappush(self._agenda, (due, watch.view.name))

    def _refresh_next(self) -> float | None:
        with self._changed:
            while self._agenda and self._watches[self._agenda[0][1]].due != self._agenda[0][0]:
                heapq.heappop(self._agenda)  # it was rescheduled
            if not self._agenda:
                return None
            started = time.monotonic()
            if self._agenda[0][0] > started:
                return self._agenda[0][0] - started
            watch = self._watches[heapq.heappop(self._agenda)[1]]
            watch.due, watch.asked_at = math.inf, started
        producer = self._producer()
        if producer is None or (self._refresher.exiting and started > watch.wait_until):
            return 0
        timeout = self._request_timeout(watch, started)
        reply = blocking(lambda: self.lookups.partitions(producer, watch.view.name, timeout))
        if reply.error is None:
            self._round_trip = time.monotonic() - started
        self._apply(watch, reply)
        return 0

    def _request_timeout(self, watch: _Watch, now: float) -> float:
        timeout = max(_SHORT_REQUEST, 2 * self._round_trip)
        if now < watch.wait_until:
            timeout = max(timeout, min(_SHORT_REQUEST * 2 ** min(watch.retries, 3), watch.wait_until - now))
        elif (watch.retries + 1) % _LONG_REQUEST_EVERY == 0:
            timeout = _LONG_REQUEST  # the cluster may be slow rather than down
        return min(timeout, _LONG_REQUEST)

    def _apply(self, watch: _Watch, reply: Reply) -> None:
        view = watch.view
        with self._changed:
            view.on_reply(reply)
            now = time.monotonic()
            if reply.error is None and (view.wants_description or now > watch.described_at + _ID_LIFETIME):
                view.wants_description, watch.described_at = False, now
                self._undescribed.add(view.name)
                self._describer.poke()
            if view.error is None:
                if watch.held_until is None:
                    # The check ends with the caller's wait, unless that would give it no fair chance.
                    is_fair = watch.wait_until - now >= _POLICY_WAIT / 4
                    until = min(now + _POLICY_WAIT, watch.wait_until if is_fair else math.inf)
                    watch.held_until = until if watch.strategy.splits_keys else 0
                if not watch.held_until or now > watch.held_until:
                    self._release(watch)
            self._changed.notify_all()
            self._schedule(watch, min(watch.due, now + self._pause(watch, now)))

    def _pause(self, watch: _Watch, now: float) -> float:
        routed = watch.view.usable and (watch.count or watch.held_until)
        if routed and watch.view.error is None and not watch.view.leaderless:
            watch.retries = 0
            return self._interval
        watch.retries += 1
        backoff = _FIRST_RETRY * 2.0 ** min(watch.retries - 1, 10)
        if routed:
            return min(backoff, _SLOWEST_RETRY_WITH_ROUTE, max(self._interval, _SLOWEST_RETRY_WITHOUT_ROUTE))
        return min(backoff, _SLOWEST_RETRY_WITHOUT_ROUTE) if now < watch.wanted_until else math.inf

    def _release(self, watch: _Watch) -> None:
        """Publish the route that the topic's view calls for."""
        view, watch.held_until = watch.view, 0
        try:
            watch.strategy.check_count(view.count)
            watch.count, watch.misfit = view.count, None
        except ConfigError as error:
            if not 0 < watch.count < view.count:
                watch.count, watch.misfit = 0, str(error)
                self.routes.pop(view.name, None)
                return
            # Staying on the old partitions moves no key and loses no record.
            if watch.misfit != str(error):
                log.error("topic %r stays on its first %d partitions: %s", view.name, watch.count, error)
            watch.misfit = str(error)
        leaderless = bytes(p in view.leaderless for p in range(watch.count)) if view.leaderless else b""
        route = Route(
            watch.strategy,
            watch.count,
            b"" if all(leaderless) else leaderless,
            self.tallies.setdefault(view.name, Tally()),
            _compaction_refusal(watch) if view.compacted and watch.strategy.splits_keys else None,
        )
        earlier, count = watch.published or (route, watch.count)
        if (
            count < watch.count
            and watch.strategy.order != "none"
            and "partitions" not in watch.strategy.settings
        ):
            # In this order, so that a record placed by either route meanwhile is still waited for.
            earlier.is_outgrown = True
            self.switch.on_growth(view.name, count, watch.count)
        self.routes[view.name], watch.published = route, (route, watch.count)

    def _describe(self) -> None:
        def cancelled() -> bool:
            return self._describer.stopped or self._describer.exiting or self._producer() is None

        with self._changed:
            watches = {topic: self._watches[topic] for topic in self._undescribed}
            self._undescribed.clear()
        with_policy = [topic for topic, watch in watches.items() if watch.strategy.splits_keys]
        found = self.lookups.describe(watches, with_policy, cancelled) if watches and not cancelled() else {}
        with self._changed:
            for topic, watch in watches.items():
                if topic in found:
                    watch.view.on_description(found[topic])
                if watch.view.usable:
                    self._release(watch)
            self._changed.notify_all()


def _compaction_refusal(watch: _Watch) -> str:
    return (
        f"topic {watch.view.name!r} is compacted, and {watch.strategy.name} can put one key on several "
        "partitions, where its tombstone would reach only one. Use a strategy that keeps each key on one "
        "partition, such as java, or hot_key with hot.mode=isolate"
    )
