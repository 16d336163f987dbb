"""The producer's side of a move: a record waits for as long as its key's partition is in doubt.

Whether a record waits depends only on its key and on the state here. Whenever that changes, the waiting
records are judged again, in order and ahead of any new one. So none of a key's records passes another.

Nothing is tracked until keys are about to move. From then on each record that is queued is, so once the
client has no more of the topic's than those, every earlier one has been acknowledged or has failed.
"""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic

from partitioners.moves.fences import Fence, joined
from partitioners.moves.marks import Marks
from partitioners.moves.outlets import ANYWHERE, OnReport, Outlet, P, R
from partitioners.moves.reach import Reach


@dataclass(frozen=True, eq=False)
class Move(Generic[P]):
    """A move behind a fence of the producer's own: the ends of the sources, once its records are in them."""

    plan: P
    reach: Reach
    #: What the fence must name besides.
    fence: Fence
    #: The count before a growth that groups have to be told of.
    grown_from: int = 0


class Holds(Generic[P, R]):
    """For one topic. Its owner makes one call at a time."""

    def __init__(self, plan: P) -> None:
        #: The placement in force.
        self.plan = plan
        self.marks: Marks[P, R] = Marks()
        self.move: Move[P] | None = None
        #: What the last move of its own read.
        self.own_ends: Mapping[int, int] = {}
        #: Whether every record that would move, and was sent before, has been acknowledged or has failed.
        self.is_drained = True
        #: From then on, no keyed record is placed.
        self.good_until = math.inf
        self._expected: tuple[P, ...] = ()
        self._keeps_all = False
        self._held: deque[R] = deque()
        self._to_judge: deque[R] = deque()
        self._queued_since: set[OnReport] = set()
        self._is_queueing = False

    def __len__(self) -> int:
        return len(self._held) + len(self._to_judge) + len(self.marks)

    @property
    def ahead(self) -> tuple[P, ...]:
        """The placements that may come next."""
        return self._expected if self.move is None else (self.move.plan, *self._expected)

    @property
    def is_settled(self) -> bool:
        """Whether a record may go round `send`, before `good_until` and to a partition that is not marked."""
        return not (self.ahead or self._keeps_all or self._held or self._to_judge)

    @property
    def has_records(self) -> bool:
        return bool(self._held or self._to_judge or self.marks.has_records)

    @property
    def is_waiting(self) -> bool:
        """Whether `advance` has anything to look out for."""
        return bool(self._held or self._to_judge or self.marks.is_waiting or not self.is_drained)

    @property
    def awaited_ends(self) -> Move[P] | None:
        """The move whose sources' high watermarks are to be read now, for `on_ends`."""
        return self.move if self.is_drained else None

    def expect(self, *plans: P) -> None:
        """Hold what these placements would move."""
        if plans != self._expected:
            self._expected = plans
            self._aim()

    def keep_all(self, keeps_all: bool) -> None:
        if keeps_all != self._keeps_all:
            self._keeps_all = keeps_all
            self._judge_again()

    def renew(self, good_until: float) -> None:
        self.good_until = good_until
        self._judge_again()

    def start(self, move: Move[P]) -> None:
        self.move = move
        self._aim()

    def on_ends(self, move: Move[P], ends: Mapping[int, int]) -> None:
        if move is self.move:
            self.own_ends = ends
            fence = dataclasses.replace(move.fence, after=joined(move.fence.after, ends))
            self.marks.owe(fence, move.reach.targets, self.plan, move.grown_from)
            self.switch(move.plan)

    def switch(self, plan: P) -> None:
        """Put a placement in force. The caller has seen to its fence."""
        self.plan, self.move = plan, None
        self._expected = tuple(each for each in self._expected if each != plan)
        self._aim()

    def start_afresh(self, plan: P) -> None:
        """Put a placement in force that no order has to be kept into."""
        self._held.extendleft(reversed(self.marks.take_all()))
        edition, self.marks = self.marks.edition, Marks()
        self.marks.edition = edition
        self.switch(plan)

    def holds_a_mover(self, outlet: Outlet[P, R]) -> bool:
        try:
            return any(self._would_move(outlet, record) for record in (*self._held, *self._to_judge))
        except Exception:  # `advance` will refuse that one
            return True

    def send(self, outlet: Outlet[P, R], record: R, now: float) -> None:
        self.advance(outlet, now)
        was_queueing, self._is_queueing = self._is_queueing, True
        try:
            if self._must_wait(outlet, record, now) or self._to_judge:
                (self._to_judge or self._held).append(outlet.keep(record))
            else:
                self._pass_on(outlet, record)
        finally:
            self._is_queueing = was_queueing

    def advance(self, outlet: Outlet[P, R], now: float) -> None:
        """Queue whatever need wait no longer."""
        if self._is_queueing:  # queueing ran code that produces, such as a tracer's log handler
            return
        self._is_queueing = True
        try:
            if outlet.collect() <= len(self._queued_since) and not self.marks.has_records:
                self.is_drained = True
            self.marks.release(outlet)
            while self._to_judge:
                self._judge(outlet, self._to_judge[0], now)
                self._to_judge.popleft()
        except BufferError:
            pass
        finally:
            self._is_queueing = False

    def take_all(self) -> list[R]:
        """Give up the records that wait."""
        taken = [*self.marks.take_all(), *self._held, *self._to_judge]
        self._held, self._to_judge = deque(), deque()
        return taken

    def take_oldest(self, is_too_old: Callable[[R], bool]) -> list[R]:
        """Give up the first of the records whose partition is in doubt."""
        taken = []
        while self._held and is_too_old(self._held[0]):
            taken.append(self._held.popleft())
        return taken

    def _aim(self) -> None:
        self.is_drained, self._queued_since = not self.ahead, set()
        self._judge_again()

    def _judge_again(self) -> None:
        self._to_judge.extendleft(reversed(self._held))
        self._held.clear()

    def _judge(self, outlet: Outlet[P, R], record: R, now: float) -> None:
        try:
            must_wait = self._must_wait(outlet, record, now)
        except Exception as error:
            return outlet.refuse(record, error)
        self._held.append(record) if must_wait else self._pass_on(outlet, record)

    def _must_wait(self, outlet: Outlet[P, R], record: R, now: float) -> bool:
        if self._would_move(outlet, record) or self._keeps_all:
            return True
        return now >= self.good_until and outlet.locate(record, self.plan) is not None

    def _would_move(self, outlet: Outlet[P, R], record: R) -> bool:
        return len({outlet.locate(record, plan) for plan in (self.plan, *self.ahead)}) > 1

    def _pass_on(self, outlet: Outlet[P, R], record: R) -> None:
        place, tracked = outlet.locate(record, self.plan), self._queued_since
        partition = outlet.spread(record, self.plan) if place is None or place == ANYWHERE else place

        def on_report(_: int | None) -> None:
            tracked.discard(on_report)

        if not self.is_drained:
            tracked.add(on_report)
        try:
            self.marks.send(
                outlet, record, partition, None if self.is_drained else on_report, is_tied=place is not None
            )
        except BaseException:
            on_report(None)
            raise
