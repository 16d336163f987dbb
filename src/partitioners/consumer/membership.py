"""A consumer's place in its group: the subscription, and what each rebalance does."""

import functools
from collections.abc import Callable

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from partitioners.cluster import retry
from partitioners.cluster.offsets import Place
from partitioners.consumer.assignment import Assignment
from partitioners.consumer.ends import Ends
from partitioners.consumer.errors import Rebalanced, StoreUnavailable
from partitioners.consumer.identities import Identities
from partitioners.consumer.options import OWN_DEAD_LETTERS, Options, log
from partitioners.consumer.starts import Starts
from partitioners.consumer.stopping import Stopping
from partitioners.errors import ConfigError, reason_for

_ASSIGN_PATIENCE = 60.0
_REJOIN_AFTER_FENCE = 3.0
_Step = Callable[[list[TopicPartition]], None]


class Membership:
    def __init__(
        self,
        client: Consumer,
        options: Options,
        assignment: Assignment,
        starts: Starts,
        identities: Identities,
        ends: Ends | None,
        stopping: Stopping,
    ) -> None:
        #: Whether a callback would run inside a poll.
        self.is_polling = False
        self.is_leaving = False
        self._client, self._options, self._assignment = client, options, assignment
        self._starts, self._identities, self._ends, self._stopping = starts, identities, ends, stopping
        self._rejoin_at: float | None = None
        #: An outage kept the latest assignment from being opened.
        self._is_unopened = False
        #: The running rebalance callback has told librdkafka what to read.
        self._has_answered = False

    def join(self) -> None:
        self._client.subscribe(
            self._options.topics,
            on_assign=self._guarded(self._on_assign, self._accept),
            on_revoke=self._guarded(functools.partial(self._on_revoke, commit=True), self._give_up),
            on_lost=self._guarded(functools.partial(self._on_revoke, commit=False), self._give_up),
        )

    def rejoin_if_needed(self, now: float) -> None:
        """Usually a revocation is on its way. If not, a late claim fenced us, and a rejoin mends that."""
        if self._starts.placements.has_erred(now) or self._is_unopened:
            self._rejoin()
        elif not any(partition.is_fenced for partition in self._assignment.partitions.values()):
            self._rejoin_at = None
        elif self._rejoin_at is None:
            self._rejoin_at = now + _REJOIN_AFTER_FENCE
        elif now > self._rejoin_at:
            self._rejoin()

    def _rejoin(self) -> None:
        self._rejoin_at, self._is_unopened = None, False
        self._client.unsubscribe()
        self.join()

    def _on_assign(self, assigned: list[TopicPartition]) -> None:
        if (
            self._stopping.is_asked or self.is_leaving
        ):  # as inside `close`, where no `Rebalanced` could follow a look-up
            return
        places = [(each.topic, each.partition) for each in assigned]
        if self._ends is None and any(topic == self._options.dead_letter for topic, _ in places):
            raise ConfigError(OWN_DEAD_LETTERS)
        if not self._options.is_incremental:
            # If a topic grows during an assignment, librdkafka joins again and sends no revocation.
            self._assignment.release(list(self._assignment.partitions.values()), commit=True)
        # Any longer, and the group may have given them to another, whom our claim would fence.
        patience = min(_ASSIGN_PATIENCE, self._options.max_poll / 2)
        try:
            opened, outlooks = retry.retrying(
                lambda: self._starts.open(places), patience, self._is_passing, self._options.report
            )
        except Exception as error:
            if self._stopping.is_asked:
                return
            if self._ends is not None or not _is_outage(error):
                raise
            self._options.report(error)
            log.warning("no assigned partition could be opened, so the consumer joins its group again")
            self._has_answered = True
            self._assignment.take([], {})
            self._set_aside(set(places))
            self._is_unopened = True
            return
        if self._stopping.is_asked:
            return
        if self._ends is not None:
            self._ends.on_assign(opened)
        self._has_answered = True
        self._assignment.take(opened, outlooks)
        self._set_aside(set(places) - {partition.place for partition in opened})
        if not opened:  # a topic of ours may have grown, with the new partitions going to others
            self._identities.check_all_soon()
        if self._options.on_assign:
            self._options.on_assign([partition.at(partition.position) for partition in opened])

    def _set_aside(self, places: set[Place]) -> None:
        """An incremental revocation fails on a partition that was never assigned."""
        if places and self._options.is_incremental:
            unread = [TopicPartition(*place, OFFSET_END) for place in places]
            self._client.incremental_assign(unread)
            self._client.pause(unread)

    def _on_revoke(self, revoked: list[TopicPartition], *, commit: bool) -> None:
        found = (self._assignment.partitions.get((each.topic, each.partition)) for each in revoked)
        self._assignment.release([partition for partition in found if partition is not None], commit=commit)

    def _is_passing(self, error: Exception) -> bool:
        is_fatal = isinstance(error, KafkaException) and error.args[0].fatal()
        return not (self._stopping.is_asked or is_fatal or isinstance(error, ConfigError))

    def _accept(self, assigned: list[TopicPartition]) -> None:
        (self._client.incremental_assign if self._options.is_incremental else self._client.assign)(assigned)

    def _give_up(self, revoked: list[TopicPartition]) -> None:
        if self._options.is_incremental:
            self._client.incremental_unassign(revoked)
        else:
            self._client.unassign()

    def _guarded(self, callback: _Step, answer: _Step) -> Callable[..., None]:
        def guarded(client: Consumer, partitions: list[TopicPartition]) -> None:
            self._has_answered = False
            try:
                # librdkafka has paused those that we keep, which can swallow its word that one has failed.
                for partition in self._assignment.partitions.values():
                    partition.must_seek = True
                callback(partitions)
            except BaseException as error:
                self._stopping.fail(error)
            if self.is_polling:
                # confluent-kafka would answer for us, and in 2.12 the poll would then go on all the same.
                if not self._has_answered:
                    answer(partitions)
                raise Rebalanced

        return guarded


def _is_outage(error: Exception) -> bool:
    if not isinstance(error, KafkaException):
        return isinstance(error, StoreUnavailable)
    cause = error.args[0]
    is_refused = cause.fatal() or cause.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    return not is_refused and reason_for(cause.code()) == "unreachable"
