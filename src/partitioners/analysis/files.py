"""Counts the keys of a file. Every key is read as exact text, never as a number or a null."""

import glob
import gzip
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO, Any

import duckdb

from partitioners.analysis import headers
from partitioners.analysis.counts import Database, KeyCounts, closed_on_error, literal
from partitioners.settings.values import quote

_HEAD_LINES = 200
_LONGEST_LINE = 2_000_000
_NOT_UTF8 = "the file is not UTF-8 text. Save it as UTF-8"
# DuckDB always has a separator and a null marker, so these are ones that text does not hold.
_AS_WRITTEN = "auto_detect=false, header=false, nullstr='\x1e\x1f\x1e'"
_NO_SEPARATOR = "'\x1f\x1e\x1f\x1e'"
_SERIALIZED = {
    "string": "encode({0})",
    "hex": "unhex(if(length(trim({0})) % 2, error('odd length of hex'), replace(trim({0}), '0x', '')))",
    "uuid": "encode(trim({0})::UUID::VARCHAR)",
    "int32": "unhex(lpad(hex({1}::INTEGER::BIGINT & 4294967295), 8, '0'))",
    "int64": "unhex(lpad(hex({1}::BIGINT), 16, '0'))",
}


def count_file(
    source: str | os.PathLike[str] | IO[bytes],
    *,
    column: str | None = None,
    count_column: str | None = None,
    key_type: str = "string",
) -> KeyCounts:
    """Count one key a line, or a `column` of CSV, TSV, JSON Lines or Parquet. Any of them may be gzipped."""
    if count_column is not None and column is None:
        raise ValueError("a count column needs a key column too: give --column")
    with closed_on_error(Database()) as database:
        try:
            file = _File(source, database)
            if column is None:
                rows = file.lines()
            else:
                rows = file.reader()([column] if count_column is None else [column, count_column])
            key = "c0" if file.is_binary else _SERIALIZED[key_type].format("c0", _whole("c0", "key", "-"))
            count = "1" if count_column is None else f"{_whole('c1', 'count', '+')}::BIGINT"
            query = f"SELECT {key} AS key, {count} AS n FROM ({rows})"
            try:
                return KeyCounts(database, query)
            except duckdb.Error as error:
                if "parallel" not in str(error):  # which a line break within quotes rules out
                    raise
                return KeyCounts(database, query.replace("parallel=true", "parallel=false"))
        except UnicodeDecodeError:
            raise ValueError(_NOT_UTF8) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the gzip file is damaged: {error}") from None
        except duckdb.Error as error:
            problem = re.split(r"\n\s*(?:Possible|LINE)", str(error).partition("Error: ")[2] or str(error))[0]
            problem = re.sub(r"(?s)(Original Line: [^\n]{0,60}).*\n(?=.*\S)", r"\1. ", problem.strip())
            raise ValueError(_NOT_UTF8 if "nvalid unicode" in problem else problem[:400]) from None


def _whole(cell: str, what: str, sign: str) -> str:
    """Check for a whole number. `1,234` and `1.234` mean different things in different countries."""
    problem = (
        f"'the {what} \"' || left(coalesce({cell}, ''), 40) || '\" is not a plain whole number, such as 1234'"
    )
    is_whole = f"regexp_full_match({cell}, ' *[{sign}]?[0-9]{{1,19}}(\\.00?)? *')"
    may_be_null = f" OR {cell} IS NULL" if what == "key" else ""
    return (
        f"(CASE WHEN {is_whole}{may_be_null} THEN split_part(trim({cell}), '.', 1) ELSE error({problem}) END)"
    )


