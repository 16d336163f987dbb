"""Tells what kind of column it was given, and opens it as Arrow chunks or as lists."""

from collections.abc import Iterable, Iterator
from typing import Any

from partitioners._native.columns import arrow

LIST_ROWS = 4096


def check_shape(column: Any, what: str) -> None:
    """`what` names the column's items in an error, as in "keys"."""
    if isinstance(column, str | bytes | bytearray | memoryview) or not (
        _is_arrow(column) or hasattr(column, "__iter__") or hasattr(column, "__getitem__")
    ):
        raise TypeError(
            f"expected a column of {what}, not one {type(column).__name__}: put this one in a list, "
            "once for each row"
        )
    if getattr(column, "ndim", 1) != 1:
        raise arrow.not_one_column(what)


def check_strings(column: Any, what: str) -> None:
    check_shape(column, what)
    if kind_of(column) in "biufcmM":
        raise arrow.not_strings(what, column.dtype)


def kind_of(column: Any) -> str:
    """Return NumPy's letter for the items' type, which is "O" for a column that does not tell."""
    return getattr(getattr(column, "dtype", None), "kind", "O")


def arrow_chunks(column: Any, what: str) -> Iterable[arrow.Chunk] | None:
    """Return None for a column that has to be read as Python objects."""
    dtype = getattr(column, "dtype", None)
    # pandas would copy any other column, and cut bytes at a zero. Polars exports an object's address.
    if (is_pandas(column) and getattr(dtype, "storage", None) != "pyarrow") or str(dtype) == "Object":
        return None
    if type(column).__module__.startswith("pyarrow") and hasattr(column, "validate"):
        column.validate()  # only pyarrow knows its buffers' sizes, and so whether a last offset is too large
    if hasattr(type(column), "__arrow_c_array__"):
        schema, array = column.__arrow_c_array__()
        return arrow.array_chunks(schema, array, what)
    if hasattr(type(column), "__arrow_c_stream__"):
        return arrow.stream_chunks(column.__arrow_c_stream__(), what)
    return None


def is_pandas(column: object) -> bool:
    return hasattr(column, "isna") and hasattr(column, "to_numpy")


def is_array(column: object) -> bool:
    return is_pandas(column) or hasattr(column, "__array_interface__")


def slices(array: Any) -> Iterator[Any]:
    """Cut a NumPy or pandas column by position."""
    column = getattr(array, "array", array) if is_pandas(array) else array
    return (column[first : first + LIST_ROWS] for first in range(0, len(column), LIST_ROWS))


def listed(array: Any) -> Iterator[list[Any]]:
    """Yield the items of a NumPy or pandas column, with None for those that are missing."""
    for part in slices(array):
        if is_pandas(part):  # which marks a missing item in three ways
            yield [
                None if missing else item for item, missing in zip(part.tolist(), part.isna(), strict=True)
            ]
        else:
            yield part.tolist()


def _is_arrow(column: object) -> bool:
    return hasattr(type(column), "__arrow_c_array__") or hasattr(type(column), "__arrow_c_stream__")
