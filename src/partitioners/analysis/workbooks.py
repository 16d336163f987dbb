"""Writes an Excel sheet as CSV, so that its title, header and total are treated as they are there."""

import csv
import re
import warnings
import zipfile
from itertools import chain, islice
from typing import IO, Any

import openpyxl
from openpyxl.utils import column_index_from_string

from partitioners.settings.values import quote

#: Begins a date, a fraction or an error, which may be in any column but that of the keys.
INEXACT = "\x1e"
#: Stands in the second row of a merged cell, which would otherwise read as empty.
MERGED = INEXACT + "merged"
_MOST_MIB = 256
_MOST_COLUMNS = 1000


def write_sheet(workbook: IO[bytes], text: IO[str], name: str | None, column: str) -> None:
    if sum(part.file_size for part in zipfile.ZipFile(workbook).infolist()) > _MOST_MIB << 20:
        raise ValueError(f"the workbook unpacks to over {_MOST_MIB} MiB, which is the limit. Save it as CSV")
    with warnings.catch_warnings(action="ignore"):  # of styles and charts
        book, heads = openpyxl.load_workbook(workbook, read_only=True, data_only=True), {}
        for sheet in book:
            sheet.reset_dimensions()  # which some programs state wrongly
            heads[sheet.title] = list(islice(sheet.values, 200))
        titles = [title for title in heads if _fold(column) in map(_fold, chain(*heads[title]))]
        titles = (titles if not column.isdecimal() else []) or [title for title in heads if heads[title]]
        titles = titles if name is None else [title for title in heads if _fold(title) == _fold(name)]
        if len(titles) != 1:
            raise ValueError(f"give --sheet one of {', '.join(map(quote, titles or heads))}")
        filled = (at for row in heads[titles[0]] for at, value in enumerate(row, 1) if value is not None)
        if (width := max(filled, default=1)) > _MOST_COLUMNS:
            raise ValueError(
                f"the sheet has over {_MOST_COLUMNS:,} columns, which is the limit. Save it as CSV"
            )
        with book[titles[0]]._get_source() as xml:  # openpyxl tells of merged cells only if it loads all
            spans = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(?!\2")\d+"', xml.read())
        merged = {(int(top) + 1, column_index_from_string(left.decode())) for left, top in spans}
        csv.writer(text, lineterminator="\n").writerows(
            (MERGED if (number, at) in merged else _shown(cell) for at, cell in enumerate(row, 1))
            for number, row in enumerate(book[titles[0]].iter_rows(max_row=1 << 20, max_col=width), 1)
        )


def _fold(name: object) -> str:
    return str(name).strip().casefold()


def _shown(cell: Any) -> str:
    if cell.value is None or cell.data_type == "s":
        return cell.value or ""
    if cell.data_type == "n" and cell.value % 1 == 0 and abs(cell.value) < 1e15:  # Excel keeps 15 digits
        return str(int(cell.value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return f"{INEXACT}{cell.value}"