class _File:
    """Each reader returns a query for the asked columns, as text named c0 and c1."""

    def __init__(self, source: str | os.PathLike[str] | IO[bytes], database: Database) -> None:
        self._database = database
        self.is_binary = False
        if not isinstance(source, str | os.PathLike):
            self._name, self._path = "", self._spool(source)
        else:
            self._name, self._path = os.fspath(source), Path(source).absolute()
            if not self._path.is_file():  # a pipe can be read only once
                with open(source, "rb") as pipe:
                    self._path = self._spool(pipe)
        with self._path.open("rb") as raw:
            opener: Any = gzip.open if raw.read(2) == b"\x1f\x8b" else open
        with opener(self._path, "rb") as content:
            self._start = content.read(5)
            if opener is gzip.open:
                # DuckDB reads a truncated gzip file without a word, and with only one thread.
                content.seek(0)
                self._path = self._spool(content)

    def lines(self) -> str:
        is_table = re.search(r"(?i)\.(csv|tsv|jsonl|ndjson)(\.gz)?$", self._name)
        if is_table or self._is_parquet():
            raise ValueError("this file is a table: name its column of keys with --column")
        self._head()
        options = f"{_AS_WRITTEN}, strict_mode=false, delim={_NO_SEPARATOR}, quote='', escape=''"
        options += ", columns={'c0': 'VARCHAR'}"
        return f"FROM read_csv({self._quoted_path()}, {options}) WHERE c0 >= '!' OR {_has_text('c0')}"

    def reader(self) -> Callable[[list[str]], str]:
        if self._is_parquet():
            return self._parquet
        first = next((line for line in self._head() if line.strip()), None)
        if first is None:
            raise ValueError("the file is empty")
        return self._json_lines if re.match(r'\s*\{\s*["}]', first) else self._table

    def _table(self, columns: list[str]) -> str:
        header = headers.find_header(head := self._head(), columns[0])
        if len({line[len(line.rstrip("\r\n")) :] for line in head} - {""}) > 1:
            # Only DuckDB's strict mode refuses a stray quote, and it wants one kind of line ending.
            with self._path.open(encoding="utf-8-sig") as mixed:
                self._path = self._spool(mixed, "w", encoding="utf-8", newline="")
        width, picked = len(header.names), []
        for number, column in enumerate(columns):
            at = headers.require(column, header.names)
            name, cell = header.names[at], f"t{at}"
            # Spaces around the header's name show that the file pads its cells.
            cell = f"ltrim({cell})" if name != name.lstrip() else cell
            cell = f"rtrim({cell})" if name != name.rstrip() else cell
            picked.append(f"nullif({cell}, '') AS c{number}")
        # One more column than the header has, to catch a separator that should have been quoted.
        cells = [f"t{at}" for at in range(width + 1)]
        options = (
            f"{_AS_WRITTEN}, delim={literal(header.separator)}, quote='\"', escape='\"', null_padding=true"
        )
        options += f", parallel=true, skip={header.skipped}, columns={dict.fromkeys(cells, 'VARCHAR')}"
        key, last = (
            headers.require(columns[0], header.names),
            max(headers.require(c, header.names) for c in columns),
        )
        row = f"concat_ws({literal(header.separator)}, {', '.join(cells)})"
        misfit = f"error('the row \"' || left({row}, 60) || '\" does not have {width} columns')"
        has_text = _has_text(f"concat({', '.join(cells)})")
        check = (
            f"CASE WHEN NOT coalesce(t{key} >= '!', false) AND NOT {has_text} THEN false "
            f"WHEN t{last} IS NULL OR t{width} <> '' THEN {misfit} ELSE true END"
        )
        return f"SELECT {', '.join(picked)} FROM read_csv({self._quoted_path()}, {options}) WHERE {check}"

    def _json_lines(self, columns: list[str]) -> str:
        names: dict[str, None] = {}
        for number, line in enumerate(self._head(), 1):
            try:
                names |= dict.fromkeys(json.loads(line.strip() or "{}").keys())
            except (ValueError, AttributeError, RecursionError):
                raise ValueError(
                    f"line {number} is not a JSON object. JSON Lines has one on each line"
                ) from None
        if self._start.startswith(b"\xef\xbb\xbf"):  # which DuckDB's JSON reader refuses
            with self._path.open("rb") as marked:
                marked.seek(3)
                self._path = self._spool(marked)
        found = [list(names)[headers.require(column, list(names))] for column in columns]
        picked = []
        for number, name in enumerate(found):
            cell = _identifier(name)
            problem = literal(f"{quote(name)} has a decimal, an object or an array, whose exact text is lost")
            check = f"json_type({cell}) IN ('DOUBLE', 'OBJECT', 'ARRAY')" if number == 0 else "false"
            picked.append(f"CASE WHEN {check} THEN error({problem}) ELSE {cell} ->> '$' END AS c{number}")
        types = ", ".join(f"{literal(name)}: 'JSON'" for name in dict.fromkeys(found))
        options = f"format='newline_delimited', columns={{{types}}}"
        return f"SELECT {', '.join(picked)} FROM read_json({self._quoted_path()}, {options})"

    def _parquet(self, columns: list[str]) -> str:
        table = f"read_parquet({self._quoted_path()})"
        types = {name: kind for name, kind, *_ in self._database.rows(f"DESCRIBE FROM {table}")}
        found = [list(types)[headers.require(column, list(types))] for column in columns]
        kind = types[found[0]]
        if not re.fullmatch(r"VARCHAR|BLOB|UUID|U?(TINY|SMALL|BIG)?INT(EGER)?", kind):
            raise ValueError(
                f"the column {quote(found[0])} is {kind}, which has no one form as a key. Cast it"
            )
        self.is_binary = kind == "BLOB"
        casts = ["" if self.is_binary else "::VARCHAR", "::VARCHAR"]
        picked = (f"{_identifier(name)}{casts[number]} AS c{number}" for number, name in enumerate(found))
        return f"SELECT {', '.join(picked)} FROM {table}"

    def _is_parquet(self) -> bool:
        return self._start[:4] == b"PAR1" and not self._start[4:].decode("latin-1").isprintable()

    def _head(self) -> list[str]:
        with self._path.open(encoding="utf-8-sig", newline="") as text:
            lines = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
        if 4 * sum(line.count("\0") for line in lines) > sum(map(len, lines)):  # UTF-16 with no BOM
            raise ValueError(_NOT_UTF8)
        if any(len(line) == _LONGEST_LINE for line in lines):
            raise ValueError(f"a line is longer than {_LONGEST_LINE:,} characters, which is the limit")
        return lines

    def _quoted_path(self) -> str:
        options = "" if self._is_parquet() else ", compression='uncompressed'"
        return f"{literal(glob.escape(str(self._path)))}, hive_partitioning=false{options}"

    def _spool(self, stream: IO[Any], mode: str = "wb", **text: Any) -> Path:
        path = self._database.scratch / f"input-{len(list(self._database.scratch.iterdir()))}"
        with path.open(mode, **text) as copy:
            shutil.copyfileobj(stream, copy)
        return path


def _has_text(cell: str) -> str:
    return f"regexp_matches({cell}, '\\S')"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
