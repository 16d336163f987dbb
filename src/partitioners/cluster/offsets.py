"""Where a partition's log starts and ends, and how far a group has come in it."""

import contextlib
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient, required

#: A topic and a partition's number.
Place: TypeAlias = tuple[str, int]
_FOR_NEW_LEADERS = 1.0
_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Position(NamedTuple):
    offset: int
    leader_epoch: int | None = None
    #: Of a commit, if it is text.
    metadata: str | None = None


class Stamped(NamedTuple):
    offset: int
    at_ms: int


def at(consumer: Consumer, places: Iterable[Place], when: int) -> dict[Place, Position]:
    """`when` is OFFSET_BEGINNING, a time in milliseconds, or OFFSET_END: before any open transaction."""
    asked = [TopicPartition(*place, when) for place in places]
    try:
        return _positions(consumer.offsets_for_times(asked, TIMEOUT) if asked else [])
    except KafkaException:
        # librdkafka would go on asking a dead leader of a partition that it is not reading.
        with contextlib.suppress(KafkaException):
            for topic in {each.topic for each in asked}:
                consumer.list_topics(topic, _FOR_NEW_LEADERS)
        raise


def by_number(consumer: Consumer, topic: str, numbers: Iterable[int], when: int) -> dict[int, int]:
    """As `at`, for one topic."""
    return {n: found.offset for (_, n), found in at(consumer, [(topic, n) for n in numbers], when).items()}


def committed(consumer: Consumer, places: Iterable[Place]) -> dict[Place, Position]:
    """Return the commits of the consumer's group, for the partitions that have one."""
    asked = [TopicPartition(*place) for place in places]
    found = _positions(consumer.committed(asked, TIMEOUT) if asked else [])
    return {place: position for place, position in found.items() if position.offset >= 0}


def group_commits(
    side: SideClient, member: Consumer, places: Collection[Place], own: Collection[Place] = ()
) -> dict[Place, Position]:
    """As `committed`, but an open transaction is waited for only on the partitions that are our `own`."""
    if not side.skips_open_commits or not (others := set(places) - set(own)):
        return committed(member, places)
    found = committed(member, own)
    with side.commit_reader() as reader:
        return found | committed(reader, others)


def group_offsets(side: SideClient, topic: str, numbers: Collection[int]) -> dict[int, int]:
    """As `committed`, from any thread: a consumer's own handle serves one thread at a time."""
    if not numbers:
        return {}
    with side.commit_reader() as reader:
        return {n: found.offset for (_, n), found in committed(reader, [(topic, n) for n in numbers]).items()}


def high_watermarks(side: SideClient, topic: str, numbers: Collection[int]) -> dict[int, int]:
    """An open transaction does not hold these back."""
    return _watermarks(side, topic, numbers, _LATEST)


def low_watermarks(side: SideClient, topic: str, numbers: Collection[int]) -> dict[int, int]:
    return _watermarks(side, topic, numbers, _EARLIEST)


def first_since(side: SideClient, topic: str, numbers: Collection[int], at_ms: int) -> dict[int, Stamped]:
    """Return each partition's first record with this timestamp or a later one, where it has one."""
    found = _listed(side, topic, numbers, OffsetSpec.for_timestamp(at_ms))
    return {number: first for number, first in found.items() if first.offset >= 0}


def _watermarks(side: SideClient, topic: str, numbers: Collection[int], which: OffsetSpec) -> dict[int, int]:
    return {number: found.offset for number, found in _listed(side, topic, numbers, which).items()}


def _listed(side: SideClient, topic: str, numbers: Collection[int], which: OffsetSpec) -> dict[int, Stamped]:
    if not numbers:
        return {}
    if side.cached_counts.get(topic, 0) <= max(numbers):
        reply = topics.existing(side, topic)
        for number in numbers:
            if number >= reply.count or number in reply.leaderless:
                raise topics.unavailable(f"{topic} [{number}] has no leader")
        if not reply.leaderless:
            side.cached_counts[topic] = reply.count
    asked = side.admin().list_offsets(
        {TopicPartition(topic, number): which for number in numbers},
        isolation_level=IsolationLevel.READ_UNCOMMITTED,
        request_timeout=TIMEOUT,
    )
    answers = required(side.results(asked, TIMEOUT))
    for each, found in answers.items():
        if found.offset == OFFSET_INVALID:  # librdkafka gives that, and no error, if the request failed
            side.cached_counts.pop(topic, None)
            raise topics.unavailable(f"the leader of {topic} [{each.partition}] did not answer")
    return {each.partition: Stamped(found.offset, found.timestamp) for each, found in answers.items()}


def _positions(replies: list[TopicPartition]) -> dict[Place, Position]:
    for reply in replies:
        if reply.error is not None:
            problem = f"{reply.topic} [{reply.partition}]: {reply.error.str()}"
            raise KafkaException(KafkaError(reply.error.code(), problem))
    return {(r.topic, r.partition): Position(r.offset, r.leader_epoch, _metadata(r)) for r in replies}


def _metadata(reply: TopicPartition) -> str | None:
    try:
        return reply.metadata
    except UnicodeDecodeError:  # another client's, which confluent-kafka reads past its end
        return None
