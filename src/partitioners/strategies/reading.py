"""Tells what kind of column it was given, and opens it as chunks or as lists."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from partitioners._native.columns import arrays, arrow, integers
from partitioners._native.rules.spans import to_bytes
from partitioners.settings import values

LIST_ROWS = 4096
_ARRAY_ROWS = 1 << 20
_CACHED_BYTES = 1 << 18


class _Traits:
    """What a type of column offers. Asking for an attribute that is not there costs as much as 50 keys."""

    def __init__(self, kind: type) -> None:
        self.has_stream, self.has_array = (
            hasattr(kind, "__arrow_c_stream__"),
            hasattr(kind, "__arrow_c_array__"),
        )
        is_arrow = self.has_stream or self.has_array
        is_listable = hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")
        self.is_column = (is_arrow or is_listable) and not issubclass(
            kind, str | bytes | bytearray | memoryview
        )
        self.has_dimensions = hasattr(kind, "ndim")
        self.is_pandas = hasattr(kind, "isna") and hasattr(kind, "to_numpy")
        self.is_array = self.is_pandas or hasattr(kind, "__array_interface__")
        # A subclass may mask items, or read them in its own way.
        self.is_plain_array = (kind.__module__, kind.__name__) == ("numpy", "ndarray")
        self.has_levels = self.is_pandas and hasattr(kind, "levels")
        self.is_polars = kind.__module__.startswith("polars")
        self.can_validate = kind.__module__.startswith("pyarrow") and hasattr(kind, "validate")


_traits_of: Callable[[type], _Traits] = functools.lru_cache(maxsize=64)(_Traits)


def check_shape(column: Any, what: str) -> None:
    """`what` names the column's items in an error, as in "keys"."""
    traits = _traits_of(type(column))
    if not traits.is_column:
        raise TypeError(
            f"expected a column of {what}, not one {type(column).__name__}: put this one in a list, "
            "once for each row"
        )
    if traits.has_levels or (traits.has_dimensions and column.ndim != 1):
        raise arrow.not_one_column(what)


def check_strings(column: Any, what: str) -> None:
    check_shape(column, what)
    if kind_of(column) in "biufcmM":
        raise arrow.not_strings(what, column.dtype)


def check_integers(column: Any) -> None:
    check_shape(column, "keys")
    if kind_of(column) not in "iuO":
        raise arrow.not_integers(column.dtype)


def key_width(key_type: object) -> int:
    """Read a `key_type`: a name, or the function of `partitioners.keys` that has it."""
    is_ours = any(key_type is each for each in (integers.int16, integers.int32, integers.int64))
    name = getattr(key_type, "__name__", None) if is_ours else key_type
    width = integers.WIDTHS.get(name.strip().lower()) if isinstance(name, str) else None
    if width is None:
        raise ValueError(
            f"key_type must be 'int16', 'int32', 'int64' or 'text', not {values.quote(key_type)}. "
            "It says how the topic's writers serialize an integer"
        )
    return width


def kind_of(column: Any) -> str:
    """Return NumPy's letter for the items' type, which is "O" for a column that does not tell."""
    if _traits_of(type(column)).is_polars:  # whose types have no letter, and are slow to say so
        return "O"
    return getattr(getattr(column, "dtype", None), "kind", "O")


def chunks(column: Any, what: str) -> Iterable[arrow.Chunk] | None:
    """Return None for a column that has to be read as Python objects."""
    traits = _traits_of(type(column))
    if traits.is_pandas:
        # pandas would copy any other column to export it, and cut bytes at a zero.
        if getattr(column.dtype, "storage", None) != "pyarrow":
            return None if what in (arrow.TIMES, arrow.INTEGERS) else _categories(column, what)
        return chunks(getattr(column, "array", column).__arrow_array__(), what)
    if traits.can_validate:
        column.validate()  # only pyarrow knows its buffers' sizes, and so whether a last offset is too large
    elif traits.is_polars and str(getattr(column, "dtype", None)) == "Object":
        return None  # it would export each object's address
    # A column that has both may have several chunks, which only its stream can give.
    if traits.has_stream:
        return arrow.stream_chunks(column.__arrow_c_stream__(), what)
    if traits.has_array:
        schema, array = column.__arrow_c_array__()
        return arrow.array_chunks(schema, array, what)
    return None


