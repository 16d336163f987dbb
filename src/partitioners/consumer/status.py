"""What a run tells of itself: the figures of `stats()`, and the log of partitions that wait."""

from collections.abc import Collection, Iterable
from typing import Any

from confluent_kafka import Consumer

from partitioners.consumer.options import Options, log
from partitioners.consumer.partition import Partition
from partitioners.consumer.scheduler import Scheduler

_LOG_EVERY = 30.0


class Status:
    def __init__(self, options: Options, scheduler: Scheduler) -> None:
        self.expired = 0
        self._is_batched, self._scheduler = options.batch_size is not None, scheduler
        self._snapshot: dict[str, Any] = {"lag": 0, "waiting": {}}
        #: The partitions that are held back, with when their wait was last logged.
        self._held: dict[Partition, float] = {}

    def stats(self, partitions: Iterable[Partition]) -> dict[str, Any]:
        """Safe in any thread."""
        jobs, scheduler = (
            [job for partition in partitions for job in partition.running.copy()],
            self._scheduler,
        )
        return {
            "handled": scheduler.handled,
            "retried": scheduler.retried,
            "dead": scheduler.dead,
            "in_flight": sum(len(job.entries) if self._is_batched else 1 for job in jobs),
            "buffered": scheduler.records,
            "expired": self.expired,
            **self._snapshot,
        }

    def update(self, client: Consumer, partitions: Collection[Partition], now: float) -> None:
        lag = 0
        for partition in partitions:
            high = max(partition.high_watermark, client.get_watermark_offsets(partition.at(), cached=True)[1])
            lag += max(high - partition.tracker.end, 0) + len(partition.tracker)
        waiting = {str(p): dict(p.gate.waiting_for) for p in partitions if p.gate.waiting_for}
        self._snapshot = {"lag": lag, "waiting": waiting}
        self._log_waits(partitions, now)

    def on_end(self) -> None:
        self._snapshot = self._snapshot | {"waiting": {}}

    def _log_waits(self, partitions: Collection[Partition], now: float) -> None:
        for partition in self._held:
            if not partition.gate.settles_at:
                log.info("%s has settled, and no longer waits for other partitions", partition)
        self._held = {p: self._held.get(p, now - _LOG_EVERY) for p in partitions if p.gate.settles_at}
        for partition, logged_at in self._held.items():
            if partition.gate.waiting_for and now - logged_at >= _LOG_EVERY:
                self._held[partition] = now
                text = "%s is new, and waits for the group to reach these offsets: %s"
                log.info(text, partition, partition.gate.waiting_for)
