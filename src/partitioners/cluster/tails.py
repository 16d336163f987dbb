"""Readers that stay connected, for a tool that must read within milliseconds while keys are held."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from partitioners._native.schedule.key_queue import KeyQueue
from partitioners._native.schedule.key_tally import KeyTally
from partitioners._native.schedule.unread import Unread
from partitioners._native.send.link import Link
from partitioners.cluster import offsets, topics
from partitioners.cluster.logs import Record
from partitioners.cluster.side import LEAVING_A_FROZEN_BROKER, TIMEOUT, SideClient
from partitioners.settings.client import connection_settings

_READING = {
    "group.id": "partitioners-reader",
    "log_level": 0,
    "allow.auto.create.topics": False,
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 50,
}
_STALL = 2 * TIMEOUT
_TURN_MS = 100
_BATCH, _BATCH_BYTES = 5000, 32 << 20


def _reader(config: Mapping[str, Any], own: Mapping[str, Any]) -> Consumer:
    return Consumer({**LEAVING_A_FROZEN_BROKER, **connection_settings(config), **_READING, **own})


def _refuse(topic: str, code: int, text: str) -> None:
    if code != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
        raise KafkaException(KafkaError(code, f"{topic!r} cannot be read: {text}"))


def _silent(topic: str, stall: float) -> Exception:
    return topics.unavailable(f"{topic!r} gave nothing for {stall:.0f} s")


def _heard(consumer: Consumer, topic: str, most: int, stall: float) -> list[Message]:
    """Return at least one record, or event of a partition's end."""
    deadline = time.monotonic() + stall
    while time.monotonic() < deadline:
        if (first := consumer.poll(0.1)) is None:
            continue
        heard = [first, *(consumer.consume(most - 1, 0) if most > 1 else ())]
        for message in list(filter(Message.error, heard)):
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                _refuse(topic, error.code(), error.str())
                heard.remove(message)
        if heard:
            return heard
    raise _silent(topic, stall)


def _assign(consumer: Consumer, topic: str, spans: Mapping[int, range]) -> None:
    consumer.assign([TopicPartition(topic, partition, span.start) for partition, span in spans.items()])


def _leave_finished(consumer: Consumer, topic: str, unread: Unread) -> None:
    if finished := unread.take_finished():
        consumer.incremental_unassign([TopicPartition(topic, partition) for partition in finished])


def read_spans(
    consumer: Consumer, topic: str, spans: Mapping[int, range], most: int | None = None, stall: float = _STALL
) -> Iterator[list[Message]]:
    """Assign the spans, and yield their records in batches: all, or just the first `most` of each."""
    unread, batch = Unread(spans, most), 1
    _assign(consumer, topic, spans)
    while unread.partitions:
        heard = _heard(consumer, topic, batch, stall)
        records = unread.sift(heard)
        _leave_finished(consumer, topic, unread)
        batch = max(min(2 * batch, _BATCH, _BATCH_BYTES // max(1, *map(len, heard))), 1)
        yield records


class KeyReader:
    """A consumer that can count keys with no Python object for each record."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._link = Link(keeps_failures=False)
        self._lease = self._link.construct(self._connect, dict(config))

    def _connect(self, config: dict[str, Any]) -> None:
        self.consumer = Consumer(config)

    def count(
        self, topic: str, spans: Mapping[int, range], tally: KeyTally, stall: float
    ) -> Generator[int, None, None]:
        """Add the spans' records to the tally, and yield how many so far. Empty it whenever it is full."""
        unread, deadline = Unread(spans), time.monotonic() + stall
        with closing(KeyQueue(self._link)) as queue:
            for partition in spans:
                queue.divert(topic, partition)
            _assign(self.consumer, topic, spans)
            while unread.partitions:
                has_heard, errors = queue.read(unread, tally, _TURN_MS)
                for code, text in errors:
                    _refuse(topic, code, text)
                self._serve(topic)
                _leave_finished(self.consumer, topic, unread)
                if has_heard:
                    yield queue.records
                    deadline = time.monotonic() + stall
                elif time.monotonic() > deadline:
                    raise _silent(topic, stall)

    def _serve(self, topic: str) -> None:
        """Run the callbacks, such as `oauth_cb`, and see the errors that are no partition's."""
        while (message := self.consumer.poll(0)) is not None:
            if (error := message.error()) is None:
                raise RuntimeError(
                    "this release of librdkafka ignored a partition's queue, so keys were missed"
                )
            _refuse(topic, error.code(), error.str())

    def close(self) -> None:
        self._link.release()
        self.consumer.close()


class Tail:
    """Follows one partition. A fetch is always waiting at the broker, so a new record comes at once."""

    def __init__(self, side: SideClient, config: Mapping[str, Any], topic: str, partition: int) -> None:
        self._side, self._topic, self._partition = side, topic, partition
        own = {"isolation.level": "read_uncommitted", "fetch.wait.max.ms": 100}
        self._consumer = _reader(config, own)
        self._position: int | None = None

    def read(self, start: int) -> list[Record]:
        """Return the records from `start` up to at least the end that the leader gives now."""
        end = offsets.high_watermarks(self._side, self._topic, [self._partition])[self._partition]
        if start != self._position:
            self._consumer.assign([TopicPartition(self._topic, self._partition, start)])
        position, self._position, records = start, None, []
        while position < end:
            [message] = _heard(self._consumer, self._topic, 1, _STALL)
            if message.error() is None:
                records.append(Record.of(message))
            position = max(position, (message.offset() or 0) + (message.error() is None))
        self._position = position
        return records

    def offset_at(self, at_ms: int) -> int:
        """Return the first offset with this time or a later one, or else the end."""
        end = offsets.high_watermarks(self._side, self._topic, [self._partition])[self._partition]
        found = offsets.by_number(self._consumer, self._topic, [self._partition], max(at_ms, 0))
        return end if found[self._partition] < 0 else found[self._partition]

    def close(self) -> None:
        self._consumer.close()


class SpanReader:
    """Reads given offsets of a topic, again and again, over the same connections."""

    def __init__(self, config: Mapping[str, Any], topic: str, isolation: str) -> None:
        self._topic = topic
        own = {"isolation.level": isolation, "fetch.wait.max.ms": 5, "queued.max.messages.kbytes": 16384}
        self._consumer = _reader(config, own)

    def connect(self, side: SideClient) -> None:
        """Learn the topic's partitions, and connect to their leaders."""
        count = topics.existing(side, self._topic, lister=self._consumer.list_topics).count
        self.stable_ends(list(range(count)))

    def stable_ends(self, partitions: list[int]) -> dict[int, int]:
        """Under `read_committed`, these are before any open transaction."""
        return offsets.by_number(self._consumer, self._topic, partitions, OFFSET_END)

    def read(self, spans: Mapping[int, range], most: int | None = None) -> Generator[Message, None, None]:
        """Yield the records in the spans, or just the first `most` of each."""
        try:
            for records in read_spans(self._consumer, self._topic, spans, most):
                yield from records
        finally:
            self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()
