"""`partition_many`: tells what kind of column it was given, and shares its rows among threads."""

from array import array
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from partitioners._native import arrow
from partitioners._native.bulk import Placement
from partitioners._native.rule import Rule
from partitioners.records import Data
from partitioners.strategies import values

_MOST_THREADS = 1024
_LIST_ROWS = 4096
# Fewer rows are not worth a thread. More would keep Ctrl-C waiting.
_FEWEST_ROWS, _MOST_ROWS = 1 << 15, 1 << 20


def place(rule: Rule, keys: Any, partitions: int, threads: int) -> "array[int]":
    threads = values.integer("threads", threads, least=1, most=_MOST_THREADS)
    placement = Placement(rule, partitions)
    chunks = _arrow_chunks(keys)
    if chunks is None:
        for listed in _lists(keys):
            placement.add_list(listed)
    elif threads > 1 and placement.is_parallel:
        with ThreadPoolExecutor(threads, "partitioners-many") as pool:
            for chunk in chunks:
                _add_in_parallel(placement, chunk, pool, threads)
    else:
        for chunk in chunks:
            _add(placement, chunk)
    return placement.result


def _add(placement: Placement, chunk: arrow.Chunk) -> None:
    base = placement.extend(len(chunk))
    for rows in _slices(chunk, _MOST_ROWS):
        if not placement.fill(chunk, base, *rows, True):
            placement.finish(chunk, base, *rows)


def _add_in_parallel(
    placement: Placement, chunk: arrow.Chunk, pool: ThreadPoolExecutor, threads: int
) -> None:
    if len(chunk) <= _FEWEST_ROWS:
        return _add(placement, chunk)
    base = placement.extend(len(chunk))
    slices = _slices(chunk, min(max(-(-len(chunk) // threads), _FEWEST_ROWS), _MOST_ROWS))
    filled = pool.map(lambda rows: placement.fill(chunk, base, rows[0], rows[1], False), slices)
    for rows, finished in zip(slices, filled, strict=True):
        if not finished:
            placement.finish(chunk, base, *rows)


def _slices(chunk: arrow.Chunk, size: int) -> list[tuple[int, int]]:
    return [(first, min(first + size, len(chunk))) for first in range(0, len(chunk), size)]


def _arrow_chunks(keys: Any) -> Iterable[arrow.Chunk] | None:
    if type(keys).__module__.startswith("pyarrow") and hasattr(keys, "validate"):
        keys.validate()  # only pyarrow knows its buffers' sizes, and so whether a last offset is too large
    try:
        if hasattr(type(keys), "__arrow_c_array__"):
            return arrow.array_chunks(*keys.__arrow_c_array__())
        if hasattr(type(keys), "__arrow_c_stream__"):
            return arrow.stream_chunks(keys.__arrow_c_stream__())
    except ImportError:  # pandas without pyarrow
        pass
    return None


def _lists(keys: Any) -> Iterator[list[Data]]:
    if isinstance(keys, str | bytes | bytearray | memoryview):
        raise TypeError("partition_many takes many keys: put this one in a list, or call partition")
    if getattr(keys, "ndim", 1) != 1:
        raise TypeError(f"partition_many takes one column of keys, not {keys.ndim} dimensions")
    if getattr(getattr(keys, "dtype", None), "kind", "O") in "biufcmM":
        raise TypeError(f"keys must be strings or bytes, not {keys.dtype}. {arrow.NOT_TEXT}")
    if type(keys) is list:
        yield keys
    elif hasattr(keys, "to_numpy") and hasattr(
        keys, "isna"
    ):  # pandas, which marks a missing key in three ways
        yield from _lists(keys.to_numpy(dtype=object, na_value=None))
    elif hasattr(keys, "__array_interface__"):
        yield from (keys[first : first + _LIST_ROWS].tolist() for first in range(0, len(keys), _LIST_ROWS))
    else:
        # A reader may yield one buffer again and again, with new contents.
        settled = (bytes(key) if isinstance(key, bytearray | memoryview) else key for key in keys)
        while listed := list(islice(settled, _LIST_ROWS)):
            yield listed
