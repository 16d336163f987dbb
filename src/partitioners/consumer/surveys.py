"""Asks the cluster, off the polling thread, how far a topic's partitions and the group have come."""

import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from partitioners.consumer.gate import Survey
from partitioners.consumer.options import Options, log
from partitioners.consumer.partition import Partition
from partitioners.producer.lookups import connection_settings

_TIMEOUT = 5.0
_WHILE_HELD, _FOR_LAG = 0.2, 5.0
_LOG_EVERY = 30.0
_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Surveys:
    """Opens its admin client only when a partition is held back or stays paused."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._admin: AdminClient | None = None
        self._thread = ThreadPoolExecutor(1, "partitioners-survey")
        self._under_way: Future[dict[str, Survey]] | None = None
        self._asked_at = time.monotonic()
        self._fixed_at: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._logged_at: dict[str, float] = {}
        #: Under `until_end`, the high watermarks that a topic with held partitions is read to.
        self.fixed_ends: dict[str, dict[int, int]] | None = None

    def step(self, partitions: Collection[Partition], count_of: Callable[[str], int]) -> None:
        if self._under_way is not None:
            if not self._under_way.done():
                return
            finished, self._under_way = self._under_way, None
            if error := finished.exception():
                self._options.report(error)
                self._counts.clear()
                self._asked_at = time.monotonic() + 1
            else:
                self._apply(finished.result(), partitions)
        waited = time.monotonic() - self._asked_at
        is_held = any(partition.gate.settles_at for partition in partitions)
        if (is_held and waited > _WHILE_HELD) or (waited > _FOR_LAG and any(p.is_paused for p in partitions)):
            asked: dict[str, tuple[list[int], list[int]]] = {}
            for partition in partitions:
                held, all_own = asked.setdefault(partition.topic, ([], []))
                held += [partition.number] * bool(partition.gate.settles_at)
                all_own.append(partition.number)
            counts = {topic: count_of(topic) for topic in asked}
            self._asked_at = time.monotonic()
            self._under_way = self._thread.submit(
                lambda: {t: self._survey(t, *asked[t], counts[t]) for t in asked}
            )

    def close(self) -> None:
        self._thread.shutdown()
        self._admin = None

    def _apply(self, surveys: dict[str, Survey], partitions: Collection[Partition]) -> None:
        for partition in partitions:
            survey = surveys.get(partition.topic)
            if survey is None:
                continue
            partition.high_watermark = max(partition.high_watermark, survey.ends.get(partition.number, 0))
            was_held = partition.gate.settles_at
            partition.gate.on_survey(survey)
            now, name = time.monotonic(), str(partition)
            if partition.gate.waiting_for and now - self._logged_at.get(name, -_LOG_EVERY) >= _LOG_EVERY:
                self._logged_at[name] = now
                log.info(
                    "%s is new, and waits for the group to reach these offsets: %s",
                    name,
                    partition.gate.waiting_for,
                )
            if was_held and not partition.gate.settles_at:
                log.info("%s has settled, and no longer waits for other partitions", name)

    def _survey(self, topic: str, held: list[int], own: list[int], count: int) -> Survey:
        if self._counts.get(topic, 0) <= max(*own, count - 1):
            # The admin client would go on trusting the smaller topic that it has cached.
            self._counts[topic] = len(
                self._client().list_topics(topic, timeout=_TIMEOUT).topics[topic].partitions
            )
        started_at, lower = time.time(), range(max(held, default=0))
        if self.fixed_ends is not None and held:
            if topic not in self.fixed_ends:
                self._fixed_at[topic] = started_at
                # From the highest down, so that each end is read before those that it waits for.
                self.fixed_ends[topic] = {n: self._offsets(topic, [n])[n] for n in reversed(range(count))}
            own_ends = ends = dict.fromkeys(range(max(own) + 1), 0) | self.fixed_ends[topic]
            started_at = self._fixed_at[topic]
        else:
            own_ends = self._offsets(topic, held)
            ends = self._offsets(topic, {*lower, *own})
        handled = self._offsets(topic, lower, _EARLIEST)  # what has expired needs no handling
        if lower:
            group = ConsumerGroupTopicPartitions(
                self._options.group, [TopicPartition(topic, n) for n in lower]
            )
            reply = self._client().list_consumer_group_offsets([group], request_timeout=_TIMEOUT)
            for each in reply[self._options.group].result().topic_partitions:
                handled[each.partition] = max(handled[each.partition], each.offset)
        return Survey(started_at, own_ends, ends, handled)

    def _offsets(self, topic: str, numbers: Iterable[int], which: OffsetSpec = _LATEST) -> dict[int, int]:
        """By default the high watermarks, since an open transaction holds the stable offset back."""
        asked = {TopicPartition(topic, number): which for number in numbers}
        if not asked:
            return {}
        level = IsolationLevel.READ_UNCOMMITTED
        replies = self._client().list_offsets(asked, isolation_level=level, request_timeout=_TIMEOUT)
        return {partition.partition: reply.result().offset for partition, reply in replies.items()}

    def _client(self) -> AdminClient:
        if self._admin is None:
            self._admin = AdminClient(
                {
                    **connection_settings(self._options.config),
                    "log_level": 0,
                    "allow.auto.create.topics": False,
                }
            )
        return self._admin
