"""Works out where each newly assigned partition starts."""

import dataclasses
import math
import time
from collections.abc import Iterable

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from partitioners.consumer import history
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition
from partitioners.errors import MetadataError

TIMEOUT = 10.0


def partition_count(client: Consumer, topic: str) -> int:
    found = client.list_topics(topic, TIMEOUT).topics[topic]
    if found.error is not None:
        raise MetadataError(topic, found.error.code())
    return len(found.partitions)


def offsets(client: Consumer, topic: str, numbers: Iterable[int], which: int) -> dict[int, int]:
    """Return each partition's offset at OFFSET_BEGINNING, OFFSET_END or a time in milliseconds."""
    return _by_number(client.offsets_for_times([TopicPartition(topic, n, which) for n in numbers], TIMEOUT))


def committed(client: Consumer, topic: str, count: int) -> dict[int, Checkpoint]:
    found = client.committed([TopicPartition(topic, number) for number in range(count)], TIMEOUT)
    _by_number(found)
    return {
        each.partition: Checkpoint.decode(each.offset, each.metadata) for each in found if each.offset >= 0
    }


def open_partitions(client: Consumer, options: Options, topic: str, numbers: list[int]) -> list[Partition]:
    count = max(partition_count(client, topic), max(numbers) + 1)
    known, store = committed(client, topic, count), options.store
    topic_id = history.topic_id(topic, options) if store else ""
    if store:
        known |= store.checkpoints(options.group, topic, topic_id)
    lows, highs = (offsets(client, topic, numbers, which) for which in (OFFSET_BEGINNING, OFFSET_END))
    counts = [checkpoint.first_count for checkpoint in known.values() if checkpoint.first_count]
    # Another client's commits say nothing of the count, so any partition that has none may be new.
    uncommitted = [number for number in range(1, count) if known and number not in known]
    first_count = min(counts or uncommitted, default=count)
    # Offsets that another client wrote, or that were reset, may lie before a growth too.
    unchecked = {number for number in numbers if number not in known or not known[number].first_count}
    growth = history.growth_of(topic, options) if unchecked else None
    settles_at = math.ceil(time.time() + options.settling_time)

    partitions = []
    for number in numbers:
        start = known.get(number)
        if start is None and number >= first_count:
            start = Checkpoint(lows[number], settles_at=settles_at)
        elif start is None:
            if options.reset == "error":
                problem = f"{topic} [{number}] has no committed offset, and auto.offset.reset is error"
                raise KafkaException(KafkaError(KafkaError._NO_OFFSET, problem, fatal=True))
            start = Checkpoint((highs if options.reset == "latest" else lows)[number])
        if growth and number >= growth.first_count and number in unchecked and not start.settles_at:
            start = dataclasses.replace(start, settles_at=math.ceil(growth.at + options.settling_time))
        start = dataclasses.replace(start, first_count=first_count)
        epoch, finished = 0, list[int]()
        if store:
            epoch, start, finished = store.claim(options.group, topic, number, start, topic_id)
        partitions.append(Partition(topic, number, start, finished))
        partitions[-1].epoch, partitions[-1].high_watermark = epoch, highs[number]
        if number in known:
            partitions[-1].committed = start if start == known[number] and not store else None
    return partitions


def _by_number(replies: list[TopicPartition]) -> dict[int, int]:
    for reply in replies:
        if reply.error is not None:
            raise KafkaException(reply.error)
    return {reply.partition: reply.offset for reply in replies}
