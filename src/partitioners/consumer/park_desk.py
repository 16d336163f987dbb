"""A member's dealings with its group's ledger: its claims, and the entries that it writes under them.

An entry is taken as written only once it has been read back and found to count. So a member that has been
replaced never acts on one, however late it learns of that. No I/O and no clock of its own.
"""

import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from confluent_kafka import Message

from partitioners.cluster.offsets import Place
from partitioners.consumer.couriers import Letter
from partitioners.consumer.options import log
from partitioners.consumer.park_entries import Claim, Entry, Source, Summary, Turn, letter
from partitioners.consumer.park_ledger import Ledger
from partitioners.consumer.partition import Partition
from partitioners.settings.values import shown

#: A summary is written after this many entries, or up to half as many again.
SUMMARY_EVERY = 5000
_LONGEST_ERROR, _LONGEST_KEY = 300, 100

#: Is told whether the entry counted. It is told False where that will not be learned.
Then: TypeAlias = Callable[[bool], object]


@dataclass
class Seat:
    """One assignment of one partition."""

    partition: Partition
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    #: Known once it has been read back.
    claim: int | None = None
    next_serial: int = 0
    awaited: deque[tuple[int, Then]] = field(default_factory=deque)


class Desk:
    def __init__(
        self, group: str, ledger: Ledger, append: Callable[[Letter], None], clock: Callable[[], float]
    ) -> None:
        """`clock` gives Unix seconds."""
        self.ledger, self.clock = ledger, clock
        self.seats: dict[Place, Seat] = {}
        self._group, self._append = group, append
        self._summed_to = 0
        # Members differ in this, so that one's summary usually spares the others theirs.
        self._patience = 1 + secrets.randbelow(500) / 1000

    def claim(self, partition: Partition) -> Seat:
        if (earlier := self.seats.get(partition.place)) is not None:
            self.leave(earlier)
        seat = self.seats[partition.place] = Seat(partition)
        self._append(letter(self._group, Claim(Source(*partition.place, None), seat.token)))
        return seat

    def leave(self, seat: Seat) -> None:
        del self.seats[seat.partition.place]
        while seat.awaited:
            seat.awaited.popleft()[1](False)

    def seat_of(self, partition: Partition) -> Seat | None:
        """Return None unless entries may be written for it."""
        seat = self.seats.get(partition.place)
        return seat if seat and seat.partition is partition and seat.claim is not None else None

    def write(
        self,
        seat: Seat,
        kind: Any,
        source: Source,
        *members: object,
        record: Message | None = None,
        then: Then | None = None,
    ) -> None:
        """`members` are those of the kind of `Turn`, from its `error` on."""
        entry = kind(source, seat.claim, seat.next_serial, int(self.clock() * 1000), *members)
        self._append(letter(self._group, entry, record))
        if then is not None:
            seat.awaited.append((seat.next_serial, then))
        seat.next_serial += 1

    def on_counted(self, offset: int, entry: Entry) -> None:
        if not isinstance(entry, Claim | Turn) or (seat := self.seats.get(entry.source.place)) is None:
            return
        if isinstance(entry, Turn):
            if entry.claim == seat.claim and seat.awaited and seat.awaited[0][0] == entry.serial:
                seat.awaited.popleft()[1](True)
        elif entry.token == seat.token:
            seat.claim = offset
        elif seat.claim is not None:
            if seat.partition.is_open:
                log.warning("%s has been claimed by another consumer in the park topic", seat.partition)
                seat.partition.is_open, seat.partition.is_fenced = False, True
            self.leave(seat)

    def sum_up_if_due(self) -> None:
        ledger = self.ledger
        every = max(SUMMARY_EVERY, 2 * (len(ledger.stays) + len(ledger.tenures))) * self._patience
        if self.seats and ledger.position >= max(ledger.summed_to, self._summed_to) + every:
            self._summed_to, values, token = ledger.position, ledger.summary(), secrets.token_hex(8)
            for part, value in enumerate(values):
                summary = Summary(token, ledger.position, part, len(values))
                self._append(letter(self._group, summary, value=value))


def described(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
    return text.encode(errors="backslashreplace").decode()


def named(source: Source) -> str:
    what = "the keyless lane" if source.lane is None else f"the key {shown(source.lane)[:_LONGEST_KEY]!r}"
    return f"{what} of {source.topic} [{source.partition}]"