def integer_chunks(column: Any, width: int) -> Iterable[arrow.Chunk] | None:
    """Serialize a column of integers. Return None for one that has to be read as Python objects."""
    found = chunks(column, arrow.INTEGERS)
    if found is None and is_array(column) and kind_of(column) in "iu":
        found = map(_integers, slices(column, _ARRAY_ROWS))
    return None if found is None else integers.from_chunks(found, width)


def padded_chunks(column: Any) -> Iterable[arrow.Chunk] | None:
    """Open a NumPy array of the type S or U as keys. Return None for any other column."""
    if not _traits_of(type(column)).is_plain_array or column.dtype.kind not in "SU" or not column.itemsize:
        return None
    return map(_padded, slices(column, -(-_CACHED_BYTES // column.itemsize)))


def is_pandas(column: object) -> bool:
    return _traits_of(type(column)).is_pandas


def is_array(column: object) -> bool:
    return _traits_of(type(column)).is_array


def slices(array: Any, rows: int = LIST_ROWS) -> Iterator[Any]:
    """Cut a NumPy or pandas column by position."""
    column = getattr(array, "array", array) if is_pandas(array) else array
    return (column[first : first + rows] for first in range(0, len(column), rows))


def listed(array: Any) -> Iterator[list[Any]]:
    """Yield the items of a NumPy or pandas column, with None for those that are missing."""
    for part in slices(array):
        if is_pandas(part):  # which marks a missing item in three ways
            yield [
                None if missing else item for item, missing in zip(part.tolist(), part.isna(), strict=True)
            ]
        else:
            yield part.tolist()


def items(column: Any) -> Iterable[Any]:
    return chain.from_iterable(listed(column)) if is_array(column) else column


def object_array(column: Any) -> Any:
    """Return the contiguous NumPy array of objects that a column holds, or None."""
    if is_pandas(column) and kind_of(column) == "O":
        held = getattr(column, "array", column)
        if isinstance(held, sys.modules["pandas"].arrays.NumpyExtensionArray):
            column = sys.modules["numpy"].asarray(held)
    is_plain = _traits_of(type(column)).is_plain_array
    return column if is_plain and column.dtype.kind == "O" and column.flags.c_contiguous else None


def _integers(part: Any) -> arrow.Chunk:
    numpy = sys.modules["numpy"]
    plain = getattr(part.dtype, "numpy_dtype", part.dtype)
    if is_pandas(part):
        plain = getattr(plain, "subtype", plain)  # of a sparse column
        missing, part = part.isna(), part.to_numpy(plain, na_value=0)
    else:
        missing = getattr(part, "mask", numpy.False_)
    validity = numpy.packbits(~missing, bitorder="little").tobytes() if missing.any() else None
    return arrays.integers(numpy.require(part, plain.newbyteorder("="), "CAE"), validity)


def _padded(part: Any) -> arrow.Chunk:
    plain = sys.modules["numpy"].require(part, part.dtype.newbyteorder("="), "CA")
    data = plain.view("u1") if part.dtype.kind == "S" else arrays.narrowed(plain.view("u4"))
    if data is None:
        return arrays.packed(map(to_bytes, part.tolist()))
    return arrays.padded(memoryview(data).cast("B", (len(part), len(data) // len(part))))


def _categories(column: Any, what: str) -> list[arrow.Chunk] | None:
    """Open a pandas column of categories, unless reading its items would be quicker, or must refuse one."""
    held = getattr(column, "array", column)
    names = getattr(held, "categories", None)
    if names is None or len(names) > len(held) or kind_of(names) not in "OU":
        return None
    opened = list(chunks(names, what) or ())
    if len(opened) != 1:
        try:
            opened = [arrays.packed(str.encode(n) if isinstance(n, str) else n for n in names.tolist())]
        except (TypeError, UnicodeEncodeError):
            return None
    return [arrays.categories(sys.modules["numpy"].require(held.codes, None, "CA"), opened[0])]
