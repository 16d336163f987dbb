"""One consumer's figures over all its runs, for export. Each run counts from zero."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from partitioners import census
from partitioners.consumer.options import Options

_COUNTS = ("handled", "retried", "dead", "parked", "expired")
_Report = Callable[[], dict[str, Any]]


#: By the id of a consumer's options, which all its runs share.
_runs: "weakref.WeakValueDictionary[int, Runs]" = weakref.WeakValueDictionary()


class _Moment(NamedTuple):
    """Replaced whole, so that another thread never counts a run twice or not at all."""

    #: Of the runs that have ended.
    counts: dict[str, int]
    state: str
    #: The `stats` and `health` of the run under way.
    run: tuple[_Report, _Report] | None = None


class Runs:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._now = _Moment(dict.fromkeys([*_COUNTS, "failed_runs"], 0), "new")
        self.entry = census.Entry("consumer", self._read)
        census.enrol(self.entry)

    def __del__(self) -> None:
        self.entry.last = {"group": self._options.group, **self._now.counts}

    @classmethod
    def of(cls, options: Options) -> "Runs":
        if (runs := _runs.get(id(options))) is None:
            runs = _runs[id(options)] = cls(options)
        return runs

    @contextlib.contextmanager
    def counting(self, stats: _Report, health: _Report) -> Iterator[None]:
        """Lasts for a run."""
        if not census.is_present(self.entry):  # built before a fork, which does a consumer no harm
            self._now = self._now._replace(counts=dict.fromkeys(self._now.counts, 0))
            census.enrol(self.entry)
        self._now, state = self._now._replace(run=(stats, health)), "failed"
        try:
            yield
            state = "stopped"
        finally:
            counts = _added(self._now.counts, stats())
            counts["failed_runs"] += state == "failed"
            self._now = _Moment(counts, state)

    def _read(self) -> census.Reading:
        (counts, state, run), group = self._now, self._options.group
        if run is None:
            return {"group": group, "state": state, **counts}
        stats, health = run[0](), run[1]()
        return stats | {"group": group, "state": health["state"], **_added(counts, stats)}


def entry_of(consumer: object) -> census.Entry | None:
    return next((Runs.of(part).entry for part in vars(consumer).values() if isinstance(part, Options)), None)


def _added(counts: dict[str, int], stats: dict[str, Any]) -> dict[str, int]:
    return counts | {name: counts[name] + stats[name] for name in _COUNTS}
