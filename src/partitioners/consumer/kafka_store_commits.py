"""Commits under `KafkaStore`: every checkpoint goes in a transaction, with the output of what it passes."""

import math
import struct
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from partitioners._native.send.passage import now as clock
from partitioners.cluster import retry
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.commits import Commits
from partitioners.consumer.errors import Fenced, StoreUnavailable
from partitioners.consumer.kafka_store import KafkaStore
from partitioners.consumer.kafka_store_outbox import Backlog, Outbox
from partitioners.consumer.kafka_store_writer import Abandoned, Outcome, Transaction, Writer
from partitioners.consumer.options import log
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts
from partitioners.errors import ConfigError
from partitioners.settings.client import number_in

_INTERVAL = 0.1
_LOOK_EVERY = 0.02
#: How long `now` waits beyond a transaction's timeout.
_GRACE = 5.0
_NOT_A_MEMBER = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.ILLEGAL_GENERATION, KafkaError.STALE_MEMBER_EPOCH)
_LARGER = "Raise the topic's max.message.bytes, or lower KafkaStore's message.max.bytes to it"
# No retry mends these.
_CURES = {
    KafkaError.MSG_SIZE_TOO_LARGE: _LARGER,
    KafkaError.RECORD_LIST_TOO_LARGE: "Raise the topic's segment.bytes, or lower KafkaStore's batch.size",
    KafkaError.INVALID_RECORD: "A compacted topic needs a key in every record",
    KafkaError.INVALID_TIMESTAMP: "Give a timestamp that the topic's message.timestamp settings allow",
    KafkaError.TOPIC_EXCEPTION: "Write to a topic that is not Kafka's own",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Grant Write on each output topic, and Read on each input topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Grant KafkaStore's principal Read on the group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Grant Write on the transactional id {id!r}",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower transaction.timeout.ms to the brokers' maximum",
    KafkaError.OFFSET_METADATA_TOO_LARGE: "Raise the brokers' offset.metadata.max.bytes to 4096",
    KafkaError.FENCED_INSTANCE_ID: "Give each process its own group.instance.id",
    KafkaError._UNSUPPORTED_FEATURE: "KafkaStore needs the transactions of Kafka 2.5 or later",
}
_SHARED_ID = "Another producer has taken the transactional.id {id!r}. Give each process its own, or set none"
# How librdkafka's form of a group's metadata starts: a mark, and the generation.
_MEMBERSHIP = struct.Struct("=7si")


class _Sent(NamedTuple):
    transaction: Transaction
    at: float
    #: Each partition's checkpoint, its outbox, and how many outputs of that went.
    parts: list[tuple[Partition, Checkpoint, Outbox, int]]


