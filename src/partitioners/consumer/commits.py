"""Commits each partition's checkpoint, to Kafka and to the store."""

import math
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from partitioners._native.send.passage import now as clock
from partitioners.cluster import retry
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts

_PASSING = (
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,  # it was queued behind our own rejoin
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)
# Kafka stores any leader epoch, but the embedded cluster takes only its latest.
_EPOCH_REFUSED = (KafkaError.FENCED_LEADER_EPOCH, KafkaError.UNKNOWN_LEADER_EPOCH)
_PATIENCE = 5.0
_LONGEST_UNANSWERED = 60


class Commits:
    def __init__(self, parts: Parts) -> None:
        #: When the latest commit that the group accepted was sent, and when the first one since was.
        self.confirmed_at = -math.inf
        self.failing_since: float | None = None
        self._client, self._options, self._assigned = parts.client, parts.options, parts.partitions.values
        self._identities = parts.identities
        self._unanswered_since: float | None = None
        self._sends_epochs = True
        self._saver = ThreadPoolExecutor(1, "partitioners-store")
        self._saving: Future[None] | None = None

    @property
    def interval(self) -> float:
        """How many seconds may pass between calls of `soon`."""
        return self._options.commit_interval

    @property
    def is_backed_up(self) -> bool:
        """Whether so much waits for a commit that no further job should start."""
        return False

    def soon(self) -> None:
        """Commit what has changed, without waiting. Only one is under way, so none can overtake another."""
        if self._unanswered_since and clock() - self._unanswered_since < _LONGEST_UNANSWERED:
            return
        changed = [(p, now) for p in self._assigned() if p.is_open and (now := p.checkpoint()) != p.committed]
        # Kafka would take a deleted topic's offsets for the new one's.
        self._identities.check_if_doubtful({partition.topic for partition, _ in changed})
        changed = [(p, now) for p, now in changed if not p.is_superseded and self._identities.exists(p)]
        if not changed:
            return
        if self._options.store and (self._saving is None or self._saving.done()):
            self._saving = self._saver.submit(self._save, changed)
        self._unanswered_since = clock()
        self.failing_since = self.failing_since or self._unanswered_since
        self._client.commit(offsets=self._offsets(changed), asynchronous=True)
        for partition, checkpoint in changed:
            partition.committed = checkpoint

    def confirm(self) -> None:
        """Commit even if nothing has changed, so that `confirmed_at` shows whether we are still a member."""
        for partition in self._assigned():
            if partition.is_open and self._identities.exists(partition):
                partition.committed = None
                break
        self.soon()

    def on_reply(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        sent_at, self._unanswered_since = self._unanswered_since, None
        if error := error or next((each.error for each in partitions if each.error), None):
            for partition in self._assigned():
                partition.committed = None
            if not self._is_passing(failure := KafkaException(error)):
                self._options.report(failure)
        elif sent_at is not None:
            self._on_accepted(sent_at)
        if callback := self._options.config.get("on_commit"):
            callback(error, partitions)

    def now(self, partitions: Collection[Partition]) -> KafkaError | None:
        """Commit and wait. Return the error, if it failed."""
        self._identities.check_if_doubtful({partition.topic for partition in partitions})
        checkpoints = [(p, p.checkpoint()) for p in partitions if self._identities.exists(p)]
        if self._options.store and checkpoints:
            self._saver.submit(self._save, checkpoints)
        if self._unanswered_since is None:
            checkpoints = [(p, checkpoint) for p, checkpoint in checkpoints if checkpoint != p.committed]
        if not checkpoints:
            return None
        error: KafkaError | None = None
        try:
            retry.retrying(lambda: self._commit(checkpoints), _PATIENCE, self._is_passing)
        except KafkaException as failure:
            error = failure.args[0]
        for partition, checkpoint in checkpoints:
            partition.committed = None if error else checkpoint
        if error:
            self._options.report(KafkaException(error))
        return error

    def close(self, *, wait: bool) -> None:
        self._saver.shutdown(wait=wait)

    def _commit(self, checkpoints: list[tuple[Partition, Checkpoint]]) -> None:
        sent_at = clock()
        for reply in self._client.commit(offsets=self._offsets(checkpoints), asynchronous=False):
            if reply.error:
                raise KafkaException(reply.error)
        self._on_accepted(sent_at)

    def _on_accepted(self, sent_at: float) -> None:
        self.confirmed_at, self.failing_since = max(self.confirmed_at, sent_at), None

    def _offsets(self, checkpoints: list[tuple[Partition, Checkpoint]]) -> list[TopicPartition]:
        return [partition.at_commit(now, with_epoch=self._sends_epochs) for partition, now in checkpoints]

    def _is_passing(self, error: Exception) -> bool:
        code = error.args[0].code() if isinstance(error, KafkaException) else None
        if code in _EPOCH_REFUSED and self._sends_epochs:
            self._sends_epochs = False
            return True
        return code in _PASSING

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
