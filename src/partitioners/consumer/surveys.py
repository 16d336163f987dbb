"""Asks the cluster, off the polling thread, how far a topic's partitions and the group have come."""

import time
from collections import defaultdict
from collections.abc import Collection, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from partitioners.cluster import offsets, retry
from partitioners.cluster.side import SideClient
from partitioners.consumer.ends import Ends
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.moves import survey
from partitioners.moves.survey import Answer, FinalEnds, Read, Survey

T = TypeVar("T")
_WHILE_HELD, _FOR_LAG = 0.2, 5.0
_LOOK_UPS = {
    "high": offsets.high_watermarks,
    "low": offsets.low_watermarks,
    "committed": offsets.group_offsets,
}


class Surveys:
    """Asks only while a partition is held back or stays paused."""

    def __init__(self, side: SideClient, options: Options, ends: Ends | None) -> None:
        self._side, self._options, self._ends = side, options, ends
        self._thread = ThreadPoolExecutor(1, "partitioners-survey")
        self._under_way: Future[dict[str, Survey]] | None = None
        #: The partitions that it is for. One that has taken such a one's place needs a later survey.
        self._asked_for: list[Partition] = []
        self._asked_at, self._failures = time.monotonic(), 0
        #: Under `until_end`, where each topic with held partitions is read to.
        self._finals: dict[str, FinalEnds] = {}
        #: Those of them that `Ends` has yet to be given.
        self._fresh: set[str] = set()

    def step(self, partitions: Collection[Partition]) -> None:
        if self._under_way is not None and self._under_way.done():
            self._finish(self._under_way)
            self._under_way = None
        waited = time.monotonic() - self._asked_at
        is_held = any(partition.gate.settles_at for partition in partitions)
        is_due = (is_held and waited > _WHILE_HELD) or (
            waited > _FOR_LAG and any(p.is_paused for p in partitions)
        )
        if is_due and self._under_way is None:
            self._start([partition for partition in partitions if not partition.is_superseded])

    def close(self) -> None:
        self._side.cancel()
        self._thread.shutdown()

    def _start(self, partitions: list[Partition]) -> None:
        held, own = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for partition in partitions:
            own[partition.topic].append(partition.number)
            held[partition.topic] += [partition.number] * bool(partition.gate.settles_at)
        ends = self._ends.by_topic if self._ends else {}
        # Ends that have been read afresh since are those of a log that has changed.
        self._finals = {topic: final for topic, final in self._finals.items() if ends[topic] is final.ends}
        counts = {topic: len(ends[topic]) for topic in own if topic in ends and held[topic]}
        self._asked_at, self._asked_for = time.monotonic(), partitions
        self._under_way = self._thread.submit(
            lambda: {topic: self._survey(topic, held[topic], own[topic], counts.get(topic)) for topic in own}
        )

    def _finish(self, finished: Future[dict[str, Survey]]) -> None:
        if self._ends is not None:
            self._ends.by_topic |= {t: final.ends for t, final in self._finals.items() if t in self._fresh}
            self._fresh.clear()
        if error := finished.exception():
            self._options.report(error)
            self._failures += 1
            self._asked_at = time.monotonic() + retry.pause(self._failures)
            return
        self._failures = 0
        for partition in self._asked_for:
            found = finished.result()[partition.topic]
            partition.high_watermark = max(partition.high_watermark, found.ends.get(partition.number, 0))
            partition.gate.on_survey(found)

    def _survey(self, topic: str, held: list[int], own: list[int], final_count: int | None) -> Survey:
        if final_count is not None and topic not in self._finals:
            self._finals[topic] = self._follow(topic, survey.final_ends(time.time(), final_count))
            self._fresh.add(topic)
        final = None if final_count is None else self._finals[topic]
        return self._follow(topic, survey.survey(time.time(), held, own, final))

    def _follow(self, topic: str, steps: Generator[Read, Answer, T]) -> T:
        try:
            read = next(steps)
            while True:
                read = steps.send(_LOOK_UPS[read.what](self._side, topic, read.partitions))
        except StopIteration as last:
            result: T = last.value
            return result
