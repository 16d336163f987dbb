"""`partition_many`: tells what kind of column it was given, and shares its rows among threads."""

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

_MOST_THREADS = 1024
_LIST_ROWS = 4096
_IMMUTABLE = (bytes, str)
_MOST_HELD_CHUNKS = 64
# Fewer rows are not worth a thread. More would keep Ctrl-C waiting.
_FEWEST_ROWS, _MOST_ROWS = 1 << 15, 1 << 20


def place(rule: Rule, keys: Any, partitions: int, threads: int) -> "array[int]":
    threads = values.integer("threads", threads, least=1, most=_MOST_THREADS)
    if isinstance(keys, str | bytes | bytearray | memoryview):
        raise TypeError("partition_many takes many keys: put this one in a list, or call partition")
    if getattr(keys, "ndim", 1) != 1:
        raise TypeError("partition_many takes one column of keys. Select it, as in table['key']")
    if getattr(getattr(keys, "dtype", None), "kind", "O") in "biufcmM":
        raise TypeError(f"keys must be strings or bytes, not {keys.dtype}. {arrow.NOT_TEXT}")
    placer = ColumnPlacer(rule, partitions)
    chunks = _arrow_chunks(keys)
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


def _arrow_chunks(keys: Any) -> Iterable[arrow.Chunk] | None:
    dtype = getattr(keys, "dtype", None)
    # pandas would copy any other column, and cut bytes at a zero. Polars exports an object's address.
    if (_is_pandas(keys) and getattr(dtype, "storage", None) != "pyarrow") or str(dtype) == "Object":
        return None
    if type(keys).__module__.startswith("pyarrow") and hasattr(keys, "validate"):
        keys.validate()  # only pyarrow knows its buffers' sizes, and so whether a last offset is too large
    if hasattr(type(keys), "__arrow_c_array__"):
        return arrow.array_chunks(*keys.__arrow_c_array__())
    if hasattr(type(keys), "__arrow_c_stream__"):
        return arrow.stream_chunks(keys.__arrow_c_stream__())
    return None


def _is_pandas(keys: object) -> bool:
    return hasattr(keys, "isna") and hasattr(keys, "to_numpy")


def _lists(keys: Any) -> Iterator[list[Data]]:
    if type(keys) is list:
        yield keys
    elif _is_pandas(keys):  # which marks a missing key in three ways
        column = getattr(keys, "array", keys)
        for first in range(0, len(column), _LIST_ROWS):
            part = column[first : first + _LIST_ROWS]
            yield [None if missing else key for key, missing in zip(part.tolist(), part.isna(), strict=True)]
    elif hasattr(keys, "__array_interface__"):
        yield from (keys[first : first + _LIST_ROWS].tolist() for first in range(0, len(keys), _LIST_ROWS))
    else:
        # A reader may yield one buffer again and again, with new contents.
        settled = (key if key is None or isinstance(key, _IMMUTABLE) else _copied(key) for key in keys)
        while listed := list(islice(settled, _LIST_ROWS)):
            yield listed


def _copied(key: Any) -> Any:
    try:
        return to_bytes(key)
    except TypeError:
        return key  # to be refused in its turn, with its index