class KafkaCommits(Commits):
    """Makes no plain commit. A transaction covers all partitions, since fences tie their order together.

    Output that is aborted goes again with the next checkpoints. Where that could repeat or reorder it, all
    partitions count as fenced: the consumer joins again, and starts from what the group has.
    """

    def __init__(self, parts: Parts, store: KafkaStore) -> None:
        super().__init__(parts)
        options = parts.options
        if options.park is not None:
            raise ConfigError(
                "KafkaStore cannot replay parked records exactly once: use dead_letter, not park"
            )
        parts.side.skips_open_commits = True
        settings = store.producer_settings(options.config)
        self._store, self._stopping, self._id = store, parts.stopping, settings["transactional.id"]
        self._writer = Writer(settings, options.report)
        # A longer wait in a rebalance would get us thrown out of the group.
        max_poll = number_in(options.config, "max.poll.interval.ms", 300_000) / 1000
        self._patience = min(self._writer.timeout + _GRACE, max_poll / 3)
        self._backlog = Backlog(parts.scheduler, options.max_records, options.max_bytes)
        self._outboxes: dict[int, Outbox] = {}
        self._sent: _Sent | None = None
        #: The id under which we were given the partitions that we hold.
        self._member: str | None = None
        #: The membership that the group last refused.
        self._refused: Any = None
        self._failures, self._retry_at = 0, -math.inf
        self._is_hopeless = False

    @property
    def interval(self) -> float:
        return min(super().interval, _INTERVAL)

    @property
    def is_backed_up(self) -> bool:
        return self._backlog.is_full

    def soon(self) -> None:
        self._follow_assignment()
        if self._sent is not None and self._sent.transaction.ended.is_set():
            self._settle(self._sent)
        if self._sent is None and clock() >= self._retry_at:
            self._begin()

    def now(self, partitions: Collection[Partition]) -> KafkaError | None:
        self._follow_assignment()
        error = self._commit_all() if partitions else None
        if error is not None and not all(partition.is_open for partition in partitions):
            self._give_up(f"the last transaction of a partition that it gives up failed: {error.str()}")
        elif self._stopping.is_asked and any(partition.is_fenced for partition in self._assigned()):
            return KafkaError(KafkaError._FENCED, "the latest output may not be committed: run again")
        return error

    def close(self, *, wait: bool) -> None:
        self._writer.close(wait=wait)
        for epoch in list(self._outboxes):
            self._discard(epoch)
        super().close(wait=wait)

    def _follow_assignment(self) -> None:
        held = {partition.epoch: partition for partition in self._assigned()}
        for epoch in self._outboxes.keys() - held.keys():
            self._discard(epoch)
        if not self._outboxes:
            self._member, self.failing_since = None, None
        for epoch, partition in held.items():
            if epoch not in self._outboxes:
                outbox = Outbox(self._backlog, self._writer.routes)
                self._outboxes[epoch] = self._store.outboxes[epoch] = outbox
            self._outboxes[epoch].owner = partition
        if any(partition.is_fenced for partition in held.values()):  # a newer one may wait for its progress
            self._fence_all()

    def _discard(self, epoch: int) -> None:
        del self._store.outboxes[epoch]
        self._outboxes.pop(epoch).discard()

    def _commit_all(self) -> KafkaError | None:
        deadline = clock() + self._patience
        if self._sent is not None and self._wait(self._sent, deadline):
            self._settle(self._sent)
        error = None
        while self._sent is None and clock() < deadline and not (error and self._stopping.is_hurried):
            if not isinstance(sent := self._begin(), _Sent):
                return sent
            if not self._wait(sent, deadline):
                break
            error = self._settle(sent)
            if error is None or self._is_hopeless:
                return error
            time.sleep(max(min(self._retry_at, deadline) - clock(), 0))
            # A cooperative member enters a new generation with no poll. In the same one it is refused again.
            is_unchanged = self._client.consumer_group_metadata() == sent.transaction.membership
            if error.code() in _NOT_A_MEMBER and is_unchanged:
                return error
        return error or KafkaError(KafkaError._TIMED_OUT, "KafkaStore's transaction did not end in time")

    def _wait(self, sent: _Sent, deadline: float) -> bool:
        while not sent.transaction.ended.wait(_LOOK_EVERY):
            if clock() > deadline or self._stopping.is_hurried:
                return False
        return True

    def _begin(self) -> _Sent | KafkaError | None:
        """Start a transaction. Return None if there is nothing to commit, or why there can be none."""
        held = list(self._assigned())
        if self._is_hopeless or any(partition.is_fenced for partition in held):
            return KafkaError(KafkaError._FENCED, "an earlier transaction failed")
        if not (parts := self._snapshot(held)):
            return None
        # Kafka would take a deleted topic's offsets for the new one's.
        stood = [partition.is_superseded for partition in held]
        self._identities.check_if_doubtful({partition.topic for partition, *_ in parts})
        if stood != [partition.is_superseded for partition in held]:
            parts = self._snapshot(held)
        if not (parts := [part for part in parts if self._identities.exists(part[0])]):
            return None
        began_at, membership = clock(), self._client.consumer_group_metadata()
        self.failing_since = self.failing_since or began_at
        if not self._is_member(membership):
            return KafkaError(KafkaError.UNKNOWN_MEMBER_ID, "the consumer has lost its place in the group")
        partitions = [partition for partition, *_ in parts]
        transaction = Transaction(
            sorted((output for _, _, outbox, _ in parts for output in outbox.due), key=lambda o: o.serial),
            self._offsets([(partition, checkpoint) for partition, checkpoint, *_ in parts]),
            membership,
            lambda: not any(partition.is_dropped or partition.is_fenced for partition in partitions),
        )
        self._sent = _Sent(transaction, began_at, parts)
        self._writer.start(transaction)
        return self._sent

    def _snapshot(self, held: list[Partition]) -> list[tuple[Partition, Checkpoint, Outbox, int]]:
        """Only this thread lets a record past a fence, so none is passed without those that it waited for."""
        parts = []
        for partition in held:
            outbox = self._outboxes[partition.epoch]
            checkpoint = outbox.snapshot(partition)
            if outbox.due or checkpoint != partition.committed:
                parts.append((partition, checkpoint, outbox, len(outbox.due)))
        return parts

    def _is_member(self, membership: Any) -> bool:
        """A broker checks nothing of a transaction that names no member or generation, as a zombie may."""
        if not (member := self._client.memberid()) or (generation_in(membership) or 0) < 0:
            return False
        if member != (self._member or member):
            self._give_up("the group knows it as another member than the one that got these partitions")
            return False
        self._member = member
        return True

    def _settle(self, sent: _Sent) -> KafkaError | None:
        transaction, self._sent = sent.transaction, None
        if transaction.outcome is Outcome.COMMITTED:
            for partition, checkpoint, outbox, count in sent.parts:
                partition.committed = checkpoint
                outbox.on_committed(count)
            self._on_accepted(sent.at)
            self._failures, self._retry_at, error = 0, -math.inf, None
        else:
            self._failures += 1
            self._retry_at = clock() + retry.pause(self._failures)
            error = self._on_failure(transaction)
            is_held = any(self._outboxes.get(p.epoch) is outbox for p, _, outbox, _ in sent.parts)
            if transaction.outcome is Outcome.UNKNOWN and is_held:
                self._give_up(f"it cannot tell whether a transaction was committed: {error.str()}")
        if callback := self._options.config.get("on_commit"):
            callback(error, transaction.offsets)
        return error

    def _on_failure(self, transaction: Transaction) -> KafkaError:
        cause = transaction.error
        if isinstance(cause, Abandoned):
            return KafkaError(KafkaError._ASSIGNMENT_LOST, "the transaction's partitions were given up")
        if isinstance(cause, KafkaException):
            error: KafkaError = cause.args[0]
        else:
            error = KafkaError(KafkaError._FAIL, repr(cause))
        cure = _CURES.get(error.code())
        if error.code() == KafkaError._FENCED and self._store.has_own_id and not transaction.is_overdue:
            cure = _SHARED_ID
        if cure is not None or not isinstance(cause, KafkaException | StoreUnavailable):
            self._stop(transaction, cause or KafkaException(error), cure)
        elif error.code() in _NOT_A_MEMBER and transaction.membership != self._refused:
            self._refused = transaction.membership
            log.debug("a rebalance overtook a transaction, whose output goes with the next: %s", error.str())
        elif not self._is_passing(KafkaException(error)) or error.code() in _NOT_A_MEMBER:
            problem = f"a transaction failed, and none of it is lost or repeated: {error.str()}"
            if transaction.is_overdue:
                problem += ". It outlasted transaction.timeout.ms"
            self._options.report(KafkaException(KafkaError(error.code(), problem)))
        return error

    def _stop(self, transaction: Transaction, error: Exception, cure: str | None) -> None:
        if (culprit := transaction.culprit) is not None:
            error.add_note(f"It is about the output of offset {culprit.offsets[0]} of {culprit.source}.")
        if cure is not None:
            error.add_note(f"{cure.format(id=self._id)}.")
        self._is_hopeless = True
        self._stopping.fail(error)

    def _give_up(self, why: str) -> None:
        if not (self._stopping.is_asked or all(partition.is_fenced for partition in self._assigned())):
            self._options.report(Fenced(f"KafkaStore starts again from the group's offsets, because {why}"))
        self._fence_all()

    def _fence_all(self) -> None:
        for partition in self._assigned():
            partition.is_open, partition.is_fenced = False, True


def generation_in(membership: Any) -> int | None:
    """Return None for a form that we do not know."""
    mark, generation = _MEMBERSHIP.unpack_from(membership)
    return generation if mark == b"CGMDv2:" else None
