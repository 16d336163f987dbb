"""What was sent and what was handled, in files that every process maps, and the judgements on them.

A record's value is its number, that of its key's record before it, and its key's rank. So each handler call
is judged on the spot, whichever process made the one before, and a kill can tear nothing.
"""

import contextlib
import fcntl
import mmap
import os
import struct
from pathlib import Path

import numpy as np

RECORD = struct.Struct("<III")
#: A record's fate. One whose writer died before it heard stays in doubt, and may be handled or not.
IN_DOUBT, ACKNOWLEDGED, ABORTED = range(3)
#: A writer takes a lane of keys for a round, and then any other writer may go on with them.
LANES, RANKS = 8, 2000
_REGIONS = ("BJ", "SH", "GZ", "CD")
_MOST_RECORDS = 2**32
_WEIGHTS = 1 / np.arange(1, RANKS + 1) ** 0.9


def keys_of(lane):
    return [f"{_REGIONS[rank % 4]}:{lane}-{rank}".encode() for rank in range(RANKS)]


def mapped(path, size):
    """The file is sparse, so only what is used takes room."""
    with Path(path).open("a+b") as file:
        file.truncate(size)
        return mmap.mmap(file.fileno(), size)


def numbers(path, count, dtype=np.int64):
    return np.frombuffer(mapped(path, count * np.dtype(dtype).itemsize), dtype)


def say_started(directory):
    Path(directory, f"{os.getpid()}.started").touch()


class Diary:
    """What one writer has done, over all its lives."""

    def __init__(self, directory, name):
        counts = numbers(f"{directory}/{name}.diary", 8)
        self.turns, self.long_freezes, self.late_rounds, self.backfills_across_changes = counts[:4, None]
        #: The acknowledged records of each kind of writer.
        self.sent = counts[4:]


class Sent:
    """One topic's records."""

    def __init__(self, directory, topic):
        self._path = f"{directory}/{topic}"
        self.fates = numbers(f"{self._path}.fates", _MOST_RECORDS, np.uint8)
        self._last = numbers(f"{self._path}.last", LANES * RANKS, np.uint32).reshape(LANES, RANKS)
        self._counts = numbers(f"{self._path}.counts", 2)

    @property
    def end(self):
        """Numbers begin at 1, as 0 stands for no earlier record."""
        return int(self._counts[0]) + 1

    def allow(self, count):
        """Writers begin no round once this many records have numbers."""
        self._counts[1] = count

    @contextlib.contextmanager
    def round(self, lane, size, seed):
        """Give the next records of a lane, or None if it is taken or no more are allowed."""
        with Path(f"{self._path}.lane-{lane}").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield None
                return
            first = self._take_numbers(size)
            yield first and self._records(lane, first, size, seed)

    def settle(self, lane, records, fate, *, binds_later=True):
        self.fates[records[:, 0]] = fate
        if fate == ACKNOWLEDGED and binds_later:
            np.maximum.at(self._last[lane], records[:, 2], records[:, 0])

    def _take_numbers(self, size):
        with Path(f"{self._path}.numbering").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._counts[0] >= self._counts[1]:
                return None
            self._counts[0] += size
            return self.end - size

    def _records(self, lane, first, size, seed):
        ranks = np.random.default_rng([seed, first]).choice(RANKS, size, p=_WEIGHTS / _WEIGHTS.sum())
        own, earlier = np.arange(first, first + size), self._last[lane][ranks]
        by_key = np.argsort(ranks, kind="stable")
        follows = ranks[by_key[1:]] == ranks[by_key[:-1]]
        earlier[by_key[1:][follows]] = own[by_key[:-1][follows]]
        return np.column_stack([own, earlier, ranks]).astype("<u4")


class Handled:
    """The records that one group's handlers have been through."""

    def __init__(self, directory, group):
        self._marks = mapped(f"{directory}/{group}.handled", _MOST_RECORDS)
        self._marks[0] = 1
        self.marks = np.frombuffer(self._marks, np.uint8)
        self._overtaken = Path(directory, f"{group}.overtaken")
        #: Handlings beyond the first, roughly: members add to it with no lock.
        self.repeats = numbers(f"{directory}/{group}.repeats", 1)
        #: Whether the downstream is away, and the first and the end of the ranks whose keys fail.
        self.troubles = numbers(f"{directory}/{group}.troubles", 3)

    def take(self, values):
        marks, repeats = self._marks, 0
        for number, earlier, _ in RECORD.iter_unpack(values):
            if not marks[earlier]:
                with self._overtaken.open("a") as notes:
                    notes.write(f"{number} came before {earlier}\n")
            repeats += marks[number]
            marks[number] = 1
        if repeats:
            self.repeats += repeats

    def overtaken(self):
        return self._overtaken.read_text().splitlines() if self._overtaken.exists() else []

    def waiting(self, sent, first=0):
        """Say of each record from `first` on whether it is acknowledged and not yet handled."""
        end = sent.end
        return (sent.fates[first:end] == ACKNOWLEDGED) & (self.marks[first:end] == 0)


def faults_of_effects(sent, values, *, in_order):
    """Judge what a store holds. With `in_order`, `values` are in the order in which they took effect."""
    records = np.frombuffer(values, "<u4").reshape(-1, 3)
    fates, times = sent.fates[: sent.end], np.bincount(records[:, 0], minlength=sent.end)
    faults = {
        "lost": np.flatnonzero((fates == ACKNOWLEDGED) & (times == 0)),
        "repeated": np.flatnonzero(times > 1),
        "aborted, yet handled": np.flatnonzero((fates == ABORTED) & (times > 0)),
    }
    if in_order:
        places = np.zeros(sent.end, np.int64)
        places[records[::-1, 0]] = np.arange(len(records), 0, -1)
        faults["out of order"] = records[places[records[:, 1]] > places[records[:, 0]], 0]
    return {kind: found for kind, found in faults.items() if len(found)}
