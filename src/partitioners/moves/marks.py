"""Puts the fence on a producer's first record to each partition that keys have moved onto.

Records that may have moved wait for that one's acknowledgement, so that if it fails the next can carry it.
"""

import dataclasses
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic

from partitioners.moves.fences import MOST_NAMED, Fence
from partitioners.moves.outlets import Headers, OnReport, Outlet, P, R

#: Tells groups that a partition is new. Its value is "1:" and the count before the growth.
SWITCH_HEADER = "partitioners.switch"


@dataclass(frozen=True)
class _Debt(Generic[P]):
    #: The placement that keys came from. None if there were several, and so any key may have moved.
    before: P | None
    #: For a new partition, what its switch header says.
    grown_from: int = 0


class Marks(Generic[P, R]):
    def __init__(self) -> None:
        #: Rises whenever `unsettled` may have changed.
        self.edition = 0
        self._fence: Fence | None = None
        #: For a fence too long to repeat: a short one, which names the record that carried it.
        self._relay: Fence | None = None
        self._owed: dict[int, _Debt[P]] = {}
        #: The report that each partition waits for.
        self._carriers: dict[int, OnReport] = {}
        self._behind: dict[int, deque[R]] = {}
        self._may_release = False
        self._in_transaction: dict[int, _Debt[P]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._behind.values()))

    @property
    def is_waiting(self) -> bool:
        return bool(self._carriers or self._behind)

    @property
    def has_records(self) -> bool:
        return bool(self._behind)

    @property
    def unsettled(self) -> set[int]:
        """The partitions whose records have to go through `send`."""
        return self._owed.keys() | self._behind.keys()

    def owe(self, fence: Fence, partitions: Collection[int], before: P | None, grown_from: int = 0) -> None:
        """The fence must cover the earlier ones, since it takes their place."""
        self._fence = fence
        self._owe({p: _Debt(before, grown_from * (p >= grown_from)) for p in partitions})

    def on_transaction_end(self, *, committed: bool) -> None:
        carried, self._in_transaction = self._in_transaction, {}
        if carried and not committed:  # nobody will see those headers
            self._owe({p: dataclasses.replace(debt, before=None) for p, debt in carried.items()})

    def send(
        self, outlet: Outlet[P, R], record: R, partition: int, on_report: OnReport | None, *, is_tied: bool
    ) -> None:
        """`is_tied` is false for a record that could have gone anywhere, and so has no order to keep."""
        debt, is_first = self._owed.get(partition), partition not in self._behind
        if is_first and (debt is None or self._may_carry(partition)):
            self._queue(outlet, record, partition, on_report)
        elif not is_tied or (debt is not None and _has_stayed(outlet, record, partition, debt)):
            outlet.queue(record, partition, (), on_report)
        else:
            kept = outlet.keep(record)
            self._behind.setdefault(partition, deque()).append(kept)
            if on_report is not None:
                on_report(None)

    def release(self, outlet: Outlet[P, R]) -> None:
        """Queue whatever need wait no longer. Raises `BufferError`."""
        for partition, records in list(self._behind.items()) if self._may_release else ():
            while records and (partition not in self._owed or self._may_carry(partition)):
                self._queue(outlet, records[0], partition, None)
                records.popleft()
            if not records:
                del self._behind[partition]
                self.edition += 1
        self._may_release = False

    def take_all(self) -> list[R]:
        taken, self._behind = [record for records in self._behind.values() for record in records], {}
        self.edition += 1
        return taken

    def _owe(self, debts: dict[int, _Debt[P]]) -> None:
        for partition, debt in debts.items():
            earlier = self._owed.get(partition)
            grown_from = debt.grown_from or (earlier.grown_from if earlier else 0)
            self._owed[partition] = debt if earlier is None else _Debt(None, grown_from)
        self._carriers.clear()
        self._relay, self._may_release = None, True
        self.edition += 1

    @property
    def _needs_relay(self) -> bool:
        return self._relay is None and self._fence is not None and len(self._fence.after) > MOST_NAMED

    def _may_carry(self, partition: int) -> bool:
        return not self._carriers if self._needs_relay else partition not in self._carriers

    def _queue(self, outlet: Outlet[P, R], record: R, partition: int, on_report: OnReport | None) -> None:
        debt = self._owed.get(partition)
        if debt is None:
            return outlet.queue(record, partition, (), on_report)

        def on_carried(offset: int | None) -> None:
            if self._carriers.get(partition) is on_carried:
                self._on_carried(partition, offset)
            if on_report is not None:
                on_report(offset)

        self._carriers[partition], self._in_transaction[partition] = on_carried, debt
        outlet.queue(record, partition, self._headers(debt), on_carried)

    def _headers(self, debt: _Debt[P]) -> Headers:
        fence = self._relay or self._fence
        assert fence is not None
        switch = [(SWITCH_HEADER, b"1:%d" % debt.grown_from)] if debt.grown_from else []
        return [*switch, fence.header()]

    def _on_carried(self, partition: int, offset: int | None) -> None:
        del self._carriers[partition]
        self._may_release = True
        if offset is not None:
            del self._owed[partition]
            self.edition += 1
            if self._fence is not None and self._needs_relay and offset >= 0:
                self._relay = dataclasses.replace(self._fence, after={partition: offset + 1})


def _has_stayed(outlet: Outlet[P, R], record: R, partition: int, debt: _Debt[P]) -> bool:
    try:
        return debt.before is not None and outlet.locate(record, debt.before) == partition
    except (ValueError, TypeError):  # it lacks a field that only the earlier rule read
        return False
