"""What a group's entries in its park topic add up to. No I/O and no clock.

Every member and every tool reads the same entries in the same order, and so comes to the same ledger. It
holds positions, and no records.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from partitioners.cluster.offsets import Place
from partitioners.cluster.topics import ids_differ
from partitioners.consumer.park_entries import (
    Claim,
    Entry,
    Key,
    Parked,
    Progress,
    Request,
    Source,
    Summary,
    Turn,
    members_of,
    read_members,
)
from partitioners.moves import forms
from partitioners.moves.forms import Form

RETRY, SKIP = "retry", "skip"
_PART_BYTES = 200_000


@dataclass
class Tenure:
    """A partition's latest claim."""

    source: Source
    token: str
    claim: int
    next_serial: int


class Tenures(dict[Place, Tenure]):
    def admits(self, offset: int, entry: Claim | Turn) -> bool:
        """Take the next entry, and return whether it counts. Repeats and a zombie's entries do not."""
        tenure = self.get(entry.source.place)
        if isinstance(entry, Claim):
            if tenure is not None and tenure.token == entry.token:
                return False
            self[entry.source.place] = Tenure(entry.source, entry.token, offset, 0)
            return True
        if tenure is None:  # the reading began after its claim
            tenure = self[entry.source.place] = Tenure(entry.source, "", entry.claim, entry.serial)
        if (entry.claim, entry.serial) != (tenure.claim, tenure.next_serial):
            return False
        tenure.next_serial += 1
        return True


@dataclass
class Stay:
    """The parked records of one source. Whoever owns its partition replays them."""

    source: Source
    since_ms: int
    records: int
    #: Offsets in the park topic: one of its records, from which a reading can tell which entries count; the
    #: first that is not done, or an offset between those two; and its last record.
    anchor: int
    head: int
    last: int
    #: The last record, as its own topic knows it.
    topic_id: str
    offset: int
    leader_epoch: int
    #: Why the record at `head` failed, if it has, and when.
    error: str
    failed_ms: int
    #: What an operator has asked for, until it is done.
    request: str

    def covers(self, topic_id: str, offset: int, leader_epoch: int | None) -> bool:
        """Whether a record of its source has been parked already, or handled before those that were."""
        is_after_cut = 0 <= self.leader_epoch < (leader_epoch or 0)
        return offset <= self.offset and not is_after_cut and not ids_differ(topic_id, self.topic_id)


class Ledger:
    def __init__(self) -> None:
        #: The next offset to read.
        self.position = 0
        #: Where a reader would start, going by the latest summary.
        self.summed_to = 0
        self.tenures = Tenures()
        self.stays: dict[Source, Stay] = {}
        #: A key has several stays if it has moved while it was parked.
        self.keys: dict[Key, list[Stay]] = {}

    def apply(self, offset: int, entry: Entry | None) -> bool:
        """Return whether the entry counts."""
        self.position = offset + 1
        if isinstance(entry, Summary) and entry.part == entry.parts - 1:
            self.summed_to = max(self.summed_to, min(entry.upto, offset))
        if entry is None or isinstance(entry, Summary):
            return False
        if isinstance(entry, Request):
            return self._on_request(entry)
        if not self.tenures.admits(offset, entry):
            return False
        if isinstance(entry, Parked):
            self._on_parked(offset, entry)
        elif isinstance(entry, Progress):
            self._on_progress(entry)
        return True

    def limit(self, stay: Stay) -> float:
        """Return the last offset that it may replay before another partition's records of the key."""
        return min((each.head for each in self.keys[stay.source.key] if each is not stay), default=math.inf)

    def is_first(self, stay: Stay) -> bool:
        return stay.head <= self.limit(stay)

    def summary(self) -> list[bytes]:
        """Return the values of a summary's parts: a line for each claim and each stay."""
        parts, size = [list[bytes]()], 0
        for each in [*self.tenures.values(), *self.stays.values()]:
            line = forms.encode({"kind": type(each).__name__.lower(), **members_of(each)})
            if size and size + len(line) > _PART_BYTES:
                parts, size = [*parts, []], 0
            parts[-1].append(line)
            size += len(line) + 1
        return [b"\n".join(lines) for lines in parts]

    @classmethod
    def of_summary(cls, upto: int, values: Iterable[bytes]) -> "Ledger":
        """Raises `Malformed` or `TooNew`."""
        ledger = cls()
        ledger.position = ledger.summed_to = upto
        for form in (Form(line) for value in values for line in value.splitlines()):
            if form.text("kind") == "tenure":
                tenure = read_members(Tenure, form)
                ledger.tenures[tenure.source.place] = tenure
            elif (stay := read_members(Stay, form)).source not in ledger.stays:
                if max(stay.anchor, stay.head, stay.last) > upto:
                    raise forms.Malformed("it points to a later entry")
                ledger._add(stay)
        return ledger

    def _add(self, stay: Stay) -> None:
        self.stays[stay.source] = stay
        self.keys.setdefault(stay.source.key, []).append(stay)

    def _on_parked(self, offset: int, entry: Parked) -> None:
        origin = entry.topic_id, entry.offset, entry.leader_epoch
        if (stay := self.stays.get(entry.source)) is None:
            where = offset, offset, offset
            self._add(Stay(entry.source, entry.at_ms, 1, *where, *origin, entry.error, entry.at_ms, ""))
        else:
            stay.records, stay.last = stay.records + 1, offset
            stay.topic_id, stay.offset, stay.leader_epoch = origin

    def _on_progress(self, entry: Progress) -> None:
        if (stay := self.stays.get(entry.source)) is None:
            return
        stay.records -= entry.count
        stay.anchor, stay.head = entry.anchor, entry.head
        if entry.count or (entry.error and stay.request == RETRY):
            stay.request = ""
        if entry.count or entry.error:
            stay.error, stay.failed_ms = entry.error, entry.at_ms
        if stay.records <= 0:
            del self.stays[stay.source]
            self.keys[stay.source.key].remove(stay)
            if not self.keys[stay.source.key]:
                del self.keys[stay.source.key]

    def _on_request(self, entry: Request) -> bool:
        """It names the record, so that one which comes late, or twice, cannot skip another."""
        stay = self.stays.get(entry.source)
        if stay is None or not stay.error or stay.head != entry.head or entry.action not in (RETRY, SKIP):
            return False
        stay.request = SKIP if stay.request == SKIP else entry.action
        return True
