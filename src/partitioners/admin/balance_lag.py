"""Finds the groups that are so far behind that a fence would stall the keys around it."""

import time
from collections.abc import Collection

from partitioners.admin.driver import Driver
from partitioners.cluster import offsets
from partitioners.cluster.patience import patiently
from partitioners.moves.asking import FirstVisible, Group, Groups, Watermarks, between


def offsets_ago(driver: Driver, partitions: Collection[int], seconds: float) -> dict[int, int]:
    """Return each partition's first offset that is younger than this, or else its end."""

    def look_up() -> dict[int, int]:
        at_ms = max(int((time.time() - seconds) * 1000), 0)
        with driver.side.reader() as reader:
            return offsets.by_number(reader, driver.topic, partitions, at_ms)

    ends = driver.ask(Watermarks("high", partitions))
    return {p: ends[p] if offset < 0 else offset for p, offset in patiently(look_up).items()}


def lagging(driver: Driver, sources: Collection[int], seconds: float, ignored: Collection[str]) -> list[str]:
    """Return the running groups with older records than this to handle, on partitions that keys leave.

    A stopped group is left out: it has nothing to stall, and may never come back.
    """
    old, stable = offsets_ago(driver, sources, seconds), driver.ask(Watermarks("stable", sources))
    lows, due = driver.ask(Watermarks("low", sources)), {p: min(old[p], stable[p]) for p in sources}

    def lags(group: Group) -> bool:
        spans = between({p: max(group.commits.get(p, 0), lows[p]) for p in sources}, due)
        # Offsets that hold only transaction markers or aborted records are never committed.
        return bool(spans and driver.ask(FirstVisible(spans)))

    groups: list[Group] = driver.ask(Groups())
    return [group.name for group in groups if group.is_running and group.name not in ignored and lags(group)]
