"""A managed topic's log of changes: its kinds of entry, and the state that they add up to.

Writers race, so an entry counts only if it fits the state that those before it left. Every reader
applies the same rule, and so all agree.
"""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from partitioners.cluster.logs import Record
from partitioners.errors import ConfigError
from partitioners.moves import forms
from partitioners.moves.fences import MOST_NAMED, Fence
from partitioners.settings import stored, values
from partitioners.strategies import Placement

#: The partitions of a topic's placement topic.
CHANGES, LEASES = 0, 1
LONGEST_TIMEOUT_MS = 3_600_000
# A stored placement is less deep, and a deeper one could exhaust the stack of whatever copies or compares it.
_DEEPEST_RULE = 32
_START_AFRESH = (
    "let the groups catch up, delete that topic, and store the rule that the producers last followed with "
    "`partitioners apply`"
)


def placement_topic(topic: str) -> str:
    return f"{topic}.placement"


@dataclass(frozen=True, kw_only=True)
class _Entry:
    #: The offset of the cut that was in force when it was written. A reader can start from there.
    base: int | None
    #: Where and when the broker stored it. None of these is part of its value.
    offset: int = -1
    at_ms: int = 0
    where: str = field(default="", compare=False)

    def encode(self) -> bytes:
        members = dataclasses.asdict(self)
        del members["offset"], members["at_ms"], members["where"]
        return forms.encode({"kind": type(self).__name__.lower(), **members})


@dataclass(frozen=True, kw_only=True)
class _Placing(_Entry):
    #: The JSON form of a `Placement`, parsed.
    rule: Mapping[str, Any]
    #: What asked for it, such as "apply" or "balance".
    by: str = ""

    @cached_property
    def placement(self) -> Placement:
        """Raises `ConfigError` if this process cannot build it, as for lack of an entry point."""
        try:
            settings, count = stored.read(json.dumps(self.rule))
            values.integer("its partition count", count, least=1, most=forms.MOST_PARTITIONS)
            return Placement(settings, count)
        except Exception as error:  # an entry point's may raise anything
            raise self.unbuildable(error) from error

    def unbuildable(self, error: Exception) -> ConfigError:
        # A proposal that cannot be built is aborted, and so needs no cure.
        way_on = f". If no client can build it, {_START_AFRESH}" * isinstance(self, Cut)
        return ConfigError(f"the placement at {self.where} cannot be built here: {error}{way_on}")


@dataclass(frozen=True, kw_only=True)
class Propose(_Placing):
    """Asks producers to hold what would move. It counts if `base` is in force and no change is open."""

    #: After this long, anyone may abort it.
    timeout_ms: int
    #: Random. A write that is retried can be stored twice, so its writer knows it by this.
    token: str


@dataclass(frozen=True, kw_only=True)
class Cut(_Placing):
    """Puts a placement in force. The first one has no `change`, and moves no key."""

    #: The offset of the proposal that it decides.
    change: int | None
    topic_id: str
    #: Each partition's high watermark, once no producer had a moving record on its way.
    ends: Sequence[int] = ()
    #: For each partition that keys move onto, its high watermark, read after all of `ends`.
    starts: Mapping[int, int] = field(default_factory=dict)
    #: The fence: for each partition that keys have left in this cut or an earlier one, its end at the time.
    after: Mapping[int, int] = field(default_factory=dict)
    #: The partitions that keys have moved onto, in this cut or an earlier one.
    fenced: Sequence[int] = ()

    def fence(self, topic: str) -> Fence:
        if len(self.after) > MOST_NAMED:
            return Fence(topic, self.topic_id, cut=self.offset)
        return Fence(topic, self.topic_id, self.after)


@dataclass(frozen=True, kw_only=True)
class Abort(_Entry):
    change: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class RollCall(_Entry):
    """Asks every producer to renew its lease now. It changes nothing."""


Entry: TypeAlias = Propose | Cut | Abort


