"""What happens to a record that is out of retries."""

from collections.abc import Callable, Collection
from typing import Any, Protocol, TypeAlias, cast

from partitioners._native.schedule.queues import Job
from partitioners.consumer.partition import Partition
from partitioners.consumer.parts import Parts

#: For a job that could not be set aside. Any thread may call it.
OnRefusal: TypeAlias = Callable[[Job, BaseException], None]


class Fate(Protocol):
    """Its calls come from the polling thread, but for `catch_up` and `parked`."""

    #: How many of the records that the scheduler counts as set aside are parked ones.
    records_parked: int

    @property
    def is_busy(self) -> bool:
        """Whether it has work that `until_end` waits for."""

    def catch_up(self) -> None:
        """Learn what other members have set aside so far, before their commits open a gate."""

    def parked(self) -> list[dict[str, Any]]:
        """Describe the keys that are parked."""

    def set_aside(self, job: Job, cause: BaseException) -> None:
        """Take over a job, and give it back to the scheduler in the end, or to `OnRefusal`."""

    def step(self, now: float) -> None:
        """Called on every turn of the loop."""

    def on_assign(self, partitions: Collection[Partition]) -> None:
        """Called before any of their records is fetched."""

    def on_release(self, partitions: Collection[Partition]) -> None:
        """Called before the wait for their running handlers."""

    def close(self) -> None: ...


class Stop:
    """The run ends with the handler's exception."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.records_parked = 0

    @property
    def is_busy(self) -> bool:
        return False

    def catch_up(self) -> None:
        pass

    def parked(self) -> list[dict[str, Any]]:
        return []

    def set_aside(self, job: Job, cause: BaseException) -> None:
        offset, partition = job.entries[0].offset, cast(Partition, job.queue)
        cause.add_note(f"The record at offset {offset} of {partition} ran out of tries.")
        self._parts.stopping.fail(cause)
        self._parts.scheduler.rest(job)

    def step(self, now: float) -> None:
        pass

    def on_assign(self, partitions: Collection[Partition]) -> None:
        pass

    def on_release(self, partitions: Collection[Partition]) -> None:
        pass

    def close(self) -> None:
        pass
