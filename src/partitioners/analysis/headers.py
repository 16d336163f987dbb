"""Finds the header, the separator and the named columns in the first lines of a table."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from partitioners.settings.values import quote

_SEPARATORS = (",", ";", "\t", "|", " ")


@dataclass(frozen=True)
class Header:
    separator: str
    #: How many rows come before the first record.
    skipped: int
    names: list[str]


def position_of(column: str, names: Sequence[str]) -> int | None:
    """Find a column by its exact name, or else whatever its letter case and spacing."""
    exact = [at for at, name in enumerate(names) if name.strip() == column.strip()]
    found = exact or [
        at for at, name in enumerate(names) if name.strip().casefold() == column.strip().casefold()
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {quote(column)}. Rename all but one")
    return found[0] if found else None


def require(column: str, names: Sequence[str]) -> int:
    position = position_of(column, names)
    if position is None:
        listed = ", ".join(quote(name) for name in names[:12])
        raise ValueError(f"there is no column {quote(column)}. The columns are {listed}")
    return position


def find_header(lines: list[str], column: str) -> Header:
    """The header is the first line that has the column and is as wide as the record under it."""
    if column.strip().isdecimal() and (numbered := _numbered(lines)) and int(column) <= len(numbered.names):
        return numbered
    candidates: list[tuple[bool, Header]] = []
    for separator in _SEPARATORS:
        rows = _rows(lines, separator)
        for (skipped, names), (_, below) in zip(rows, [*rows[1:], (0, [])], strict=False):
            at = position_of(column, names)
            if at is None:
                continue
            fits = not below or len(below) == len(names)
            if fits and _filled(names) < _filled(below) and position_of(column, below) is not None:
                continue  # a title that a spreadsheet has padded
            if fits and not candidates and position_of(column, below) not in (None, at):
                raise ValueError(
                    f"rows {skipped} and {skipped + 1} could each be the header. Remove the title"
                )
            candidates.append((fits, Header(separator, skipped, names)))
    if not candidates:
        require(column, max((_rows(lines, each)[0][1] for each in _SEPARATORS[:4]), key=len))
    # A real separator beats a space, which a title has too, and a table beats a line that is only the name.
    fits, best = min(
        candidates, key=lambda c: (c[1].separator == " ", not c[0], len(c[1].names) == 1, c[1].skipped)
    )
    for rival_fits, rival in candidates:
        is_level = (rival_fits, rival.skipped) == (fits, best.skipped) and rival.separator != " "
        if is_level and len(rival.names) > 1 and rival != best:
            raise ValueError(
                f"columns may be separated by {best.separator!r} or {rival.separator!r}. Use only one"
            )
    return best


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _numbered(lines: list[str]) -> Header | None:
    """A table with no header, whose columns are named 1, 2 and so on."""
    for separator in _SEPARATORS:
        widths = {len(cells) for _, cells in _rows(lines, separator)}
        if len(widths) == 1 and (width := widths.pop()) > 1:
            return Header(separator, 0, [str(number + 1) for number in range(width)])
    return None


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator)
    try:
        rows = [(number, cells) for number, cells in enumerate(reader, 1) if "".join(cells).strip()]
    except csv.Error:
        rows = []
    return rows or [(0, [])]
