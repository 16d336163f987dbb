"""A managed producer's side of the changes: what it holds, when it is ready, and which fence it sends."""

import math
from typing import Generic, NamedTuple

from partitioners.cluster.topics import ids_differ
from partitioners.moves.changes import Cut, Propose
from partitioners.moves.fences import Fence, joined
from partitioners.moves.holds import Holds, Move
from partitioners.moves.outlets import Outlet, P, R
from partitioners.moves.reach import Reach


class _Proposed(NamedTuple, Generic[P]):
    entry: Propose
    #: None if it cannot be built here. The producer is then never ready.
    plan: P | None


class Following(Generic[P, R]):
    """Drives one topic's `Holds`. It starts from the cut in force, and holds keyed records until `on_lease`.

    Its owner makes one call at a time. It writes a lease, *then* gives it the changes up to their end, and
    only then calls `on_lease`.
    """

    def __init__(self, topic: str, cut: Cut, plan: P) -> None:
        self.holds: Holds[P, R] = Holds(plan)
        self.holds.renew(-math.inf)
        #: The latest cut, with its placement. That may have yet to come into force here.
        self.cut, self.plan = cut, plan
        self._topic = topic
        self._proposed: _Proposed[P] | None = None
        #: The partition count that the client knows.
        self.count = 0
        #: A tool may have seen the lease run out, and not have waited for our records.
        self._has_lapsed = False
        #: The open transaction had sent records of the topic when the proposal came.
        self._is_committed_to_plan = False
        self._is_in_transaction = False
        if cut.after:
            self.holds.marks.owe(cut.fence(topic), cut.fenced, None)

    @property
    def ready(self) -> int | None:
        """The offset of the proposal that nothing of ours stands in the way of."""
        proposed, holds = self._proposed, self.holds
        if proposed is None or holds.ahead != (proposed.plan,) or not holds.is_drained:
            return None
        return proposed.entry.offset if proposed.entry.placement.partitions <= self.count else None

    @property
    def open(self) -> Propose | None:
        return self._proposed.entry if self._proposed else None

    def on_count(self, count: int) -> None:
        self.count = count
        self._steer()

    def on_lease_written(self, now: float) -> None:
        """`now` is after its acknowledgement."""
        self._has_lapsed |= now >= self.holds.good_until > -math.inf

    def on_lease(self, good_until: float) -> None:
        self._has_lapsed &= self._proposed is not None
        self._steer()
        is_unheard_of = self._has_lapsed or self.holds.good_until == -math.inf
        # A tool that has not heard of us may cut at any moment, and we cannot tell what would move.
        if not (is_unheard_of and self._proposed and self._proposed.plan is None):
            self.holds.renew(good_until)

    def on_propose(self, entry: Propose, plan: P | None, *, has_sent_in_transaction: bool = False) -> None:
        """A transaction that has sent ends under its placement, or its commit would wait for itself."""
        self._proposed = _Proposed(entry, plan)
        self._is_committed_to_plan = self._is_in_transaction and has_sent_in_transaction
        self._steer()

    def on_abort(self) -> None:
        self._proposed = None
        self._steer()

    def on_cut(self, cut: Cut, plan: P, now: float) -> None:
        """`plan` is the proposal's, if that was given. `now` is after the cut was read."""
        holds = self.holds
        was_waited_for = (
            self.ready == cut.change is not None and not self._has_lapsed and now < holds.good_until
        )
        if ids_differ(self.cut.topic_id, cut.topic_id):
            holds.own_ends = {}
        self.cut, self.plan, self._proposed = cut, plan, None
        if was_waited_for:
            holds.marks.owe(self._fence(), cut.starts, holds.plan)
            holds.switch(plan)
        elif cut.after:  # a key that seems to stay may have left and come back in cuts that we missed
            holds.marks.owe(self._fence(), cut.fenced, None)
        self._steer()

    def on_transaction_begin(self) -> None:
        self._is_in_transaction, self._is_committed_to_plan = True, False
        self._steer()

    def on_commit(self, outlet: Outlet[P, R]) -> None:
        """A transaction in which nothing moves need not wait for the decision."""
        if self._proposed and not self.holds.holds_a_mover(outlet):
            self.holds.keep_all(False)

    def on_transaction_end(self, *, committed: bool) -> None:
        self._is_in_transaction = self._is_committed_to_plan = False
        self.holds.marks.on_transaction_end(committed=committed)
        self._steer()

    def _fence(self) -> Fence:
        if not self.holds.own_ends:
            return self.cut.fence(self._topic)
        return Fence(self._topic, self.cut.topic_id, joined(self.cut.after, self.holds.own_ends))

    def _steer(self) -> None:
        holds, count = self.holds, self.cut.placement.partitions
        expected: list[P] = []
        is_behind = holds.plan != self.plan  # since a cut did not wait for us
        if is_behind and count > self.count:  # the client would refuse the new partitions
            holds.move = None
            expected.append(self.plan)
        elif is_behind and (holds.move is None or holds.move.plan != self.plan):
            fence = Fence(self._topic, self.cut.topic_id, self.cut.after)
            holds.start(Move(self.plan, Reach(range(count), self.cut.fenced), fence))
        proposed = self._proposed
        if proposed and proposed.plan is not None and (self._has_lapsed or not self._is_committed_to_plan):
            expected.append(proposed.plan)
        holds.expect(*expected)
        # An open transaction hides all that follows it from the plain groups that the change waits for.
        holds.keep_all(bool(self._proposed) and self._is_in_transaction and not self._is_committed_to_plan)
