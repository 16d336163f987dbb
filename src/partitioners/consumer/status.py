"""What a run tells of itself: the figures of `stats()`, and the log of partitions that wait."""

from collections.abc import Collection
from typing import Any

from confluent_kafka import Consumer

from partitioners._native.schedule.scheduler import Scheduler
from partitioners.consumer.failures import Failures
from partitioners.consumer.gatekeeper import Gatekeeper, some_of
from partitioners.consumer.options import Options, log
from partitioners.consumer.partition import Partition

_LOG_EVERY = 30.0
_WAITS_EVERY = 0.2
_CAUSES = {
    "new": "is new",
    "fence": "has come to a fence",
    "cut": "has come to a change of the topic's placement",
    "time": "has come to the time at which keys moved between old partitions",
    "unread": "has come to a fence whose offsets it has yet to read",
}


class Status:
    def __init__(self, options: Options, scheduler: Scheduler, failures: Failures) -> None:
        self.expired = 0
        self._options, self._scheduler, self._failures = options, scheduler, failures
        self._snapshot: dict[str, Any] = {"lag": 0, "waiting": {}, "waiting_causes": {}}
        self._settling: list[Partition] = []
        #: When each partition's wait was last logged, for each cause.
        self._logged_at: dict[tuple[str, str], float] = {}
        self._waits_at = 0.0

    def stats(self) -> dict[str, Any]:
        """Safe in any thread."""
        scheduler = self._scheduler
        return {
            "handled": scheduler.handled,
            "retried": self._failures.retried,
            "dead": scheduler.set_aside,
            "in_flight": sum(len(job.entries) for job in scheduler.jobs() if job.is_running),
            "buffered": scheduler.records,
            "expired": self.expired,
            **self._snapshot,
        }

    def update(
        self, client: Consumer, partitions: Collection[Partition], gatekeeper: Gatekeeper, now: float
    ) -> None:
        lag = 0
        for partition in partitions:
            high = max(partition.high_watermark, client.get_watermark_offsets(partition.at(), cached=True)[1])
            lag += max(high - partition.tracker.end, 0) + len(partition.tracker)
        self._snapshot = self._snapshot | {"lag": lag}
        if now >= self._waits_at:
            self._waits_at = now + _WAITS_EVERY
            self._update_waits(partitions, gatekeeper, now)

    def on_end(self) -> None:
        self._snapshot = self._snapshot | {"waiting": {}, "waiting_causes": {}}

    def _update_waits(self, partitions: Collection[Partition], gatekeeper: Gatekeeper, now: float) -> None:
        for partition in self._settling:
            if not partition.gate.settles_at:
                log.info("%s has settled, and no longer waits for other partitions", partition)
        self._settling = [partition for partition in partitions if partition.gate.settles_at]
        self._logged_at = {wait: at for wait, at in self._logged_at.items() if now - at < _LOG_EVERY}
        waiting, causes = {}, {}
        for partition in partitions:
            if (cause := partition.gate.cause) is None:
                continue
            offsets = partition.gate.waiting_for(gatekeeper.topics[partition.topic].gates.progress)
            if offsets or cause == "unread":
                name = str(partition)
                waiting[name], causes[name] = offsets, cause
                if (name, cause) not in self._logged_at:
                    self._logged_at[name, cause] = now
                    _log_wait(partition, cause, offsets)
        self._snapshot = self._snapshot | {"waiting": waiting, "waiting_causes": causes}


def _log_wait(partition: Partition, cause: str, offsets: dict[int, int]) -> None:
    if cause != "unread":
        text = "%s %s, and waits for the group to reach these offsets: %s"
        log.info(text, partition, _CAUSES[cause], some_of(offsets))
    elif partition.unread_fence is None:
        log.info("%s %s", partition, _CAUSES[cause])
    else:
        log.warning("%s", partition.unread_fence)
