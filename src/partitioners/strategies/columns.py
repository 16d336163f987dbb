"""`partition_many`: places a column of keys, and shares its rows among threads."""

import sys
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from partitioners._native.columns import arrow, integers, objects
from partitioners._native.columns.bulk import ColumnPlacer
from partitioners._native.columns.chunks import ChunkPlacer
from partitioners._native.rules.rule import Rule
from partitioners.settings import values
from partitioners.strategies import reading

_MOST_THREADS = 1024
_MOST_HELD_CHUNKS = 64
# Fewer rows are not worth a thread. More would keep Ctrl-C waiting.
_FEWEST_ROWS, _MOST_ROWS = 1 << 15, 1 << 20


def place(rule: Rule, keys: Any, partitions: int, threads: int, key_type: object) -> "array[int]":
    if type(threads) is not int or threads != 1:
        threads = values.integer("threads", threads, least=1, most=_MOST_THREADS)
    placer = ColumnPlacer(rule, partitions)
    if key_type is None and type(keys) in (list, tuple):
        placer.reserve(len(keys))
        placer.add_objects(keys)
        return placer.result()
    if key_type is None:
        width = None
        reading.check_strings(keys, "keys")
        chunks = reading.padded_chunks(keys) or reading.chunks(keys, "keys")
    else:
        width = reading.key_width(key_type)
        reading.check_integers(keys)
        chunks = reading.integer_chunks(keys, width)
    if hasattr(type(keys), "__len__") and not isinstance(keys, range):
        placer.reserve(len(keys))
    if chunks is None:
        _add_objects(placer, keys, width)
    elif threads > 1 and placer.is_parallel:
        _add_in_parallel(placer, chunks, threads)
    else:
        for chunk in chunks:
            rows = ChunkPlacer(placer, chunk)
            for first in range(0, len(chunk), _MOST_ROWS):
                end = min(first + _MOST_ROWS, len(chunk))
                if not rows.fill(first, end, True):
                    rows.finish(first, end)
    return placer.result()


def _add_objects(placer: ColumnPlacer, keys: Any, width: int | None) -> None:
    if width is not None:
        for serialized in integers.from_objects(reading.items(keys), width):
            placer.add_objects(serialized)
    elif (held := reading.object_array(keys)) is not None:
        placer.add_objects(held, sys.modules["pandas"].isna if reading.is_pandas(keys) else None)
    elif reading.is_array(keys):
        for listed in reading.listed(keys):
            placer.add_objects(listed)
    else:
        rest = iter(keys)
        while listed := objects.settled(rest, reading.LIST_ROWS):
            placer.add_objects(listed)


def _add_in_parallel(placer: ColumnPlacer, chunks: Iterable[arrow.Chunk], threads: int) -> None:
    from concurrent.futures import ThreadPoolExecutor  # it takes longer to import than the package does

    with ThreadPoolExecutor(threads, "partitioners-many") as pool:
        for group in _groups(chunks, threads * _MOST_ROWS * 8):
            size = min(max(-(-sum(map(len, group)) // threads), _FEWEST_ROWS), _MOST_ROWS)
            # All the room is made first, since the result must not move while threads write to it.
            slices = [
                (rows, first, min(first + size, len(rows)))
                for rows in [ChunkPlacer(placer, chunk) for chunk in group]
                for first in range(0, len(rows), size)
            ]
            filled = pool.map(lambda each: each[0].fill(each[1], each[2], False), slices)
            for (rows, first, end), finished in zip(slices, filled, strict=True):
                if not finished:
                    rows.finish(first, end)


def _groups(chunks: Iterable[arrow.Chunk], rows: int) -> Iterator[list[arrow.Chunk]]:
    group, left = [], rows
    for chunk in chunks:
        group.append(chunk)
        left -= len(chunk)
        if left <= 0 or len(group) == _MOST_HELD_CHUNKS:
            yield group
            group, left = [], rows
    yield group
