"""One managed topic's placement topic, as its producer reads and writes it."""

import logging
import queue
import time
import uuid
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException

from partitioners.cluster import logs, offsets, topics
from partitioners.cluster.logs import Record
from partitioners.cluster.side import TIMEOUT, SideClient
from partitioners.errors import ConfigError, reason_for
from partitioners.moves import changes, leases
from partitioners.moves.changes import CHANGES, LEASES, Abort, Changes, Propose
from partitioners.moves.forms import TooNew
from partitioners.moves.leases import Lease
from partitioners.producer.notices import Notices
from partitioners.producer.tail import Tail

# The latest entries nearly always include the cut in force.
_FIRST_READ = 64
_STOP_CHECK = 0.05


class Journal:
    """For one thread, which `on_record` wakes. Calls raise `KafkaException` for what may pass."""

    def __init__(
        self, topic: str, side: SideClient, tail: Tail, notices: Notices, on_record: Callable[[], None]
    ) -> None:
        self.name = changes.placement_topic(topic)
        self.state = Changes()
        self.is_stopped = False
        self._topic, self._side, self._tail, self._notices = topic, side, tail, notices
        self._on_record = on_record
        self._last_lease = -1
        self._inbox: queue.SimpleQueue[Record | None] | None = None

    def check(self) -> None:
        """Raise `ConfigError` unless the topic is there and may be used."""
        self._tail.wake()
        # On the writer, which would otherwise look for its first record's leader only once a second.
        reply = topics.partitions(self._side, self.name, lister=self._side.writer().list_topics)
        reason = None if reply.error is None else reason_for(reply.error)
        if reason == "forbidden":
            raise self._forbidden()
        if reason in ("missing", "invalid") or (reason is None and reply.count <= LEASES):
            self._inbox = None
            raise self._unmanaged()
        if reply.error is not None:
            raise topics.unavailable(
                f"the topic {self.name!r} is out of reach: {KafkaError(reply.error).str()}"
            )

    def write(self, lease: Lease, patience: float) -> Record:
        try:
            written = logs.append(self._side, self.name, LEASES, leases.KEY, lease.encode(), patience)
        except KafkaException as error:
            if reason_for(error.args[0].code()) == "forbidden":
                raise self._forbidden() from None
            raise
        if written.offset <= self._last_lease:  # the topic has been made again
            self._inbox = None
        self._last_lease = written.offset
        return written

    def abort(self, proposal: Propose, reason: str) -> None:
        entry = Abort(base=proposal.base, change=proposal.offset, reason=reason)
        logs.append(self._side, self.name, CHANGES, uuid.uuid4().bytes, entry.encode())

    def catch_up(self) -> None:
        """Read up to where the changes end now. Raises `ConfigError` if they hold no placement."""
        end = offsets.high_watermarks(self._side, self.name, [CHANGES])[CHANGES]
        self._tail.awaited.add(self.name)
        try:
            if self._inbox is None or end < self.state.position:  # it has been made again, or cut
                self._start(end)
            self._read(self._wait_for(self.state.position, end))
        finally:
            self._tail.awaited.discard(self.name)
        if self.state.cut is None:
            raise self._unmanaged()

    def read(self) -> None:
        """Bring `state` up to what has come."""
        if self._inbox is not None:
            self._read([self._next() for _ in range(self._inbox.qsize())])

    def _start(self, end: int) -> None:
        first = max(end - _FIRST_READ, 0)
        try:
            records = self._read_from(first, end)
            base = changes.last_base(records) if first else None
            if base is not None and base < first:
                first, records = base, self._read_from(base, end)
            if base is not None and not changes.has_cut_at(records, base):
                base = None
            if first and base is None:
                records = self._read_from(0, end)
            self.state = Changes(base)
            self._read(records)
        except BaseException as error:
            self._inbox = None
            if isinstance(error, TooNew):
                raise ConfigError(str(error)) from None
            raise

    def _read_from(self, start: int, end: int) -> list[Record]:
        self._follow(start)
        return self._wait_for(start, end)

    def _follow(self, start: int) -> None:
        inbox = self._inbox = queue.SimpleQueue()
        wake = self._on_record

        def on_record(record: Record | None) -> None:
            inbox.put(record)
            wake()

        self._tail.follow(self.name, start, on_record)

    def _wait_for(self, position: int, end: int) -> list[Record]:
        records: list[Record] = []
        heard_at = time.monotonic()
        self._tail.wake()
        while position < end:
            try:
                records.append(self._next())
                position, heard_at = records[-1].offset + 1, time.monotonic()
            except queue.Empty:
                if self.is_stopped or time.monotonic() > heard_at + TIMEOUT:
                    self._inbox = None  # so that the next try fetches afresh
                    problem = f"the topic {self.name!r} gives no records"
                    raise topics.unavailable(problem) from None
        return records

    def _next(self) -> Record:
        assert self._inbox is not None
        if (record := self._inbox.get(timeout=_STOP_CHECK)) is None:
            self._inbox = None
            raise self._forbidden()
        return record

    def _read(self, records: list[Record]) -> None:
        try:
            self.state.read(records)
        except TooNew as error:
            self._inbox = None
            raise ConfigError(str(error)) from None
        while self.state.malformed:
            offset, problem = self.state.malformed.popitem()
            text = "%s [%d] offset %d is no change of placement, and is passed over: %s"
            self._notices.say(logging.WARNING, text, self.name, CHANGES, offset, problem)

    def _unmanaged(self) -> ConfigError:
        return ConfigError(
            f"topic {self._topic!r} has no stored placement for partitioner=managed to follow. Store the "
            f"rule that it has now: partitioners apply {self._topic} -X partitioner=NAME. Or give it a "
            "strategy of its own in partitioner.topics"
        )

    def _forbidden(self) -> ConfigError:
        return ConfigError(
            f"partitioner=managed is not authorized for the topic {self.name!r}. Grant this client Read and "
            "Write on it"
        )
