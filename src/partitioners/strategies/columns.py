"""`partition_many`: places a column of keys, and shares its rows among threads."""

from array import array
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from partitioners._native.columns import arrow
from partitioners._native.columns.bulk import ColumnPlacer
from partitioners._native.rules.rule import Rule
from partitioners._native.rules.spans import to_bytes
from partitioners.records import Data
from partitioners.settings import values
from partitioners.strategies import reading

_MOST_THREADS = 1024
_IMMUTABLE = (bytes, str)
_MOST_HELD_CHUNKS = 64
# Fewer rows are not worth a thread. More would keep Ctrl-C waiting.
_FEWEST_ROWS, _MOST_ROWS = 1 << 15, 1 << 20


def place(rule: Rule, keys: Any, partitions: int, threads: int) -> "array[int]":
    threads = values.integer("threads", threads, least=1, most=_MOST_THREADS)
    reading.check_strings(keys, "keys")
    placer = ColumnPlacer(rule, partitions)
    chunks = reading.arrow_chunks(keys, "keys")
    if isinstance(keys, Sized) and not isinstance(keys, range):
        placer.reserve(len(keys))
    if chunks is None:
        for listed in _lists(keys):
            placer.add_list(listed)
    elif threads > 1 and placer.is_parallel:
        with ThreadPoolExecutor(threads, "partitioners-many") as pool:
            for group in _groups(chunks, threads * _MOST_ROWS * 8):
                _add_in_parallel(placer, group, pool, threads)
    else:
        for chunk in chunks:
            for rows in _slices(chunk, placer.extend(len(chunk)), _MOST_ROWS):
                if not placer.fill(*rows, True):
                    placer.finish(*rows)
    return placer.result()


def _add_in_parallel(
    placer: ColumnPlacer, chunks: list[arrow.Chunk], pool: ThreadPoolExecutor, threads: int
) -> None:
    size = min(max(-(-sum(map(len, chunks)) // threads), _FEWEST_ROWS), _MOST_ROWS)
    # All the room is made first, since the result must not move while threads write to it.
    slices = [rows for chunk in chunks for rows in _slices(chunk, placer.extend(len(chunk)), size)]
    filled = pool.map(lambda rows: placer.fill(rows[0], rows[1], rows[2], rows[3], False), slices)
    for rows, finished in zip(slices, filled, strict=True):
        if not finished:
            placer.finish(*rows)


def _groups(chunks: Iterable[arrow.Chunk], rows: int) -> Iterator[list[arrow.Chunk]]:
    group, left = [], rows
    for chunk in chunks:
        group.append(chunk)
        left -= len(chunk)
        if left <= 0 or len(group) == _MOST_HELD_CHUNKS:
            yield group
            group, left = [], rows
    yield group


def _slices(chunk: arrow.Chunk, base: int, size: int) -> list[tuple[arrow.Chunk, int, int, int]]:
    return [(chunk, base, first, min(first + size, len(chunk))) for first in range(0, len(chunk), size)]


def _lists(keys: Any) -> Iterator[list[Data]]:
    if type(keys) is list:
        yield keys
    elif reading.is_array(keys):
        yield from reading.listed(keys)
    else:
        # A reader may yield one buffer again and again, with new contents.
        settled = (key if key is None or isinstance(key, _IMMUTABLE) else _copied(key) for key in keys)
        while listed := list(islice(settled, reading.LIST_ROWS)):
            yield listed


def _copied(key: Any) -> Any:
    try:
        return to_bytes(key)
    except TypeError:
        return key  # to be refused in its turn, with its index
