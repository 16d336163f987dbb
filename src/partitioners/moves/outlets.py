"""What the producer's state machines need of the client that records leave through."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, TypeVar

#: A placement and a record, in whatever form the outlet likes.
P = TypeVar("P")
R = TypeVar("R")
Plan_contra = TypeVar("Plan_contra", contravariant=True)
Headers: TypeAlias = Sequence[tuple[str, bytes]]
#: Called once, with the record's offset (negative if the broker gave none), or None if it was not delivered.
OnReport: TypeAlias = Callable[[int | None], None]
#: The place of a record that has a key, but no one partition.
ANYWHERE = -1


class Outlet(Protocol[Plan_contra, R]):
    def locate(self, record: R, plan: Plan_contra) -> int | None:
        """Return a record's partition, ANYWHERE, or None for one with no key that may go anywhere."""

    def spread(self, record: R, plan: Plan_contra) -> int:
        """Choose a partition for a record that `locate` gives none."""

    def keep(self, record: R) -> R:
        """Return a record in a form that can wait, which it may have already. Raise if there is no room."""

    def queue(self, record: R, partition: int, headers: Headers, on_report: OnReport | None) -> None:
        """Queue a record with these headers added, or raise. For a kept one, raise only `BufferError`."""

    def refuse(self, record: R, error: Exception) -> None:
        """Fail a kept record that cannot be placed."""

    def collect(self) -> int:
        """Make the reports that are due, and return how many of the topic's records are on their way."""
