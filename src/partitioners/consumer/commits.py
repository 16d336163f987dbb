"""Commits each partition's checkpoint, to Kafka and to the store."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced
from partitioners.consumer.options import Options
from partitioners.consumer.partition import Partition

_PASSING = (
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,  # it was queued behind our own rejoin
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)
_TRIES, _PAUSE = 50, 0.1
_LONGEST_UNANSWERED = 60


class Commits:
    def __init__(
        self, client: Consumer, options: Options, assigned: Callable[[], Iterable[Partition]]
    ) -> None:
        self._client, self._options, self._assigned = client, options, assigned
        self._unanswered_since: float | None = None
        self._saver = ThreadPoolExecutor(1, "partitioners-store")
        self._saving: Future[None] | None = None

    def soon(self) -> None:
        """Commit what has changed, without waiting. Only one is under way, so none can overtake another."""
        if self._unanswered_since and time.monotonic() - self._unanswered_since < _LONGEST_UNANSWERED:
            return
        changed = [(p, now) for p in self._assigned() if p.is_open and (now := p.checkpoint()) != p.committed]
        if not changed:
            return
        if self._options.store and (self._saving is None or self._saving.done()):
            self._saving = self._saver.submit(self._save, changed)
        self._unanswered_since = time.monotonic()
        self._client.commit(offsets=_offsets(changed), asynchronous=True)
        for partition, checkpoint in changed:
            partition.committed = checkpoint

    def on_reply(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        self._unanswered_since = None
        if error := error or next((each.error for each in partitions if each.error), None):
            for partition in self._assigned():
                partition.committed = None
            if error.code() not in _PASSING:
                self._options.report(KafkaException(error))
        if callback := self._options.config.get("on_commit"):
            callback(error, partitions)

    def now(self, partitions: Iterable[Partition]) -> KafkaError | None:
        """Commit and wait. Return the error, if it failed."""
        checkpoints = [(partition, partition.checkpoint()) for partition in partitions]
        if self._options.store and checkpoints:
            self._saver.submit(self._save, checkpoints)
        if self._unanswered_since is None:
            checkpoints = [(p, checkpoint) for p, checkpoint in checkpoints if checkpoint != p.committed]
        if not checkpoints:
            return None
        error: Any = None
        for _ in range(_TRIES):
            try:
                replies = self._client.commit(offsets=_offsets(checkpoints), asynchronous=False)
                error = next((reply.error for reply in replies if reply.error), None)
            except KafkaException as failure:
                error = failure.args[0]
            if error is None or error.code() not in _PASSING:
                break
            time.sleep(_PAUSE)
        for partition, checkpoint in checkpoints:
            partition.committed = None if error else checkpoint
        if error:
            self._options.report(KafkaException(error))
        return error or None

    def close(self, *, wait: bool) -> None:
        self._saver.shutdown(wait=wait)

    def _save(self, checkpoints: list[tuple[Partition, Checkpoint]]) -> None:
        """A store's checkpoint only lets it forget marks, so one that is late or fails loses nothing."""
        assert self._options.store is not None
        for partition, checkpoint in checkpoints:
            try:
                self._options.store.save(self._options.group, partition, checkpoint)
            except Fenced:
                pass
            except Exception as error:
                self._options.report(error)
                return


def _offsets(checkpoints: list[tuple[Partition, Checkpoint]]) -> list[TopicPartition]:
    return [TopicPartition(p.topic, p.number, now.offset, metadata=now.encode()) for p, now in checkpoints]
