"""The producers' leases as the tool knows them, with their times on the tool's own monotonic clock."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from partitioners.cluster.logs import Record
from partitioners.moves import forms
from partitioners.moves.asking import Append, Asking, FindLeases, Now, ReadLog, some
from partitioners.moves.changes import LEASES, RollCall
from partitioners.moves.leases import LONGEST_MS, Lease
from partitioners.moves.wording import named

#: How far the clocks of two brokers that lead the leases' partition in turn may differ.
SKEW_MS = 5000
#: No older lease can still run.
OLDEST_MS = LONGEST_MS + SKEW_MS
# A producer's clock may run a little slower than ours.
_DRIFT = 1.001
# A healthy producer renews at a third.
_OVERDUE = 0.5
_MOST_NAMED, _MOST_WARNINGS = 20, 3
_MARKER = Lease("", "the tool, reading the broker's clock", 0)


@dataclass(frozen=True)
class Holder:
    lease: Lease
    #: Our best estimate.
    written_at: float
    #: Never too early.
    runs_out_at: float
    #: The latest proposal that it has been ready for. A retried write can store an older lease last.
    ready: int


def leases_in(records: Iterable[Record], warnings: list[str]) -> Iterator[tuple[Record, Lease]]:
    """Adds a warning for each of the first few records that are no leases.

    Raises `forms.TooNew`, since a lease that cannot be read may still run.
    """
    for record in records:
        try:
            lease = Lease.decode(record)
        except forms.TooNew as error:
            raise error.at(record.where, f"try again {OLDEST_MS // 1000} s after it was written") from None
        except forms.Malformed as error:
            if len(warnings) < _MOST_WARNINGS:
                warnings.append(f"The record at {record.where} is no lease, and is passed over: {error}.")
            continue
        if lease.producer:
            yield record, lease


def names(holders: Collection[Holder]) -> str:
    return "the " + named("producer", [holder.lease.name for holder in holders])


def unleased_cure(holders: Collection[Holder]) -> str:
    """Names those that do have a lease, so that the writer can be found by elimination."""
    leased = some([holder.lease.name for holder in holders], _MOST_NAMED)
    return (
        f"{f'Leases are held only by {leased}' if holders else 'No producer holds a lease'}. Move every "
        "writer to partitioner=managed, or pass --ignore-unleased if its order does not matter"
    )


def written(entry: RollCall | Lease) -> Asking[Record]:
    """For what may be stored twice."""
    record: Record | None = (yield Append(entry)) or (yield Append(entry))
    if record is None:
        raise ConnectionError("the placement topic cannot be written. Check that it has its replicas in sync")
    return record


def broker_clock() -> Asking[Record]:
    """Return a record that the leases' partition has just stored."""
    return written(_MARKER)


class Roster:
    def __init__(self) -> None:
        self.holders: dict[str, Holder] = {}
        self.warnings: list[str] = []
        #: Every lease that was stored before this moment has been read.
        self.read_at = 0.0
        self._position = 0
        self._marker, self._marked_at = Record(-1, 0, b""), 0.0

    def open(self) -> Asking[None]:
        self._marker = yield from broker_clock()
        self._marked_at = yield Now()
        self._position = yield FindLeases(self._marker.at_ms - OLDEST_MS)
        yield from self.refresh()

    def refresh(self) -> Asking[None]:
        began = yield Now()
        records = yield ReadLog(LEASES, self._position)
        now = yield Now()
        for record, lease in leases_in(records, self.warnings):
            stamped_at = self._marked_at + (record.at_ms - self._marker.at_ms) / 1000
            if record.offset < self._marker.offset:
                written_at, latest = stamped_at, min(stamped_at + SKEW_MS / 1000, self._marked_at)
            else:
                written_at, latest = max(stamped_at, self.read_at), now
            earlier = self.holders.get(lease.producer)
            ready = max(-1 if lease.ready is None else lease.ready, earlier.ready if earlier else -1)
            runs_out_at = latest + _DRIFT * lease.length_ms / 1000
            self.holders[lease.producer] = Holder(lease, min(written_at, latest), runs_out_at, ready)
        self._position = records[-1].offset + 1 if records else self._position
        self.read_at = began

    @property
    def opened_at_ms(self) -> int:
        """By the broker's clock."""
        return self._marker.at_ms

    def any_within(self, seconds: float) -> bool:
        """Whether any lease has run in this much of the past."""
        return any(holder.runs_out_at > self.read_at - seconds for holder in self.holders.values())

    def live(self) -> list[Holder]:
        """A lease has run out only once the log has been read to its end after its time."""
        return [h for h in self.holders.values() if h.lease.length_ms and h.runs_out_at > self.read_at]

    def overdue(self) -> list[Holder]:
        """These may be dead, and then moved keys would be held until their leases ran out."""
        return [h for h in self.live() if self.read_at - h.written_at > _OVERDUE * h.lease.length_ms / 1000]

    def unready(self, proposal: int) -> list[Holder]:
        return [holder for holder in self.live() if holder.ready < proposal]
