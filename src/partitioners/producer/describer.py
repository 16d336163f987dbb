"""Reads topics' ids, counts, cleanup policies and racks on the side client, in a thread of its own."""

import contextlib
import math
import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaException

from partitioners.cluster import racks, retry, topics
from partitioners.cluster.patience import may_pass
from partitioners.cluster.side import SideClient
from partitioners.producer.notices import Notices
from partitioners.producer.routes import Topic
from partitioners.producer.worker import Worker

# An id that is too old could make a short reply look like a new topic.
_LIFETIME = 60.0
_SLOWEST_RETRY = 5.0
_SWEEP_EVERY = 8.0
# It may be stuck in the user's oauth_cb.
_STOP_WAIT = 1.0


class Describer:
    """`on_news` is called with `changed` held, which also guards the topics."""

    def __init__(
        self,
        side: SideClient,
        changed: threading.Condition,
        on_news: Callable[[Topic], None],
        notices: Notices,
        on_resize: Callable[[str], None] | None,
    ) -> None:
        """With `on_resize`, it also looks at every topic's count now and then, all in one request."""
        self._on_resize, self._sweep_at = on_resize, time.monotonic() + _SWEEP_EVERY
        self._known: dict[str, Topic] = {}
        self._side, self._changed, self._on_news = side, changed, on_news
        self._due: dict[str, Topic] = {}
        self._described_at: dict[str, float] = {}
        self._failures = 0
        # The garbage collector could free the side client on one of its own threads, which aborts.
        self._worker = Worker("partitioners-describe", self._step, notices.on_failure, finish=side.close)
        self._worker.start()

    def on_reply(self, topic: Topic, now: float) -> None:
        """Describe the topic if its view asks for that, or it is time."""
        name = topic.view.name
        self._known[name] = topic
        if topic.view.wants_description or now > self._described_at.get(name, -math.inf) + _LIFETIME:
            topic.view.wants_description, self._described_at[name], self._due[name] = False, now, topic
            self._worker.poke()

    def stop(self) -> None:
        self._worker.stop()
        self._side.cancel()
        self._worker.join(_STOP_WAIT)

    def _step(self) -> float | None:
        pause = self._describe_due()
        if self._on_resize is None or self._worker.exiting:
            return pause
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_EVERY
            with contextlib.suppress(KafkaException):  # the side client could not be made
                self._sweep(self._on_resize)
        return max(min(self._sweep_at - time.monotonic(), pause or math.inf), 0)

    def _sweep(self, on_resize: Callable[[str], None]) -> None:
        with self._changed:
            known = {name: topic for name, topic in self._known.items() if topic.count}
        for name, found in topics.describe(self._side, known).items():
            if isinstance(found, topics.Description) and found.count != known[name].view.count:
                on_resize(name)

    def _describe_due(self) -> float | None:
        with self._changed:
            # At exit, only what a caller is waiting for.
            asked = {n: t for n, t in self._due.items() if t.awaits_news or not self._worker.exiting}
            self._due = {}
        unanswered = set(asked)
        try:
            unanswered = self._describe(asked)
        except KafkaException:  # the side client could not be made
            if not self._worker.stopped:
                raise
        finally:
            with self._changed:
                self._due |= {name: asked[name] for name in unanswered}
        self._failures = self._failures + 1 if unanswered else 0
        return retry.pause(self._failures, _SLOWEST_RETRY) if unanswered else None

    def _describe(self, asked: dict[str, Topic]) -> set[str]:
        """Return the topics to ask about again."""
        without_racks = self._find_racks(
            {n: t for n, t in asked.items() if t.steering.settings.is_rack_aware}
        )
        policies = topics.are_compacted(self._side, [n for n, topic in asked.items() if topic.splits_keys])
        with self._changed:
            for name, answer in policies.items():
                if isinstance(answer, bool) or not may_pass(answer):
                    asked[name].view.on_cleanup(answer if isinstance(answer, bool) else answer.args[0])
                    self._on_news(asked[name])
        unanswered = without_racks | {name for name, topic in asked.items() if topic.awaits_cleanup}
        described = topics.describe(self._side, asked)
        with self._changed:
            for name, found in described.items():
                if isinstance(found, topics.Description):
                    asked[name].view.on_description(found)
                    self._on_news(asked[name])
                elif found.args[0].code() < 0:  # no answer at all
                    unanswered.add(name)
        return unanswered

    def _find_racks(self, asked: dict[str, Topic]) -> set[str]:
        """Return the topics to ask about again. Their records do not wait for that."""
        if not asked:
            return set()
        found = racks.of_brokers(self._side)
        with self._changed:
            for topic in asked.values():
                topic.view.on_racks(None if isinstance(found, KafkaException) else found)
                self._on_news(topic)
        is_final = not isinstance(found, KafkaException) or not may_pass(found)
        return set() if is_final else set(asked)
