"""Keeps the output of attempts that succeeded, until the transaction that passes their input is committed."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable

from confluent_kafka import Message

from partitioners._native.schedule.scheduler import Scheduler
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Revoked
from partitioners.consumer.kafka_store_output import Output
from partitioners.consumer.kafka_store_routes import Routes
from partitioners.consumer.partition import Partition


class Backlog:
    """Counts the output in all of a connection's outboxes, which share its lock."""

    def __init__(self, scheduler: Scheduler, most_records: int, most_bytes: int) -> None:
        self.lock = threading.Lock()
        self._scheduler, self._most_records, self._most_bytes = scheduler, most_records, most_bytes
        self._records = self._bytes = 0
        self._serials = itertools.count()

    @property
    def is_full(self) -> bool:
        return self._records >= self._most_records or self._bytes >= self._most_bytes

    def add(self, output: Output) -> None:
        output.serial = next(self._serials)
        self._records += len(output.records)
        self._bytes += output.size
        if self.is_full:  # the polling thread would see it only on its next turn
            self._scheduler.is_held = True

    def remove(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._records -= len(output.records)
            self._bytes -= output.size


class Outbox:
    """One partition's. Workers call `attempt` and `keep`, and the polling thread does the rest.

    An output is kept before its input counts as finished, so no checkpoint is ahead of its outbox.
    """

    def __init__(self, backlog: Backlog, routes: Routes) -> None:
        #: None once it is given up, and between a restart and the partition that follows it.
        self.owner: Partition | None = None
        self.routes = routes
        #: Those whose input a checkpoint has passed, in the order that they were found.
        self.due: list[Output] = []
        self._backlog = backlog
        #: The others, under each of their input's offsets.
        self._kept: dict[int, Output] = {}

    def attempt(self, partition: Partition, messages: list[Message]) -> Output:
        offsets = [message.offset() or 0 for message in messages]
        with self._backlog.lock:
            self._refuse_unless_owner(partition)
            for offset in offsets:  # a task can be cancelled after its handler has returned
                if earlier := self._kept.get(offset):
                    self._backlog.remove([self._take(earlier)])
        return Output(partition, offsets, self.routes.largest)

    def keep(self, partition: Partition, output: Output) -> None:
        if not output.records:
            return
        output.records = output.records.copy()  # a thread that the handler left behind may still add to it
        self.routes.check(output)
        with self._backlog.lock:
            self._refuse_unless_owner(partition)
            self._kept.update(dict.fromkeys(output.offsets, output))
            self._backlog.add(output)

    def snapshot(self, partition: Partition) -> Checkpoint:
        """Return its checkpoint, and make `due` the output of exactly the records that it passes."""
        with self._backlog.lock:
            while True:
                checkpoint = partition.checkpoint()
                # A deleted topic's checkpoint starts again at 0, but its records were handled all the same.
                reached = Checkpoint(*partition.tracker.progress()) if partition.is_superseded else checkpoint
                is_finished = _finished_by(reached)
                passed = {output for offset, output in self._kept.items() if is_finished(offset)}
                if all(is_finished(offset) for output in passed for offset in output.offsets):
                    self.due += map(self._take, passed)
                    return checkpoint
                time.sleep(0)  # without a GIL, a batch can be caught half way through finishing

    def on_committed(self, count: int) -> None:
        """The first `count` of `due` are in Kafka."""
        with self._backlog.lock:
            self._backlog.remove(self.due[:count])
            del self.due[:count]

    def restart(self, start: Checkpoint) -> None:
        """The partition's successor will commit `start`, so what that passes is still owed."""
        is_finished = _finished_by(start)
        with self._backlog.lock:
            outputs, self._kept, self.owner = set(self._kept.values()), {}, None
            owed = {output for output in outputs if any(map(is_finished, output.offsets))}
            self.due += owed
            self._backlog.remove(outputs - owed)

    def discard(self) -> None:
        with self._backlog.lock:
            self._backlog.remove({*self._kept.values(), *self.due})
            self._kept, self.due, self.owner = {}, [], None

    def _take(self, output: Output) -> Output:
        for offset in output.offsets:
            del self._kept[offset]
        return output

    def _refuse_unless_owner(self, partition: Partition) -> None:
        if partition is not self.owner:
            raise Revoked


def _finished_by(checkpoint: Checkpoint) -> Callable[[int], bool]:
    end, unfinished = checkpoint.end, frozenset(checkpoint.unfinished)
    return lambda offset: offset < end and offset not in unfinished
