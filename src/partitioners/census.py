"""The producers and consumers of this process, for whoever exports their figures. It keeps none alive."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Literal

Kind = Literal["producer", "consumer"]
Reading = dict[str, Any]


class Entry:
    """Stands for one client, and may outlive it."""

    def __init__(self, kind: Kind, read: Callable[[], Reading]) -> None:
        """`read` is a method of something that lives as long as the client."""
        self.kind = kind
        #: Whether anyone would read a last reading.
        self.is_watched = False
        #: What the client had counted when it was collected.
        self.last: Reading | None = None
        self._read = weakref.WeakMethod(read)

    def read(self) -> Reading | None:
        """Return None once the client is gone."""
        read = self._read()
        return None if read is None else read()


_entries: set[weakref.ref[Entry]] = set()
_watchers: set[weakref.WeakMethod[Callable[[Entry], None]]] = set()


def enrol(entry: Entry) -> None:
    _entries.add(weakref.ref(entry, _entries.discard))
    for ref in _watchers.copy():
        if (watcher := ref()) is not None:
            watcher(entry)


def watch(watcher: Callable[[Entry], None]) -> None:
    """Call this method for every client, present and future, while its object lives. It may hear twice."""
    _watchers.add(weakref.WeakMethod(watcher, _watchers.discard))
    for entry in _present():
        watcher(entry)


def is_present(entry: Entry) -> bool:
    """False for one that came through a fork."""
    return weakref.ref(entry) in _entries


def _present() -> list[Entry]:
    return [entry for ref in _entries.copy() if (entry := ref()) is not None]


def _forget_the_parents() -> None:
    for entry in _present():
        entry.is_watched = False
    _entries.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents)
