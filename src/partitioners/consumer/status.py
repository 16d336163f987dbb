"""What a run tells of itself: the figures of `stats()`, and the log of partitions that wait."""

import heapq
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import Consumer

from partitioners._native.schedule.scheduler import Scheduler
from partitioners._native.send.passage import now as clock
from partitioners.cluster.offsets import Place
from partitioners.consumer.failures import Failures
from partitioners.consumer.fates import Fate
from partitioners.consumer.gatekeeper import Gatekeeper, some_of
from partitioners.consumer.options import log
from partitioners.consumer.partition import Partition
from partitioners.settings.values import shown

_LOG_EVERY = 30.0
_WAITS_EVERY, _ENDS_EVERY = 0.2, 0.5
_MOST_KEYS, _LONGEST_KEY = 20, 128
_CAUSES = {
    "new": "is new",
    "fence": "has come to a fence",
    "cut": "has come to a change of the topic's placement",
    "time": "has come to the time at which keys moved between old partitions",
    "unread": "has come to a fence whose offsets it has yet to read",
}


class Wait(NamedTuple):
    cause: str
    #: What the group has yet to reach in each other partition, and how far it has come in them.
    offsets: dict[int, int]
    progress: tuple[int, ...]

    def told(self, partition: Partition) -> str:
        if self.cause == "unread":
            return str(partition.unread_fence or f"{partition} {_CAUSES[self.cause]}")
        text = f"{partition} {_CAUSES[self.cause]}, and waits for the group to reach these offsets"
        return f"{text}: {some_of(self.offsets)}"

    def as_stall(self, partition: Partition) -> str:
        if self.cause == "unread" and partition.unread_fence:  # which has its own cure
            return self.told(partition)
        if self.cause == "unread":
            return f"{self.told(partition)}. Check that its topic's .placement is there and may be read"
        return f"{self.told(partition)}. They do not move: see to the members that have those partitions"


class Status:
    """The polling thread notes what only it may ask for. The rest is worked out when it is wanted."""

    def __init__(self, scheduler: Scheduler, failures: Failures, partitions: dict[Place, Partition]) -> None:
        self.expired = 0
        self._fate: Fate | None = None
        #: By the fates of the run's earlier connections.
        self._parked_earlier = 0
        self.waits: Mapping[Partition, Wait] = {}
        self._scheduler, self._failures = scheduler, failures
        self._partitions = partitions
        self._ends: Mapping[Partition, int] = {}
        self._settling: list[Partition] = []
        #: When each partition's wait was last logged, for each cause.
        self._logged_at: dict[tuple[str, str], float] = {}
        self._waits_at = self._ends_at = -math.inf

    def stats(self) -> dict[str, Any]:
        """Safe in any thread."""
        scheduler, waits, fate = self._scheduler, self.waits, self._fate
        lags = {str(partition): self._lag(partition) for partition in self._partitions.copy().values()}
        stuck, parked = self._stuck(), fate.parked() if fate else []
        set_aside = scheduler.set_aside  # first, so that a record being parked does not pass for a dead one
        records_parked = self._parked_earlier + (fate.records_parked if fate else 0)
        return {
            "handled": scheduler.handled,
            "retried": self._failures.retried,
            "dead": max(set_aside - records_parked, 0),
            "parked": records_parked,
            "in_flight": sum(len(job.entries) for job in scheduler.jobs() if job.is_running),
            "buffered": scheduler.records,
            "expired": self.expired,
            "lag": sum(lags.values()),
            "lag_by_partition": lags,
            "stuck_key_count": len(stuck),
            "stuck_keys": _oldest(stuck),
            "parked_key_count": len(parked),
            "parked_keys": _oldest(parked),
            "waiting": {str(partition): dict(wait.offsets) for partition, wait in waits.items()},
            "waiting_causes": {str(partition): wait.cause for partition, wait in waits.items()},
        }

    def update(self, client: Consumer, gatekeeper: Gatekeeper, now: float) -> None:
        # With nothing in hand and nothing held back, all that is known of has been fetched.
        if now >= self._ends_at and (self._scheduler.records or self.waits):
            self._ends_at = now + _ENDS_EVERY
            ask = client.get_watermark_offsets
            self._ends = {each: ask(each.at(), cached=True)[1] for each in self._partitions.values()}
        if now >= self._waits_at:
            self._waits_at = now + _WAITS_EVERY
            self._update_waits(gatekeeper, now)

    def use(self, fate: Fate) -> None:
        self._parked_earlier += self._fate.records_parked if self._fate else 0
        self._fate = fate

    def on_end(self) -> None:
        self.waits = {}

    def _lag(self, partition: Partition) -> int:
        end = max(partition.high_watermark, self._ends.get(partition, 0))
        return max(end - partition.tracker.end, 0) + len(partition.tracker)

    def _stuck(self) -> list[dict[str, Any]]:
        now = clock()
        return [
            {
                "topic": partition.topic,
                "partition": partition.number,
                "offset": entry.offset,
                "key": entry.lane,
                "age": now - entry.trouble.since,
                "attempts": entry.tries,
                "error": entry.trouble.error,
            }
            for partition, entry in self._failures.stuck()
            if partition.number >= 0  # a parked key's try is in a queue of its own, and shows as parked
        ]

    def _update_waits(self, gatekeeper: Gatekeeper, now: float) -> None:
        for partition in self._settling:
            if not partition.gate.settles_at:
                log.info("%s has settled, and no longer waits for other partitions", partition)
        gated = [p for p in self._partitions.values() if p.gate.limit < math.inf or p.gate.checks]
        self._settling = [partition for partition in gated if partition.gate.settles_at]
        self._logged_at = {wait: at for wait, at in self._logged_at.items() if now - at < _LOG_EVERY}
        waits = {}
        for partition in gated:
            if (cause := partition.gate.cause) is None:
                continue
            progress = gatekeeper.topics[partition.topic].gates.progress
            if (offsets := partition.gate.waiting_for(progress)) or cause == "unread":
                wait = waits[partition] = Wait(cause, offsets, tuple(map(progress, offsets)))
                if (str(partition), cause) not in self._logged_at:
                    self._logged_at[str(partition), cause] = now
                    is_faulty = cause == "unread" and partition.unread_fence is not None
                    (log.warning if is_faulty else log.info)("%s", wait.told(partition))
        self.waits = waits


def shown_key(key: object) -> str | None:
    """None stands for keyless records, and for a partition that is one lane."""
    if not isinstance(key, bytes):
        return None if key is None else str(key)
    return shown(key[:_LONGEST_KEY]) + "..." * (len(key) > _LONGEST_KEY)


def _oldest(keys: list[dict[str, Any]]) -> list[dict[str, Any]]:
    found = heapq.nlargest(_MOST_KEYS, keys, key=lambda each: each["age"])
    return [each | {"key": shown_key(each["key"]), "age": round(each["age"], 3)} for each in found]
