"""One topic's way through the switch: its placements, its holds, and the records that they are given."""

import contextvars
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from partitioners._native.send.ledger import Ledger, Watch
from partitioners._native.send.passage import Passage
from partitioners._native.send.route import Route
from partitioners._native.send.tally import Tally
from partitioners.moves.following import Following
from partitioners.moves.holds import Holds
from partitioners.moves.outlets import ANYWHERE, OnReport
from partitioners.records import DeliveryCallback
from partitioners.strategies.native import Strategy


@dataclass(eq=False)
class Plan:
    """A strategy over a count. Its route is replaced whenever the cluster has news."""

    strategy: Strategy
    route: Route

    @property
    def count(self) -> int:
        return self.route.partitions


@dataclass(eq=False, slots=True)
class Record:
    value: Any
    key: Any
    explicit: int | None
    callback: DeliveryCallback | None
    timestamp: int | None
    headers: Any
    #: What `locate` has found, by edition. A partitioner is asked once, in the caller's thread if possible.
    places: dict[int, int | None]
    #: Of one that is kept: what it takes of the room, since when, and the context that tracing reads later.
    size: int = 0
    kept_at: float = 0.0
    context: contextvars.Context | None = None

    def locate(self, plan: Plan) -> int | None:
        route = plan.route
        if self.explicit is not None:
            return self.explicit if self.explicit < route.partitions else ANYWHERE
        if route.edition not in self.places:
            place = route.locate(self.key, self.value, self.headers)
            self.places[route.edition] = ANYWHERE if place is None and self.key is not None else place
        return self.places[route.edition]


@dataclass(eq=False)
class Track:
    topic: str
    #: It tells of each outcome at once, so no wait needs a poll.
    ledger: Ledger
    tally: Tally
    passage: Passage = field(default_factory=Passage)
    holds: Holds[Plan, Record] = field(init=False)
    #: Of a managed topic.
    following: Following[Plan, Record] | None = None
    sent_before_transaction: int = 0
    #: When its records began to wait, if any do, and whether the log has said why.
    held_since: float | None = None
    is_wait_told: bool = False
    #: Since when they have waited for nothing but an answer from the cluster.
    cut_off_since: float | None = None
    timeout_told_at: float = -math.inf
    #: The edition of the marks that the passage has.
    marked: int = 0
    watch: Watch | None = None
    reports: dict[int, OnReport] = field(default_factory=dict)
    tokens: "itertools.count[int]" = field(default_factory=itertools.count)

    def show_passage(self) -> None:
        """Let records go round the holds where those allow it."""
        holds = self.holds
        if holds.marks.edition != self.marked:
            self.marked = holds.marks.edition
            self.passage.mark(holds.marks.unsettled)
        if holds.is_settled:
            self.passage.open(holds.plan.route.edition, holds.good_until)
        else:
            self.passage.close()

    def why_held(self, now: float) -> str:
        holds = self.holds
        if now >= holds.good_until:
            return "its lease could not be renewed, so its placement may have changed"
        if holds.ahead and not holds.is_drained:
            return "keys are moving, and earlier records are not yet acknowledged"
        if holds.move is not None:
            return "keys are moving, and the ends of their partitions have yet to be read"
        if holds.ahead or not holds.is_settled:
            return "a change of placement has been proposed, and is not yet in force"
        return "the record that carries a fence is not yet acknowledged"