def rule_of(placement: Placement) -> dict[str, Any]:
    """Raises `ConfigError` if it cannot be stored."""
    rule: dict[str, Any] = json.loads(placement.to_json())
    return rule


def decode(record: Record) -> Entry | RollCall:
    """Raises `forms.Malformed`, or `forms.TooNew`."""
    try:
        form = forms.Form(record.value)
    except forms.TooNew as error:
        raise error.at(record.where, _START_AFRESH) from None
    kind = form.text("kind")
    known: dict[str, Any] = {
        "offset": record.offset,
        "at_ms": record.at_ms,
        "where": record.where,
        "base": form.number_or_none("base"),
    }
    if kind == "rollcall":
        return RollCall(**known)
    if kind == "abort":
        return Abort(change=form.number("change"), reason=form.text("reason"), **known)
    known |= {"rule": form.mapping("rule"), "by": form.text("by")}
    if not stored.is_data(known["rule"], _DEEPEST_RULE):
        raise forms.Malformed("its 'rule' is nested too deeply, or has a number that is not finite")
    if kind == "propose":
        timeout_ms = form.number("timeout_ms", most=LONGEST_TIMEOUT_MS)
        return Propose(timeout_ms=timeout_ms, token=form.text("token"), **known)
    if kind != "cut":
        raise forms.Malformed("its 'kind' is not propose, cut, abort or rollcall")
    cut = Cut(
        change=form.number_or_none("change"),
        topic_id=form.text("topic_id"),
        ends=form.numbers("ends"),
        starts=form.offsets("starts"),
        after=form.offsets("after"),
        fenced=form.numbers("fenced"),
        **known,
    )
    if max((*cut.starts, *cut.after, *cut.fenced), default=0) >= forms.MOST_PARTITIONS:
        raise forms.Malformed("it names a partition that no topic has")
    return cut


def last_base(records: Sequence[Record]) -> int | None:
    """Return the offset of a cut that counted, if the last entry is to be believed. Raises `forms.TooNew`."""
    for record in reversed(records):
        try:
            return decode(record).base
        except forms.Malformed:
            continue
    return None


def has_cut_at(records: Iterable[Record], offset: int) -> bool:
    """Whether reading can start there. Raises `forms.TooNew`."""
    return bool(Changes(offset).read(record for record in records if record.offset == offset))


class Changes:
    def __init__(self, start: int | None = None) -> None:
        """`start` is what `last_base` gave, if reading begins there and not at the log's beginning."""
        self.cut: Cut | None = None
        self.open: Propose | None = None
        #: The offset of the latest roll call, unless a change has begun or ended since.
        self.roll_call: int | None = None
        #: The offset of the next record to read.
        self.position = start or 0
        #: What was wrong with each record that was no entry, by offset. Its owner reports and clears it.
        self.malformed: dict[int, str] = {}
        self._start = start

    def read(self, records: Iterable[Record]) -> list[Entry]:
        """Take the next records, and return the entries that count. Raises `forms.TooNew`."""
        counted = []
        for record in records:
            if record.offset < self.position:
                continue
            try:
                entry = decode(record)
            except forms.Malformed as error:
                self.malformed[record.offset] = str(error)
            else:
                if isinstance(entry, RollCall):
                    self.roll_call = entry.offset
                elif self._apply(entry):
                    self.roll_call = None
                    counted.append(entry)
            self.position = record.offset + 1
        return counted

    def _apply(self, entry: Entry) -> bool:
        if isinstance(entry, Propose):
            counts = self.open is None and self.cut is not None and entry.base == self.cut.offset
            self.open = entry if counts else self.open
            return counts
        if self.cut is None:
            counts = isinstance(entry, Cut) and (entry.change is None or entry.offset == self._start)
        else:
            counts = self.open is not None and entry.change == self.open.offset
        if counts:
            self.open, self.cut = None, entry if isinstance(entry, Cut) else self.cut
        return counts
