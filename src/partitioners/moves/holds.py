"""The producer's side of a growth: records for new partitions wait for those that were sent before.

Nothing is tracked until a topic grows. From then on each record that is queued is, so once the client
holds no more of the topic's than those, every earlier one has been acknowledged or has failed.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from partitioners.moves.marks import Marks, header_for

R = TypeVar("R")
Header: TypeAlias = tuple[str, bytes] | None
#: To be called once, with whether the record was delivered.
OnReport: TypeAlias = Callable[[bool], None]


class Outlet(Protocol[R]):
    """The client that the records leave through."""

    def backlog(self) -> int:
        """Return how many of the topic's records it has queued, and not yet reported on."""

    def queue(self, record: R, header: Header, on_report: OnReport) -> None:
        """Queue a caller's record, or raise."""

    def keep(self, record: R) -> R:
        """Return a caller's record in a form that can wait, or raise."""

    def release(self, record: R, header: Header, on_report: OnReport) -> None:
        """Queue a record that has waited, or raise `BufferError`. Any other refusal is reported."""

    def on_cleared(self, since: float) -> None:
        """A wait that began at `since` is over."""


class _Held(NamedTuple, Generic[R]):
    partition: int
    record: R


@dataclass
class _Stage(Generic[R]):
    """One growth. Stages end in order, since a key can move again in the next."""

    old_count: int
    since: float
    held: deque[_Held[R]] = field(default_factory=deque)
    is_cleared: bool = False


class Holds(Generic[R]):
    """For one topic. Its owner makes one call at a time, `OnReport` included, but for `diverts`."""

    def __init__(self) -> None:
        self.marks = Marks()
        self._stages: list[_Stage[R]] = []
        self._queued_since: set[object] = set()
        self._is_advancing = False

    @property
    def is_waiting(self) -> bool:
        return bool(self._stages)

    @property
    def is_settled(self) -> bool:
        """Whether every growth is over, so that no record is diverted."""
        return not (self._stages or self.marks.owed)

    def __len__(self) -> int:
        return sum(len(stage.held) for stage in self._stages)

    def diverts(self, partition: int) -> bool:
        """Whether a record has to go through `send`. Any other may go straight to the client."""
        return bool(self._stages) or partition in self.marks.owed

    def on_growth(self, old_count: int, new_count: int, now: float) -> None:
        self.marks.owed |= dict.fromkeys(range(old_count, new_count), old_count)
        self.wait_again(old_count, now)

    def wait_again(self, old_count: int, now: float) -> None:
        """Make later records for the new partitions wait for all that is queued by now."""
        last = self._stages[-1] if self._stages else None
        if last is None or last.is_cleared or last.old_count != old_count:
            self._stages.append(_Stage(old_count, now))
        if len(self._stages) == 1:
            self._queued_since = set()

    def send(self, outlet: Outlet[R], partition: int, record: R, now: float) -> None:
        self.advance(outlet)
        for stage in reversed(self._stages):
            if partition >= stage.old_count:
                stage.held.append(_Held(partition, outlet.keep(record)))
                return
        old_count = self.marks.owed.get(partition)
        self._queue(outlet.queue, record, partition)
        if old_count is not None:  # so that if it fails, the next one can carry the header in its place
            self.wait_again(old_count, now)

    def advance(self, outlet: Outlet[R]) -> None:
        """Queue whatever need wait no longer."""
        if self._is_advancing:  # queueing ran code that produces, such as a tracer's log handler
            return
        self._is_advancing = True
        try:
            while self._stages and self._end_stage(outlet, self._stages[0]):
                self._queued_since = set()
                ended = self._stages.pop(0)
                outlet.on_cleared(ended.since)
        except BufferError:
            pass
        finally:
            self._is_advancing = False

    def take_all(self) -> list[R]:
        """Give up the held records."""
        taken = [held.record for stage in self._stages for held in stage.held]
        for stage in self._stages:
            stage.held.clear()
        return taken

    def _end_stage(self, outlet: Outlet[R], stage: _Stage[R]) -> bool:
        if not stage.is_cleared:
            if outlet.backlog() > len(self._queued_since) or self._send_headers(outlet, stage):
                return False
            stage.is_cleared = True
        while stage.held:
            self._release(outlet, stage, 0)
        return True

    def _send_headers(self, outlet: Outlet[R], stage: _Stage[R]) -> bool:
        """Queue the first record for each partition that is owed the header, and say if there was one.

        The others wait once more, so that if it fails, the next one can carry the header in its place.
        """
        firsts: dict[int, int] = {}
        for position, held in enumerate(stage.held):
            if held.partition in self.marks.owed:
                firsts.setdefault(held.partition, position)
        try:
            for gone, position in enumerate(firsts.values()):
                self._release(outlet, stage, position - gone)
        finally:
            if firsts:
                self._queued_since = set()
        return bool(firsts)

    def _release(self, outlet: Outlet[R], stage: _Stage[R], position: int) -> None:
        partition, record = stage.held[position]
        self._queue(outlet.release, record, partition)
        del stage.held[position]

    def _queue(self, call: Callable[[R, Header, OnReport], None], record: R, partition: int) -> None:
        old_count, tracked = self.marks.owed.get(partition), self._queued_since

        def on_report(is_delivered: bool) -> None:
            tracked.discard(on_report)
            if not is_delivered and old_count is not None:
                self.marks.owed[partition] = old_count

        tracked.add(on_report)
        if old_count is not None:
            self.marks.on_sent(partition)
        try:
            call(record, None if old_count is None else header_for(old_count), on_report)
        except BaseException:
            on_report(False)
            raise
