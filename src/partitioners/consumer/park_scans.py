"""Finds the next records of many parked keys in one pass over the park topic. No I/O and no clock."""

import dataclasses
from collections.abc import Iterable

from confluent_kafka import Message

from partitioners._native.schedule.messages import size_of
from partitioners.consumer.park_entries import Claim, Entry, Parked, Source, Turn, original
from partitioners.consumer.park_ledger import Stay, Tenures

# It is quicker to read this many entries than to seek past them.
_SHORT_GAP = 2000


class Window:
    """The first few records of a stay."""

    def __init__(self, stay: Stay, most: int) -> None:
        self.stay, self.most = dataclasses.replace(stay), most
        #: Each with its offset in the park topic.
        self.records: list[tuple[int, Parked, Message]] = []
        #: How many of the stay's first records are no longer in the topic.
        self.lost = 0
        self.seen = 0
        self.has_anchor = False


class Scan:
    def __init__(self, windows: Iterable[Window], most_bytes: int) -> None:
        self.windows = list(windows)
        self._ahead = sorted(self.windows, key=lambda window: -window.stay.anchor)
        self._open: dict[Source, Window] = {}
        self._tenures, self._room = Tenures(), most_bytes

    def next_offset(self, position: int | None) -> int | None:
        """Return where to read on, if the reader is at `position`, or None if the scan is over."""
        if self._room <= 0 and any(window.records for window in self.windows):
            for window in self._open.values():
                if not window.has_anchor:  # so it is not known whether these are the first
                    window.records.clear()
            return None
        if self._open:
            return position
        if not self._ahead:
            return None
        anchor = self._ahead[-1].stay.anchor
        if position is not None and anchor - position < _SHORT_GAP:
            return position
        self._tenures.clear()
        return anchor

    def take(self, offset: int, entry: Entry | None, message: Message) -> None:
        while self._ahead and self._ahead[-1].stay.anchor <= offset:
            window = self._ahead.pop()
            self._open[window.stay.source] = window
            window.has_anchor = window.stay.anchor == offset and isinstance(entry, Parked)
            self._tenures.pop(window.stay.source.place, None)  # an anchor is known to count
        counts = isinstance(entry, Claim | Turn) and self._tenures.admits(offset, entry)
        if counts and isinstance(entry, Parked) and (found := self._open.get(entry.source)):
            self._add(found, offset, entry, message)

    def finish(self) -> None:
        """The reader has come to the end of the topic."""
        for window in [*self._open.values(), *self._ahead]:
            self._close(window)
        self._ahead.clear()

    def _add(self, window: Window, offset: int, entry: Parked, message: Message) -> None:
        if window.stay.head <= offset <= window.stay.last:
            window.seen += 1
            if len(window.records) < window.most:
                window.records.append((offset, entry, original(entry, message)))
                self._room -= size_of(message) * window.has_anchor
        if offset >= window.stay.last:
            self._close(window)
        elif not window.has_anchor:  # only a count of all that are left tells whether any is lost
            window.most = 1
        elif len(window.records) == window.most:
            del self._open[entry.source]

    def _close(self, window: Window) -> None:
        if not (window.has_anchor and window.records):
            window.lost = max(window.stay.records - window.seen, 0)
        self._open.pop(window.stay.source, None)
