"""Reads a few records from given places in a topic, apart from any group."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from partitioners.cluster import topics
from partitioners.cluster.side import TIMEOUT, SideClient

NO_END = 2**63 - 1
_FOR_WHOLE_SPANS, _TURN = 30.0, 0.1
_IN_BULK = {"isolation.level": "read_committed", "fetch.queue.backoff.ms": 10}


def read(
    side: SideClient, topic: str, spans: Mapping[int, range], most_each: int = NO_END
) -> Iterator[Message]:
    """Yield the committed records at these offsets of each partition.

    With `most_each`, it yields what comes in one `TIMEOUT`. Without, it raises if the spans do not all come.
    """
    left, taken = {number for number, span in spans.items() if span}, Counter[int]()
    if not left:
        return
    is_whole = most_each == NO_END
    # Whole spans would come too slowly through the lent reader's small fetches.
    with closing(side.new_reader(_IN_BULK)) if is_whole else side.reader() as reader:
        heard_at = time.monotonic()
        deadline = heard_at + (_FOR_WHOLE_SPANS if is_whole else TIMEOUT)
        reader.assign([TopicPartition(topic, number, spans[number].start) for number in left])
        try:
            while left and not side.is_closed and time.monotonic() < min(deadline, heard_at + TIMEOUT):
                if (message := reader.poll(_TURN)) is None:
                    continue
                heard_at = time.monotonic()
                number, offset, error = message.partition() or 0, message.offset() or 0, message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    if error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                        raise KafkaException(error)
                elif number in left:
                    if error is None and offset in spans[number]:
                        taken[number] += 1
                        yield message
                    if error is not None or offset + 1 >= spans[number].stop or taken[number] >= most_each:
                        left.remove(number)
                        reader.incremental_unassign([TopicPartition(topic, number)])
        finally:
            reader.unassign()
    if left and is_whole:
        raise topics.unavailable(f"partition {min(left)} of {topic!r} did not give its records in time")
