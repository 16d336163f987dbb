"""Adds clients' readings up into series: few enough of them, and with counts that never fall."""

import collections
import logging
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from partitioners import census
from partitioners.metrics.figures import FIGURES, OF_CLIENTS, UNLABELLED, Figure, Form
from partitioners.metrics.request import Labelling, Request

#: A figure's numbers, by the client's name and the values of its other labels.
Series = dict[tuple[Any, ...], float]

log = logging.getLogger("partitioners.metrics")
_MAX_PARTITIONS = 128
# With no scrape, clients that are gone are settled once this many have come.
_MOST_ARRIVALS = 64
_books: "weakref.WeakSet[Book]" = weakref.WeakSet()


class _Account:
    def __init__(self) -> None:
        #: The highest that the client has reported of each count.
        self.counted: dict[Figure, Series] = collections.defaultdict(dict)
        self.has_failed = False


class Book:
    """What one registry or meter provider exports. Safe in any thread."""

    def __init__(self, on_client: Callable[[], None] = lambda: None) -> None:
        self._on_client = on_client
        self._max_partitions = _MAX_PARTITIONS
        self._for_all = Labelling("", 0)
        self._chosen: weakref.WeakKeyDictionary[census.Entry, Labelling] = weakref.WeakKeyDictionary()
        self._wants_all = False
        self._start_afresh()
        _books.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        #: A constructor leaves its client here, so that it never waits for a scrape.
        self._arrivals: collections.deque[census.Entry] = collections.deque()
        self._accounts: dict[census.Entry, _Account] = {}
        self._counts: dict[Figure, Series] = collections.defaultdict(dict)
        #: Every key that has been a label.
        self._keys: dict[Figure, set[tuple[Any, ...]]] = collections.defaultdict(set)

    def add(self, request: Request) -> None:
        self._max_partitions = request.max_partitions or self._max_partitions
        for entry in request.entries:
            self._chosen[entry] = request.labelling
            self._notice(entry)
        if not request.entries:
            self._for_all, self._wants_all = request.labelling, True
        census.watch(self._notice)

    def read(self) -> dict[Figure, Series]:
        """Return every figure. The values of its labels are text."""
        with self._lock:
            found: dict[Figure, Series] = {figure: {} for figure in FIGURES}
            self._settle()
            for entry, account in self._accounts.items():
                self._take(entry, account, found)
            for figure, counts in self._counts.items():
                found[figure] = (
                    _in_ranges(counts, self._max_partitions)
                    if "partition" in figure.labels
                    else counts.copy()
                )
            return found

    def _notice(self, entry: census.Entry) -> None:
        if not (self._wants_all or entry in self._chosen):
            return
        entry.is_watched = True
        self._arrivals.append(entry)
        self._on_client()
        if len(self._arrivals) > _MOST_ARRIVALS and self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def _settle(self) -> None:
        """Open the accounts of new clients, and close those of clients that are gone."""
        while self._arrivals:
            self._accounts.setdefault(self._arrivals.popleft(), _Account())
        for entry, account in list(self._accounts.items()):
            if entry.last is not None:
                self._count(entry, account, entry.last)
                del self._accounts[entry]

    def _take(self, entry: census.Entry, account: _Account, found: dict[Figure, Series]) -> None:
        try:
            if (reading := entry.read()) is not None:
                self._count(entry, account, reading)
                self._measure(entry, reading, found)
            account.has_failed = False
        except Exception:
            if not account.has_failed:
                log.exception("a %s's figures could not be read, and are left out", entry.kind)
            account.has_failed = True

    def _count(self, entry: census.Entry, account: _Account, reading: census.Reading) -> None:
        name = self._chosen.get(entry, self._for_all).name
        for figure in OF_CLIENTS[entry.kind]:
            if figure.form is Form.COUNT:
                counts, counted = self._counts[figure], account.counted[figure]
                for labels, value in figure.read(reading):
                    before, series = counted.get(labels, 0), (name, *labels)
                    counted[labels] = value = max(value, before)
                    counts[series] = counts.get(series, 0) + value - before

    def _measure(self, entry: census.Entry, reading: census.Reading, found: dict[Figure, Series]) -> None:
        name, most_keys = self._chosen.get(entry, self._for_all)
        for figure in OF_CLIENTS[entry.kind]:
            has_key, levels = "key" in figure.labels, found[figure]
            if figure.form is Form.COUNT or (has_key and not most_keys):
                continue
            if has_key:
                found[UNLABELLED].setdefault((name,), 0)
            for labels, value in figure.read(reading):
                before = levels.get(series := (name, *labels), 0)
                if has_key and not self._admits(figure, series, most_keys):
                    found[UNLABELLED][name,] += 1
                else:
                    levels[series] = before + value if figure.form is Form.LEVEL else max(before, value)

    def _admits(self, figure: Figure, series: tuple[Any, ...], most: int) -> bool:
        """A label is never given to another key, since whoever stores the series would keep both."""
        labelled = self._keys[figure]
        if len(labelled) < most:
            labelled.add(series)
        return series in labelled


def _in_ranges(counts: Series, most: int) -> Series:
    """Where a topic has over `most` partitions, neighbours share a series, in twos, fours and so on."""
    sizes: dict[str, int] = {}
    for _, topic, number in counts:
        sizes[topic] = max(sizes.get(topic, 0), number + 1)
    widths = {topic: 1 << ((size - 1) // most).bit_length() for topic, size in sizes.items()}
    found: Series = {}
    for (name, topic, number), count in counts.items():
        width = widths[topic]
        first = number - number % width
        series = name, topic, str(number) if width == 1 else f"{first}-{first + width - 1}"
        found[series] = found.get(series, 0) + count
    return found


def _leave_the_parents_figures() -> None:
    for book in _books:
        book._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_figures)
