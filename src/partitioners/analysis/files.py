"""Counts the keys of a file. Every key is read as exact text, and what has two readings is refused."""

import gzip
import os
import re
import zipfile
import zlib
from typing import IO, Any

import duckdb

from partitioners.analysis.counts import Database, KeyCounts, closed_on_error, literal
from partitioners.analysis.readers import File, refusal
from partitioners.settings.values import quote

_NOT_TEXT = (
    "the file is not {} text, nor Parquet or .xlsx. Name its --encoding, such as cp1252 or utf-16-le. "
    "If the keys are binary, plan with --topic"
)
_SERIALIZED = {
    "string": "encode({0})",
    "hex": "unhex(if(length(trim({0})) % 2, error('odd length of hex'), replace(trim({0}), '0x', '')))",
    "uuid": "encode(trim({0})::UUID::VARCHAR)",
    "int32": "unhex(lpad(hex({1}::INTEGER::BIGINT & 4294967295), 8, '0'))",
    "int64": "unhex(lpad(hex({1}::BIGINT), 16, '0'))",
}
# openpyxl raises the last two for a missing part and for broken XML.
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, KeyError, SyntaxError)
_NOT_WHOLE = "is not a whole number, such as 1234. Correct or remove its row"
_TOTAL = r"\W*((grand |sub)?total(e|t|s| g.n.ral)?|sum(me|a)?|gesamt\w*|ergebnis|итого?|[合总総][计計])"


def count_file(
    source: str | os.PathLike[str] | IO[bytes], *, key_type: str = "string", **options: Any
) -> KeyCounts:
    """Count one key a line, or a `column` of a table. The options are those of `partitioners plan`."""
    with closed_on_error(Database()) as database:
        file = File(database, **options)
        not_text = ValueError(_NOT_TEXT.format(file.encoding or "UTF-8"))
        try:
            cells, table = file.read(source)
            if file.null:
                cells[0] = f"if({cells[0]}::VARCHAR = {literal(file.null)}, NULL, {cells[0]})"
            rows = f"(SELECT {', '.join(f'{cell} AS c{at}' for at, cell in enumerate(cells))} FROM {table})"
            key = _SERIALIZED[key_type].format("c0", f"if(c0 IS NULL, NULL, {_whole('c0', '-')})")
            key = "c0" if database.row(f"DESCRIBE {rows}")[1] == "BLOB" else key
            count = f"{_whole('c1', '+')}::BIGINT" if cells[1:] else "1"
            counts = _count(database, key, count, rows, file.decimal_mark)
        except UnicodeError:
            raise not_text from None
        except _DAMAGED as error:
            raise ValueError(f"the file is damaged, or is an archive to unpack first: {error}") from None
        except duckdb.Error as error:
            problem = re.split(r"\n\s*(?:Possible|LINE)", str(error).partition("Error: ")[2] or str(error))[0]
            problem = re.sub(r"(?s)(Original Line: [^\n]{0,60}).*\n(?=.*\S)", r"\1. ", problem.strip())
            problem = re.sub(r' in file "[^"]*",', "", problem)
            problem += " If tabs separate its cells, give --verbatim" * ("unterminated quote" in problem)
            problem += ". Quote its cells, or export CSV" * ("Expected Number of Columns" in problem)
            raise not_text if "nvalid unicode" in problem else ValueError(problem[:400]) from None
        if file.may_have_total and not file.verbatim:
            _refuse_total(file, counts)
        return counts


def _count(database: Database, key: str, count: str, rows: str, mark: str | None) -> KeyCounts:
    try:
        return KeyCounts(database, f"SELECT {key} AS key, {count} AS n FROM {rows}")
    except duckdb.Error as error:
        if "parallel" in str(error) and "parallel=true" in rows:  # which a quoted line break rules out
            return _count(database, key, count, rows.replace("parallel=true", "parallel=false"), mark)
        if _NOT_WHOLE not in str(error) or not count.startswith(_whole("c1", "+")):
            raise
    # `1,234` and `1.234` mean different things in different countries, unless another count shows which.
    rows, point, comma = rows.replace("parallel=true", "parallel=false"), _number("."), _number(",")
    fits = f"count({point}) - count({comma}), min(c1) FILTER ({point} <> {comma})"
    lead, doubtful = database.row(f"SELECT {fits} FROM {rows}")
    if doubtful and not lead and not mark:
        raise ValueError(f"the count {quote(doubtful)} has two readings. Give --decimal-mark '.' or ','")
    number = _number(mark or ("," if lead < 0 else "."))
    count = f"if({number} % 1 = 0, {number}::BIGINT, {refusal('c1', _NOT_WHOLE)})"
    return _count(database, key, count, rows, mark)


def _whole(cell: str, sign: str) -> str:
    is_whole = f"regexp_full_match({cell}, ' *[{sign}]?[0-9]{{1,19}}(\\.00?)? *')"
    return f"if({is_whole}, split_part({cell}, '.', 1), {refusal(cell, _NOT_WHOLE)})"


def _number(mark: str) -> str:
    """The count where `mark` is the decimal mark, or null if it is not written so."""
    group = f"[{',.'.replace(mark, '')} '\u2019\u00a0\u202f]"
    grouped, fraction = rf"[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d", rf"([{mark}]\d+)?"
    form = rf" *\+?(\d+{fraction}([eE][+-]?\d+)?|{grouped}{fraction}) *"
    plain = f"replace(regexp_replace(c1, {literal(group)}, '', 'g'), ',', '.')"
    return f"if(regexp_full_match(c1, {literal(form)}), try_cast({plain} AS DECIMAL(38, 18)), NULL)"


def _refuse_total(file: File, counts: KeyCounts) -> None:
    """A total is known by its label, or by equalling all other rows and being last, keyless or "All"."""
    row = file.last_line if re.match(rf'(?i){_TOTAL}[":]*[,;|\t]', file.last_line) else None
    if file.count_column and counts.distinct_keys > 1:
        key, records = counts.top(1)[0]
        label, half = key.decode(errors="replace"), (counts.records + counts.keyless) / 2
        is_last = re.search(r"\b" + r"\W?".join(f"{half:.0f}") + r"\b", file.last_line)
        is_rollup = counts.records in (counts.keyless * levels for levels in (1, 2, 3))
        is_sum = is_rollup or (half == records and (is_last or re.match(r"(?i)(all|overall)\b", label)))
        if is_sum and counts.distinct_keys > 2:
            row = "the row with no key" if is_rollup else label
        elif re.fullmatch(rf"(?i)(.* )?{_TOTAL}:?", label) and records > half / 2:
            row = label
    if row:
        raise ValueError(f"{quote(row)} looks like a total. Remove all totals, or give --verbatim")
