"""Turns a file into a query: an expression for the key, perhaps one for the count, and their FROM clause."""

import glob
import gzip
import json
import os
import re
import shlex
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any

from partitioners.analysis import layouts
from partitioners.analysis.counts import Database, literal
from partitioners.settings.values import quote

Query = tuple[list[str], str]
_LONGEST_LINE = 2_000_000
_HEAD_ROWS = 200
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
# What SQL shells, the console consumer and kcat print beside their records.
_REMARK = re.compile(
    r"(\(\d+ rows?( affected)?\)|\d+ rows? selected\.|\\\.)\s*$"
    r"|Processed a total of \d+ mes|% (Reached end|Auto-select)|\[[-\d]{10} [\d:,]{12}\] [A-Z]{4,5} "
)
# DuckDB always has a separator and a null marker, so this is one that text does not hold.
_NEVER = "\x1f\x1e\x1f\x1e"
_INEXACT = "is not text or a whole number, so its exact text is lost. Name a field in it, or export text"


@dataclass
class File:
    database: Database
    column: str | None = None
    count_column: str | None = None
    separator: str | None = None
    encoding: str | None = None
    null: str | None = None
    sheet: str | None = None
    verbatim: bool = False
    decimal_mark: str | None = None
    last_line: str = field(default="", init=False)
    may_have_total: bool = field(default=True, init=False)

    def read(self, source: str | os.PathLike[str] | IO[bytes]) -> Query:
        if self.count_column is not None and self.column is None:
            raise ValueError("a count column needs a key column too: give --column")
        self._path = given = Path(source if isinstance(source, str | os.PathLike) else "").absolute()
        if not isinstance(source, str | os.PathLike):
            self._copy(source)
        elif given.is_dir():
            return self._parquet(_parts(given), has_folders=True)
        elif not given.is_file():  # a pipe can be read only once
            with open(source, "rb") as pipe:
                self._copy(pipe)
        if _bytes(self._path).startswith(b"\x1f\x8b"):
            with gzip.open(self._path) as content:  # DuckDB reads a truncated one without a word
                self._copy(content)
        if re.match(rb"PAR1[^ -~]", start := _bytes(self._path)):
            return self._parquet([self._path])
        if start.startswith(b"PK\3\4"):
            return self._workbook()
        head = self._decode()
        is_named = self.column and not self.column.strip().isdecimal()
        text = "".join(head).strip()
        is_closed = self.last_line.endswith("]") and not re.match(r".*\].*\n", text)
        is_array = re.match(r'\[\s*(["[{]|-?\d|null)', text) and is_closed and not self.verbatim
        if is_array or (is_named and re.match(r'[\s[]*\{\s*["}]', text)):
            return self._json()
        return self._text(head, is_named_table=bool(re.search(r"(?i)\.[ct]sv(\.gz)?$", given.name)))

    def _decode(self) -> list[str]:
        """Leave UTF-8 with one kind of line ending and no remarks, and return its first lines."""
        start = _bytes(self._path)
        marked = (name[:6] for name in _MARKED if start.startswith("\ufeff".encode(name)))
        encoding = next(marked, self.encoding or "utf-8")
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        with self._path.open(encoding=encoding, newline="") as text:
            head = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_ROWS))
        if 4 * sum(line.count("\0") for line in head) > sum(map(len, head)):  # UTF-16 with no BOM
            raise UnicodeError
        if not any(map(str.strip, head)):
            raise ValueError("the file is empty, so there are no keys")
        tail = _bytes(self._path, max(self._path.stat().st_size - 4096, 0)).decode(errors="replace")
        self.last_line = tail.rstrip(",;\t\r\n ").rpartition("\n")[2]
        is_mixed = len({line[len(line.rstrip("\r\n")) :] for line in head} - {""}) > 1
        is_marked_json = start[:4] in (b"\xef\xbb\xbf{", b"\xef\xbb\xbf[")  # which DuckDB refuses
        has_remark = any(map(_REMARK.match, [*head, self.last_line]))
        if encoding == "utf-8-sig" and not (is_mixed or is_marked_json or has_remark):
            return head
        with self._path.open(encoding=encoding) as text, self._rewrite() as copy:
            copy.writelines(filterfalse(_REMARK.match, text))
        return self._decode()

    def _text(self, lines: list[str], *, is_named_table: bool) -> Query:
        if any(len(line) == _LONGEST_LINE for line in lines):
            raise ValueError(f"a line is longer than {_LONGEST_LINE:,} characters, which is the limit")
        head = layouts.Head(lines, self.separator, self.verbatim, is_named_table)
        if self.column is None:
            layout = head.one_key_a_line()
        elif self.column.strip().isdecimal() and int(self.column) < 1000:  # and not a year, say
            layout = head.by_number(int(self.column), self.count_column is not None)
        else:
            layout = head.with_header(self.column)
        names, separator, pattern, skipped, is_quoted = layout
        positions, self.may_have_total = self._positions(names), is_quoted
        # One more column than the header has, to catch a separator that should have been quoted.
        raw = [f"t{at}" for at in range((len(names) if separator else 1) + is_quoted)]
        cells = [
            f"regexp_extract(t0, {literal(pattern)}, {at + 1})" if pattern else raw[at] for at in positions
        ]
        for number, name in enumerate(names[at] for at in positions):
            # Spaces around the header's name show that the file pads its cells.
            cells[number] = f"ltrim({cells[number]})" if name != name.lstrip() else cells[number]
            cells[number] = f"rtrim({cells[number]})" if name != name.rstrip() else cells[number]
        key, row = (
            "t0" if pattern else raw[positions[0]],
            f"concat_ws({literal(separator)}, {', '.join(raw)})",
        )
        skip = f"NOT regexp_matches(concat({', '.join(raw)}), '\\S')"
        if skipped and names[1:]:  # the header again, in files that were joined
            skip += f" OR (ltrim(t0, '\ufeff') = {literal(names[0])} AND t1 = {literal(names[1])})"
        header = literal(names[positions[0]])
        skip = f"({key} IS NULL OR {key} < '!' OR ends_with({key}, {header})) AND ({skip})"
        misfit = f"t{max(positions)} IS NULL OR {raw[-1]} <> ''" if is_quoted else f"{raw[-1]} IS NULL"
        misfit = f"NOT regexp_matches(t0, {literal(pattern)})" if pattern else misfit
        problem = f"does not have {len(names)} columns. Remove it, quote its cells, or export only the keys"
        mark = literal('"' * is_quoted)
        options = (
            f"auto_detect=false, header=false, nullstr='\x1e\x1f\x1e', delim={literal(separator or _NEVER)}"
        )
        options += f", quote={mark}, escape={mark}, strict_mode={is_quoted}, null_padding=true, parallel=true"
        options += f", skip={skipped}, columns={dict.fromkeys(raw, 'VARCHAR')}"
        check = f"CASE WHEN {skip} THEN false WHEN {misfit} THEN {refusal(row, problem)} ELSE true END"
        is_printed = names[1:] and not skipped and not (is_quoted and self.count_column)
        doubtful = ["null", "NULL"] if is_printed else ["NULL"] if separator in "\t" else ["(blank)"]
        cells[0] = self._key(cells[0], doubtful)
        return cells, f"read_csv({self._name()}, {options}) WHERE {check}"

    def _key(self, cell: str, doubtful: list[str]) -> str:
        """`doubtful` has the words that tools print for a null in such a file."""
        if self.null is not None or self.verbatim:
            return f"nullif({cell}, '')"
        cure = "may mean no key. If so give --null {}, and if it is a key give --null ''"
        asked = "".join(
            f"WHEN {cell} = '{word}' THEN {refusal(cell, cure.format(shlex.quote(word)))} "
            for word in doubtful
        )
        return f"CASE {asked}WHEN {cell} = '' OR {cell} = '\\N' THEN NULL ELSE {cell} END"

    def _json(self) -> Query:
        table = f"read_json_objects({self._name()}, format='auto')"
        sample = self.database.rows(f"SELECT json FROM {table} LIMIT {_HEAD_ROWS}")
        pointers = dict(each for (record,) in sample for each in _fields(json.loads(record))) or {"$": "1"}
        if self.column and layouts.position_of(self.column, pointers.values()) is None:
            # The field may be in none of the first records, so look at one record of each shape.
            shapes = self.database.rows(
                f"SELECT any_value(json) FROM {table} GROUP BY json_keys(json) LIMIT 1000"
            )
            pointers |= dict(each for (record,) in shapes for each in _fields(json.loads(record)))
        found = [list(pointers)[at] for at in self._positions(list(pointers.values()))]
        key, *count = (f"(json -> {literal(pointer)})" for pointer in found)
        key = f"if(json_type({key}) IN ('DOUBLE', 'OBJECT', 'ARRAY'), {refusal(key, _INEXACT)}, {key})"
        return [f"({cell} ->> '$')" for cell in (key, *count)], table

    def _parquet(self, paths: list[Path], *, has_folders: bool = False) -> Query:
        files = ", ".join(literal(glob.escape(str(path))) for path in paths)
        table = f"read_parquet([{files}], union_by_name=true"
        table += ", hive_types_autocast=false)" if has_folders else ", hive_partitioning=false)"
        relation = self.database.connection.sql(f"FROM {table}")
        fields: list[tuple[Any, Any]] = list(zip(zip(relation.columns), relation.types, strict=True))
        for path, kind in fields:  # which grows by the fields of each struct
            fields += [
                ((*path, name), inner) for name, inner in (kind.children if kind.id == "struct" else ())
            ]
        found = [fields[at] for at in self._positions([".".join(path) for path, _ in fields])]
        key, *count = (".".join('"' + name.replace('"', '""') + '"' for name in path) for path, _ in found)
        self.decimal_mark = self.decimal_mark if found[-1][1].id == "varchar" else "."
        if (kind := found[0][1]).id == "decimal":
            key = f"if({key} % 1 <> 0, {refusal(key, _INEXACT)}, split_part({key}::VARCHAR, '.', 1))"
        elif not re.fullmatch(r"VARCHAR|BLOB|UUID|U?(TINY|SMALL|BIG)?INT(EGER)?", str(kind)):
            raise ValueError(
                f"the column {quote(self.column)} is {kind}, which has no one form as a key. Cast it"
            )
        return [key if kind.id == "blob" else f"{key}::VARCHAR", *(f"{c}::VARCHAR" for c in count)], table

    def _workbook(self) -> Query:
        from partitioners.analysis.workbooks import INEXACT, MERGED, write_sheet

        with self._path.open("rb") as workbook, self._rewrite() as text:
            write_sheet(workbook, text, self.sheet, self.column or "")
        self.separator = ","
        (key, *count), table = self._text(self._decode(), is_named_table=True)
        merged = (
            "error('some keys are merged cells. Unmerge and fill them, or give pandas merge_cells=False')"
        )
        key = f"if({key} = '{MERGED}', {merged}, {key})"
        return [f"if({key} ^@ '{INEXACT}', {refusal(f'({key})[2:]', _INEXACT)}, {key})", *count], table

    def _positions(self, names: list[str]) -> list[int]:
        if self.column is None and names != ["1"]:
            raise ValueError("this file is a table: name its column of keys with --column")
        return [layouts.require(each, names) for each in (self.column or "1", self.count_column) if each]

    def _name(self) -> str:
        return f"{literal(glob.escape(str(self._path)))}, hive_partitioning=false, compression='uncompressed'"

    def _copy(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self._path = self.database.scratch / uuid.uuid4().hex
        with self._path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)

    def _rewrite(self) -> IO[str]:
        self._path, self.encoding = self.database.scratch / uuid.uuid4().hex, None
        return self._path.open("w", encoding="utf-8", newline="")


