"""The tool's side of a change of placement, from its preparation to its cut or abort.

`Cutting.run` is a generator of `asking`'s requests. Each step is a method of its own, so that a simulation
can leave one out. If a request fails, or the user interrupts, the driver drops it and runs `abort`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from partitioners.cluster.logs import Record
from partitioners.cluster.topics import ids_differ
from partitioners.moves import reach
from partitioners.moves.asking import (
    Append,
    Asking,
    FindMoving,
    GiveUp,
    Grow,
    Now,
    Pause,
    ReadLog,
    Watermarks,
    between,
)
from partitioners.moves.changes import CHANGES, Abort, Changes, Cut, Propose, rule_of
from partitioners.moves.fences import joined
from partitioners.moves.plain_groups import QUIET, PlainGroups
from partitioners.moves.roster import Roster, broker_clock, names, unleased_cure
from partitioners.moves.strangers import Strangers
from partitioners.moves.wording import counted, named
from partitioners.strategies import Placement

#: Most clients look for new partitions every 5 minutes.
ASSIGN_TIMEOUT = 360.0
#: How long a consumer is given to find its offsets on partitions that it has just been assigned.
FINDING_OFFSETS = 2.0
#: On a topic with traffic, the least time for which records that should be held are looked for.
LISTENING = 0.2
# A group that takes longer to pass the topic's end would keep keys held for as long.
_CAUGHT_UP = 10.0
_SLOW_POLL, _QUICK_POLL = 0.25, 0.01
# Describing every group of a large cluster is costly.
_LOOKS = 2.0
_WRITES = 3
OUTLIVED = "it outlived its timeout, so its tool is taken to be dead"
_GROUP_CURE = (
    "Let it catch up, end any open transaction, raise --timeout, or give up its order with --ignore-group"
)


@dataclass(frozen=True)
class Change:
    #: The cut in force, on which it was planned.
    base: Cut
    new: Placement
    topic_id: str
    #: How many partitions the topic has now.
    count: int
    token: str
    by: str = "apply"
    #: The longest that keys are held, and that each wait before that lasts, in seconds.
    timeout: float = 60.0
    assign_timeout: float = ASSIGN_TIMEOUT
    ignore_groups: Collection[str] = ()
    ignore_unleased: bool = False


@dataclass(frozen=True)
class Decision:
    status: Literal["cut", "aborted"]
    reason: str = ""
    cut: Cut | None = None


def store(first: Cut) -> Asking[Cut]:
    """Write a topic's first cut, and return the one in force: another tool's may have come before it."""
    changes = Changes()
    for _ in range(_WRITES):
        yield Append(first)
        changes.read((yield ReadLog(CHANGES, changes.position)))
        if changes.cut is not None:
            return changes.cut
    raise ConnectionError("the rule could not be written, but may yet be. `partitioners show` tells")


def settle(changes: Changes, patience: float) -> Asking[None]:
    """Wait until no change is open, and abort one that has outlived its timeout."""
    began = yield Now()
    while (proposal := changes.open) is not None:
        # Another broker's clock will do, since to abort is always safe.
        left = (proposal.at_ms + proposal.timeout_ms - (yield from broker_clock()).at_ms) / 1000
        ends_at = (yield Now()) + min(left, proposal.timeout_ms / 1000)
        while changes.open is proposal:
            now = yield Now()
            if now >= ends_at:
                yield Append(Abort(base=proposal.base, change=proposal.offset, reason=OUTLIVED))
            changes.read((yield ReadLog(CHANGES, changes.position)))
            if changes.open is not None and now - began > patience:
                raise ValueError(
                    f"another change, by {changes.open.by!r}, is open, and may be for "
                    f"{max(ends_at - now, 0):.0f} s more. Try again when it has ended"
                )
            if changes.open is proposal:
                yield Pause(_SLOW_POLL, f"another change, by {proposal.by!r}, to end")


class Cutting:
    def __init__(self, change: Change) -> None:
        self.change = change
        self.roster = Roster()
        self.groups = PlainGroups(change.ignore_groups)
        #: True from just before the proposal is written.
        self.has_proposed = False
        self.has_grown = False
        self.proposal: Propose | None = None
        self._count = change.count
        self._old_count = change.base.placement.partitions
        self._reach = reach.of_change(change.base.placement, change.new)
        self._sources = [p for p in self._reach.sources if p < change.count]
        self._lows: Mapping[int, int] = {}
        self._has_traffic = False
        self._deadline = 0.0
        self._changes = Changes(change.base.offset)
        self._decision: Decision | None = None

    def run(self) -> Asking[Decision]:
        """Raises `ValueError`, with nothing proposed, if it sees a writer with no lease."""
        try:
            yield from self.prepare()
            yield from self.propose()
            yield from self.wait_for_producers()
            ends = yield from self.read_ends()
            ready_at = yield Now()
            yield from self.wait_for_groups(ends)
            yield from self.look_for_strangers(ends, ready_at)
            starts = yield from self.read_starts(ends)
            return (yield from self.decide(self.cut(ends, starts)))
        except GiveUp as reason:
            return (yield from self.abort(str(reason)))

    def prepare(self) -> Asking[None]:
        """Do all the waiting that can be done while nothing is held. Growth comes late, as it is for good."""
        yield from self.roster.open()
        first = yield Watermarks("high", range(self._count))
        yield from self.watch_for_strangers()
        yield from self.wait_for_calm()
        self._has_traffic = first != (yield Watermarks("high", range(self._count)))
        if self.change.new.partitions > self._count:
            yield Grow(self.change.new.partitions)
            self._count, self.has_grown = self.change.new.partitions, True
        if self.change.new.partitions > self._old_count and self.groups.groups:
            yield from self.wait_for_assignment()
            yield from self.wait_for_calm()

    def watch_for_strangers(self) -> Asking[None]:
        change = self.change
        strangers = Strangers(self.roster, change.base.offset, self._count, change.timeout)
        if not change.ignore_unleased and (surplus := (yield from strangers.surplus())):
            raise ValueError(
                f"a writer with no lease has just sent at least {counted(surplus, 'record')}. "
                + unleased_cure(self.roster.live())
            )

    def wait_for_calm(self) -> Asking[None]:
        """Wait until the plain groups are nearly caught up, and no lease is overdue."""
        self._lows = yield Watermarks("low", range(self._count))
        began = aimed_at = yield Now()
        looked_at = began - 2 * _LOOKS
        aim = yield Watermarks("high", range(self._count))
        while True:
            yield from self._read_changes()
            if (now := (yield Now())) - looked_at >= _LOOKS:
                looked_at = now
                yield from self.groups.look()
            else:
                yield from self.groups.read_commits(list(self.groups.groups))
            yield from self.roster.refresh()
            ends = yield Watermarks("high", range(self._count))
            now = yield Now()
            self.groups.note_quiet(now, ends)
            behind = yield from self.groups.behind(aim, self._lows, self._sources)
            if not behind and now - aimed_at > min(_CAUGHT_UP, self.change.timeout / 2):
                aim, aimed_at = ends, now
                behind = yield from self.groups.behind(aim, self._lows, self._sources)
            deadline = began + self.change.timeout
            if behind:
                cause, cure = self.groups.describe(behind), _GROUP_CURE
                deadline += QUIET * self.groups.may_be_exempted(behind)
            elif overdue := self.roster.overdue():
                cause = f"{names(overdue)} to renew an overdue lease, or for it to run out"
                cure = "Try again, or raise --timeout"
            else:
                return
            if now >= deadline:
                raise GiveUp(f"it waited {now - began:.0f} s for {cause}, and held nothing. {cure}")
            yield Pause(_SLOW_POLL, cause)

    def wait_for_assignment(self) -> Asking[None]:
        """Under `auto.offset.reset=latest` a group skips whatever reaches a partition before it does."""
        added = range(self._old_count, self.change.new.partitions)
        began = lacking_at = yield Now()
        while True:
            yield from self._read_changes()
            yield from self.groups.look()
            now = yield Now()
            if lacking := self.groups.unassigned(added):
                lacking_at, cause = now, f"the {named('group', lacking)} to be assigned the new partitions"
                if now - began > self.change.assign_timeout:
                    raise GiveUp(
                        f"it waited {now - began:.0f} s for {cause}, and held nothing. Restart one of each "
                        "group's members, raise --assign-timeout, or pass --ignore-group"
                    )
                yield Pause(2 * _SLOW_POLL, f"{cause}, which can take 5 minutes")
            elif now - lacking_at < FINDING_OFFSETS:
                yield Pause(_SLOW_POLL, "the groups to find their offsets on the new partitions")
            else:
                return

    def propose(self) -> Asking[None]:
        change = self.change
        entry = Propose(
            base=change.base.offset,
            rule=rule_of(change.new),
            by=change.by,
            timeout_ms=int(change.timeout * 1000),
            token=change.token,
        )
        # A little before the producers would, since they cannot say what it was waiting for.
        self._deadline = (yield Now()) + change.timeout - min(change.timeout / 10, 1)
        self.has_proposed = True
        for _ in range(_WRITES):
            stored = yield Append(entry)
            yield from self._read_changes()
            if self.proposal is not None:
                return
            if stored is not None:
                raise GiveUp("another change was proposed first. Try again when it has ended")
        raise GiveUp("the proposal could not be written. If it is stored later, the producers will abort it")

    def wait_for_producers(self) -> Asking[None]:
        """The leases are read after the proposal is stored, so a producer that they miss will see it."""
        yield from self.roster.refresh()
        while unready := self.roster.unready(self._offset):
            cause = f"{names(unready)} to be ready"
            yield from self._hold_on(cause, "Check their logs and open transactions, or raise --timeout")
            yield from self.roster.refresh()

    def read_ends(self) -> Asking[Mapping[int, int]]:
        ends: Mapping[int, int] = yield Watermarks("high", range(self._count))
        return ends

    def wait_for_groups(self, ends: Mapping[int, int]) -> Asking[None]:
        has_looked = False
        while True:
            behind = yield from self.groups.behind(ends, self._lows, self._sources)
            if behind:
                yield from self._hold_on(self.groups.describe(behind), _GROUP_CURE)
                yield from self.groups.read_commits(behind)
            elif has_looked:
                return
            else:
                yield from self.groups.look()  # one may have started meanwhile
            has_looked = not behind

    def look_for_strangers(self, ends: Mapping[int, int], ready_at: float) -> Asking[None]:
        """Every leased producer now holds what moves, so a new record that moves has another writer."""
        if self.change.ignore_unleased or not self._sources:
            return
        if self._has_traffic and (left := ready_at + LISTENING - (yield Now())) > 0:
            yield Pause(left, "any record that should have been held")
        spans = between(ends, (yield Watermarks("high", self._sources)))
        if spans and (found := (yield FindMoving(spans))):
            raise GiveUp(
                f"a writer with no lease sent a moving key to partition {found[0]} at offset {found[1]}. "
                + unleased_cure(self.roster.live())
            )

    def read_starts(self, ends: Mapping[int, int]) -> Asking[Mapping[int, int]]:
        """A request of its own, so that each of `ends` was written before whatever follows a start."""
        starts: Mapping[int, int] = yield Watermarks("high", self._reach.targets)
        return starts

    def cut(self, ends: Mapping[int, int], starts: Mapping[int, int]) -> Cut:
        change, base = self.change, self.change.base
        is_same_topic = not ids_differ(base.topic_id, change.topic_id)
        after = joined(base.after if is_same_topic else {}, {p: ends[p] for p in self._sources})
        return Cut(
            base=base.offset,
            rule=rule_of(change.new),
            by=change.by,
            change=self._offset,
            topic_id=change.topic_id,
            ends=[ends[partition] for partition in range(self._count)],
            starts=dict(starts),
            after={p: offset for p, offset in after.items() if offset > self._lows.get(p, 0)},
            fenced=sorted({*(base.fenced if is_same_topic else ()), *self._reach.targets}),
        )

    def decide(self, entry: Cut | Abort) -> Asking[Decision]:
        """The first decision in the log counts, whoever wrote it, and whatever our write was told."""
        for _ in range(_WRITES):
            yield Append(entry)
            self._take((yield ReadLog(CHANGES, self._changes.position)))
            if self._decision is not None:
                return self._decision
        raise ConnectionError("the decision could not be written")

    def abort(self, reason: str) -> Asking[Decision]:
        """End the change from any state. The answer is a cut if that was stored first."""
        if self.has_proposed:
            # From the beginning, since the last reading may have been interrupted.
            self._changes, self.proposal = Changes(self.change.base.offset), None
            self._take((yield ReadLog(CHANGES, self._changes.position)))
        if self.proposal is None or self._decision is not None:
            return self._decision or Decision("aborted", reason)
        entry = Abort(base=self.change.base.offset, change=self._offset, reason=reason)
        return (yield from self.decide(entry))

    @property
    def _offset(self) -> int:
        assert self.proposal is not None
        return self.proposal.offset

    def _hold_on(self, cause: str, cure: str) -> Asking[None]:
        left = self._deadline - (yield Now())
        if left <= 0:
            raise GiveUp(f"it timed out after {self.change.timeout:g} s, waiting for {cause}. {cure}")
        # Ever more slowly, so that a long wait does not load the brokers.
        yield Pause(min(max((self.change.timeout - left - 1) / 100, _QUICK_POLL), _SLOW_POLL), cause)
        yield from self._read_changes()

    def _read_changes(self) -> Asking[None]:
        self._take((yield ReadLog(CHANGES, self._changes.position)))
        if self._decision is not None:
            raise GiveUp(self._decision.reason)
        cut = self._changes.cut
        if self.proposal is None and (cut is None or cut.offset != self.change.base.offset):
            raise GiveUp("another change was made since this one was planned. Look at it, and try again")

    def _take(self, records: list[Record]) -> None:
        for entry in self._changes.read(records):
            if isinstance(entry, Propose):
                if self.proposal is None and entry.token == self.change.token:
                    self.proposal = entry
            elif self.proposal is not None and entry.change == self.proposal.offset:
                self._decision = (
                    Decision("cut", cut=entry)
                    if isinstance(entry, Cut)
                    else Decision("aborted", entry.reason)
                )
