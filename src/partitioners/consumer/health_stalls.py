"""Tells work that is held from work that is slow, by what has not moved. No I/O and no clock."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple


class Suspect(NamedTuple):
    """Something that holds work now."""

    #: Anything that changes when the work moves.
    mark: Hashable
    #: For how many seconds it may stand still.
    patience: float
    #: The cause and the cure. With None the last one stands, if there is one.
    cause: str | None


class Stalls:
    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Suspect, float]] = {}

    def look(self, suspects: Mapping[Hashable, Suspect], now: float) -> dict[Hashable, str]:
        """Return the cause of each that has stood still for too long."""
        seen = {}
        for name, suspect in suspects.items():
            earlier, since = self._seen.get(name, (suspect, now))
            if earlier.mark == suspect.mark:
                seen[name] = suspect._replace(cause=suspect.cause or earlier.cause), since
            else:
                seen[name] = suspect, now
        self._seen = seen
        return {
            name: suspect.cause
            for name, (suspect, since) in seen.items()
            if suspect.cause and now - since >= suspect.patience
        }