def refusal(cell: str, problem: str) -> str:
    """Return an expression that stops the query, and shows the cell."""
    return f"error(concat('\"', left(ltrim(({cell})::VARCHAR, chr(30)), 60), '\" ', {literal(problem)}))"


def _fields(value: Any, pointer: str = "", parent: str = "") -> Iterator[tuple[str, str]]:
    """Yield the JSON pointer and the name of each field. A record that is an array has numbered ones."""
    if isinstance(value, list) and not pointer:
        yield from ((f"/{at}", str(at + 1)) for at in range(len(value)))
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield (below := f"{pointer}/{name.replace('~', '~0').replace('/', '~1')}"), parent + name
        yield from _fields(inner, below, f"{parent}{name}.")


def _bytes(path: Path, offset: int = 0) -> bytes:
    with path.open("rb") as raw:
        raw.seek(offset)
        return raw.read(4096)


def _parts(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists() or (folder / ".hoodie").exists():
        raise ValueError("a Delta or Hudi folder holds deleted rows too. Export the table as Parquet")
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    parts = [path for path in found if all(name[0] not in "._" for name in path.relative_to(folder).parts)]
    if not parts or not all(_bytes(path).startswith(b"PAR1") for path in parts):
        raise ValueError("a folder must hold only Parquet. Pipe other parts in, as with cat FOLDER/part-*")
    return parts
