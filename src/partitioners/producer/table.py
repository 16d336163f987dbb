"""Checks the columns of `produce_columns`, and reads them side by side."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain
from typing import Any

from partitioners._native.columns import arrow, integers, objects, times
from partitioners._native.columns.rows import Rows
from partitioners.strategies import reading


class Table:
    """Iterating gives its rows, once."""

    def __init__(
        self, key: Any, value: Any, headers: Mapping[str, Any] | None, timestamp: Any, key_type: object
    ) -> None:
        if key is None and key_type is not None:
            raise TypeError("key_type says how to serialize a column of keys, and none is given as key=")
        key_width = None if key_type is None else reading.key_width(key_type)
        if not isinstance(headers, Mapping | None):
            raise TypeError(f"headers must map each name to a column, and not be a {type(headers).__name__}")
        self.header_names = list(headers or ())
        if not all(isinstance(name, str) and "\0" not in name for name in self.header_names):
            raise TypeError("a header's name must be a str, with no zero character")
        # In the order that `Rows` takes them.
        self._columns = [
            None if given is None else _Column(given, what, key_width if what == "keys" else None)
            for given, what in [(timestamp, arrow.TIMES), (key, "keys"), (value, "values")]
        ]
        self._columns += [
            _Column(given, f"values of header {name!r}") for name, given in (headers or {}).items()
        ]
        self._given = [column for column in self._columns if column]
        if not self._given:
            raise TypeError("produce_columns needs a column, as in key=table['id'] or value=table['json']")
        lengths = {column.what: column.length for column in self._given if column.length is not None}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{length:,} {what}" for what, length in lengths.items())
            raise ValueError(f"the columns differ in length: {found}")
        #: None while only streams could tell.
        self.length = next(iter(lengths.values()), None)
        for column in self._given:
            column.check_items()

    def __iter__(self) -> Iterator[Rows]:
        done = 0
        while length := min(lefts := [column.left() for column in self._given]):
            yield Rows(length, *(column.take(length) if column else None for column in self._columns))
            done += length
        if any(lefts):
            ended, longer = self._given[lefts.index(0)], self._given[lefts.index(max(lefts))]
            raise ValueError(f"the columns differ in length: {done:,} {ended.what}, and more {longer.what}")
        self.length = done


class _Column:
    def __init__(self, given: Any, what: str, key_width: int | None = None) -> None:
        if isinstance(given, Mapping | set | frozenset):
            raise TypeError(f"{what} must be a column with rows in order, not a {type(given).__name__}")
        if key_width is not None:
            reading.check_integers(given)
        elif what != arrow.TIMES:
            reading.check_strings(given, what)
        else:
            reading.check_shape(given, what)
            if reading.kind_of(given) not in "iuMO":
                raise arrow.not_times(given.dtype)
        self._given, self.what, self._key_width = given, what, key_width
        self.length = len(given) if isinstance(given, Sized) else None
        self._blocks: Iterator[Sized] | None = None
        self._block: Sized = ()
        self._position = 0

    def check_items(self) -> None:
        """Raise for the first bad item, if the column can be read twice."""
        if isinstance(self._given, list | tuple | range) or hasattr(self._given, "__array__"):
            deque(self._open(), maxlen=0)

    def left(self) -> int:
        """Return how many rows can be taken at once, which is 0 only at the end."""
        if self._position == len(self._block):
            self._blocks = self._blocks or filter(len, self._open())
            self._block, self._position = next(self._blocks, ()), 0
        return len(self._block) - self._position

    def take(self, length: int) -> tuple[Sized, int]:
        self._position += length
        return self._block, self._position - length

    def _open(self) -> Iterable[Sized]:
        if self._key_width is None:
            chunks = reading.chunks(self._given, self.what)
        else:
            chunks = reading.integer_chunks(self._given, self._key_width)
        if self.what == arrow.TIMES:
            return times.from_objects(self._items()) if chunks is None else times.from_chunks(chunks)
        return objects.blocks(self._items(), self.what) if chunks is None else chunks

    def _items(self) -> Any:
        if self._key_width is not None:
            return chain.from_iterable(integers.from_objects(reading.items(self._given), self._key_width))
        if reading.is_array(self._given) and reading.kind_of(self._given) == "M":
            return chain.from_iterable(map(_milliseconds, reading.slices(self._given)))
        return reading.items(self._given)


def _milliseconds(dates: Any) -> Any:
    """List a NumPy or pandas column of dates, with 0 for NaT."""
    plain = dates.to_numpy("datetime64[ms]") if reading.is_pandas(dates) else dates.astype("datetime64[ms]")
    numbers = plain.astype("int64")
    numbers[plain != plain] = 0
    return numbers.tolist()
