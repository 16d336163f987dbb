"""Asks the cluster, off the polling thread, how far a topic's partitions and the group have come."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

from partitioners.cluster import offsets, retry, topics
from partitioners.cluster.side import SideClient
from partitioners.consumer.gatekeeper import GatedTopic, Gatekeeper
from partitioners.consumer.heads import Heads
from partitioners.consumer.options import Options
from partitioners.moves import survey
from partitioners.moves.survey import Answer, Plan, Read, Survey

# The pause between surveys is a tenth of the time that the newest wait has lasted, within these bounds.
_SOONEST, _LATEST = 0.04, 0.5
_FOR_LAG = 5.0
_OFFSETS = {
    "high": offsets.high_watermarks,
    "low": offsets.low_watermarks,
    "committed": offsets.group_offsets,
}


class Surveys:
    """Asks only while a partition waits, is due to settle, or stays paused."""

    def __init__(
        self, side: SideClient, options: Options, gatekeeper: Gatekeeper, catch_up: Callable[[], None]
    ) -> None:
        """A record that is committed may only be parked, so `catch_up` ends each survey."""
        self._catch_up = catch_up
        self._side, self._options, self._gatekeeper = side, options, gatekeeper
        self._heads = Heads(side)
        self._thread = ThreadPoolExecutor(1, "partitioners-survey")
        self._under_way: dict[GatedTopic, Future[Survey]] = {}
        self._failures = 0
        self._next_at, self._lag_at = 0.0, time.monotonic() + _FOR_LAG

    def step(self, now: float) -> None:
        for topic in [topic for topic, asked in self._under_way.items() if asked.done()]:
            self._finish(topic, self._under_way.pop(topic), now)
        if self._under_way or now < self._next_at:
            return
        is_lag_due = now >= self._lag_at
        if is_lag_due:
            self._lag_at = now + _FOR_LAG
        for topic in self._gatekeeper.topics.values():
            paused = [n for n, p in topic.partitions.items() if p.is_paused] if is_lag_due else []
            if (paused or self._is_due(topic, now)) and not topic.is_superseded:
                topic.surveyed_at, self._next_at = now, now + _SOONEST
                plan = topic.gates.plan(time.time(), paused)
                self._under_way[topic] = self._thread.submit(self._follow, topic, plan)

    def close(self) -> None:
        self._side.cancel()
        self._thread.shutdown(cancel_futures=True)

    def _is_due(self, topic: GatedTopic, now: float) -> bool:
        pause = min((now - topic.stopped_at) / 10, _LATEST)
        return now - topic.surveyed_at >= pause and topic.gates.needs_survey(time.time())

    def _finish(self, topic: GatedTopic, finished: Future[Survey], now: float) -> None:
        if error := finished.exception():
            self._options.report(error)
            self._failures += 1
            topic.surveyed_at = now + retry.pause(self._failures)
        else:
            self._failures = 0
            self._gatekeeper.on_survey(topic, finished.result())

    def _follow(self, topic: GatedTopic, plan: Plan) -> Survey:
        steps = survey.survey(plan)
        try:
            read = next(steps)
            while True:
                read = steps.send(self._answer(topic, read))
        except StopIteration as last:
            found: Survey = last.value
        self._catch_up()
        return found

    def _answer(self, topic: GatedTopic, read: Read) -> Answer:
        if read.what == "heads":
            starts = cast(Mapping[int, int], read.partitions)
            return self._heads.read(topic.name, topic.topic_id, starts, topic.cuts)
        if read.what == "existing":
            return self._existing(topic.name, read.partitions)
        return _OFFSETS[read.what](self._side, topic.name, read.partitions)

    def _existing(self, topic: str, numbers: Collection[int]) -> Answer:
        count = topics.existing(self._side, topic).count if numbers else 0
        return dict.fromkeys(number for number in numbers if number < count)
