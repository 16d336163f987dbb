"""The partitions that a consumer holds, as they are adopted, replaced and given up."""

from collections.abc import Collection, Mapping
from typing import cast

from confluent_kafka import KafkaException

from partitioners.consumer.commits import Commits
from partitioners.consumer.dispatch import Dispatcher
from partitioners.consumer.errors import Fenced
from partitioners.consumer.fates import Fate
from partitioners.consumer.gatekeeper import Gatekeeper, Outlook
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts


class Assignment:
    def __init__(
        self, parts: Parts, dispatcher: Dispatcher, commits: Commits, gatekeeper: Gatekeeper, fate: Fate
    ) -> None:
        self.partitions = parts.partitions
        self._client, self._options, self._scheduler = parts.client, parts.options, parts.scheduler
        self._dispatcher, self._commits, self._identities = dispatcher, commits, parts.identities
        self._stopping, self._gatekeeper, self._fate = parts.stopping, gatekeeper, fate

    def take(self, partitions: Collection[Partition], outlooks: Mapping[str, Outlook]) -> None:
        """Answer a rebalance with these, and start on them."""
        self._assign(partitions)
        self._adopt(partitions)
        self._gatekeeper.on_assign(partitions, outlooks)
        # Without this, a crash under `latest` would skip whatever arrives before the next start.
        self._commits.now([partition for partition in partitions if partition.committed is None])

    def release(self, partitions: Collection[Partition], *, commit: bool) -> None:
        if not partitions:
            return
        self._dispatcher.drain(partitions, self._options.drain_timeout if commit else 0)
        try:
            if self._options.on_revoke:
                self._options.on_revoke([partition.at() for partition in partitions])
        except Exception as error:
            self._stopping.fail(error)
        if commit:
            self._commit_last(partitions)
        for partition in partitions:
            self._gatekeeper.on_release(partition)
            self._forget(partition)

    def restart(self, old: Partition, offset: int) -> None:
        """Replace a partition by one that knows nothing of the offsets from `offset` on."""
        self._dispatcher.drain([old], self._options.drain_timeout)
        start = old.checkpoint().before(offset)
        partition = Partition(old.topic, old.number, start)
        partition.must_seek, partition.is_paused, partition.end = True, old.is_paused, old.end
        partition.is_open = not self._stopping.is_asked
        partition.leader_epoch, partition.read_to = old.leader_epoch, min(old.read_to, offset)
        if store := self._options.store:
            try:
                partition.epoch = store.restart(
                    self._options.group, old, start, offset, self._identities.of(old.topic)
                )
            except Fenced:
                partition.is_open, partition.is_fenced = False, True
        self._forget(old)
        self._adopt([partition])
        self._gatekeeper.on_restart(partition)
        self._commits.now([] if partition.is_fenced else [partition])

    def skip_to(self, partition: Partition, offset: int) -> None:
        """Pass over offsets that have expired."""
        partition.position, partition.leader_epoch = offset, None
        self._scheduler.skip_to(partition, partition.admitted_to)

    def refetch(self, partitions: Collection[Partition]) -> None:
        """Start again the fetching that librdkafka has given up, which takes a new assignment.

        librdkafka would take that as our answer to a revocation that we have yet to poll. So no handler may
        be running, and none may start before the next poll.
        """
        self._commits.now(
            [partition for partition in self.partitions.values() if self._may_commit(partition)]
        )
        if self._options.is_incremental:
            self._client.incremental_unassign([partition.at() for partition in partitions])
        else:
            partitions = self.partitions.values()
        for partition in partitions:
            partition.must_seek = True
        self._assign(partitions)

    def _assign(self, partitions: Collection[Partition]) -> None:
        assign = self._client.incremental_assign if self._options.is_incremental else self._client.assign
        assign([partition.at_assignment() for partition in partitions])
        for partition in partitions:
            partition.is_paused = partition.must_seek
        self._client.pause([partition.at() for partition in partitions if partition.is_paused])
        # A pause outlives an assignment.
        self._client.resume([partition.at() for partition in partitions if not partition.is_paused])

    def _commit_last(self, partitions: Collection[Partition]) -> None:
        # Whatever the time since the last check, because no later commit of ours can put this one right.
        names = {partition.topic for partition in partitions}
        self._identities.check(names)
        # One may have passed a fence on the progress of another that we keep, so commit that too.
        topics = [self._gatekeeper.topics[name] for name in names]
        related = [p for topic in topics if topic.gates.has_waited for p in topic.partitions.values()]
        failed = self._commits.now([p for p in dict.fromkeys([*partitions, *related]) if self._may_commit(p)])
        if failed is not None and self._stopping.is_asked and not self._options.commits_first:
            self._stopping.fail(KafkaException(failed))

    def _may_commit(self, partition: Partition) -> bool:
        """Where records were taken for a commit that failed, committing now would only lose them."""
        return not partition.is_fenced and not self._dispatcher.has_uncommitted(partition)

    def _adopt(self, partitions: Collection[Partition]) -> None:
        self.partitions.update({partition.place: partition for partition in partitions})
        for job in self._scheduler.jobs():  # one that outlasted an earlier assignment still holds its key
            heir = self.partitions.get(cast(Partition, job.queue).place)
            if heir is not None and heir in partitions and job.queue.is_dropped:
                self._scheduler.succeed(heir, job)
        self._fate.on_assign(partitions)

    def _forget(self, partition: Partition) -> None:
        self._dispatcher.drop(partition)
        partition.room.clear()
        del self.partitions[partition.place]
