"""Follows the logs of changes of all a producer's managed topics, on one consumer and in one thread."""

import queue
from collections.abc import Callable
from typing import TypeAlias

from confluent_kafka import Consumer, TopicPartition

from partitioners.cluster import topics
from partitioners.cluster.logs import Record
from partitioners.cluster.side import SideClient, blocking
from partitioners.errors import reason_for
from partitioners.moves.changes import CHANGES
from partitioners.producer.notices import Notices
from partitioners.producer.worker import Worker

_SETTINGS = {
    # A record ends the wait at once. So this only sets an idle producer's load on the broker.
    "fetch.wait.max.ms": 1000,
    "enable.partition.eof": False,
    "isolation.level": "read_uncommitted",
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 1000,
}
_POLL, _POLL_WHILE_AWAITED = 0.1, 0.01
_LOOK_UP = _STOP_WAIT = 1.0
#: Is given each record, or None if the topic may not be read.
Reader: TypeAlias = Callable[[Record | None], None]


class Tail:
    def __init__(self, side: SideClient, notices: Notices) -> None:
        #: The topics whose readers are waiting for records. At exit it polls only for them.
        self.awaited: set[str] = set()
        self._side = side
        self._consumers: list[Consumer] = []
        self._asked: queue.SimpleQueue[tuple[str, int, Reader]] = queue.SimpleQueue()
        self._readers: dict[str, Reader] = {}
        self._worker = Worker("partitioners-tail", self._step, notices.on_failure, _closer(self._consumers))

    def wake(self) -> None:
        """Connect, if it has not."""
        self._worker.wake()

    def follow(self, topic: str, start: int, on_record: Reader) -> None:
        """Give the topic's changes from `start` on to `on_record`, and no more to an earlier one."""
        self._asked.put((topic, start, on_record))
        self.wake()

    def set_sasl_credentials(self, username: str, password: str) -> None:
        for consumer in self._consumers.copy():
            consumer.set_sasl_credentials(username, password)

    def stop(self) -> None:
        self._worker.stop()
        self._worker.join(_STOP_WAIT)

    def _step(self) -> float | None:
        if self._worker.exiting and not self.awaited:
            return None
        if not self._consumers:
            self._consumers.append(self._side.new_reader(_SETTINGS))
        [consumer] = self._consumers
        while not self._asked.empty():
            topic, start, on_record = self._asked.get()
            if topic in self._readers:
                consumer.incremental_unassign([TopicPartition(topic, CHANGES)])
            topics.partitions(self._side, topic, _LOOK_UP, consumer.list_topics)  # or it would in a second
            consumer.incremental_assign([TopicPartition(topic, CHANGES, start)])
            self._readers[topic] = on_record
        if not self._readers:
            return None
        message = blocking(lambda: consumer.poll(_POLL_WHILE_AWAITED if self.awaited else _POLL))
        while message is not None:
            reader, error = self._readers.get(message.topic() or ""), message.error()
            # Any other error that lasts shows when a lease is next renewed.
            if reader and (error is None or reason_for(error.code()) == "forbidden"):
                reader(None if error else Record.of(message))
            message = consumer.poll(0)
        return 0


def _closer(consumers: list[Consumer]) -> Callable[[], None]:
    def close() -> None:
        while consumers:
            consumers.pop().close()

    return close
