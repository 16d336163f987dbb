"""Works out from the first lines of a text how it is cut into columns, and refuses what has two readings."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from partitioners.settings.values import quote

_SEPARATORS = (",", ";", "\t", "|", "\x01", " ")
_JSON_OBJECT = r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*"' + r'|\{(?:[^{}"]|"(?:[^"\\]|\\.)*"' * 4 + r")*\}" * 5
_UNIQ_C = r"^ *(\d+)(?:[ \t]|$)(.*)"
_EXPORT = "Export CSV, as with psql --csv, mysql --batch, sqlite3 -csv, bq --format=csv or Export-Csv"
_COLUMNS = "has columns. Give --column a name or number, and --separator if they are not found"
# Signs, in most of the would-be keys, that they are not keys.
_DRAWN = f"is the rule of a table drawn for a screen. {_EXPORT}"
_TOP_RULE = {r"┌─|-\[ RECORD \d|\*+ \d+\. row \*": _DRAWN}
_RULE = {r"[ |+:\t]*[-=─-╿]{2}[-= |+:\t─-╿]*$": _DRAWN} | _TOP_RULE
_ROUNDED = {r"(\d[.,]\d+E\+\d\d|-?\d+\.0)$": "is an id that was rounded or made a float. Export it as text"}
_LABEL = r"(?:(?:Create|LogAppend)Time|Partition|Offset|Epoch|Delivery):\d+|NO_TIMESTAMP|NO_HEADERS"
_HEADERS = {".*NO_HEADERS": "has headers, which hold the separator. Print without them, or with tabs"}
_ESCAPED = {r"(?!\{)[^\\]+\\\\": "may be escaped, as by COPY or mysql --batch. Export CSV"}
_COUNTED = "has a count, as from uniq -c. Give --column 2 --count-column 1"
_PADDED = {
    r" +\d+[ \t][^|]*$": _COUNTED,
    r"\s|.*\s$": f"is padded. Trim it, or give the whole --separator. {_EXPORT}",
}
_LABELLED = "has a label of the console consumer. Give --column the key's number, counting the labels"
_LINES = {
    r'.*([\t,;|\x01]|\{\s*")|\s*"[^"]*": |.*\S  +\S': _COLUMNS,
    r"(1\d{12}|\d{4}-\d\d-\d\dT[\d:.+Z-]+) \S": _COLUMNS,  # a timestamp in front
    r"'.*'$|\w+ [=:] ": f"is written for SQL or a screen. {_EXPORT}",
}
_QUOTED = {r'".*"$': "is quoted. Give --column NAME or 1"}


class Layout(NamedTuple):
    names: list[str]
    #: What the CSV reader cuts at. Without one, a line is one cell, or `pattern` has a group for each.
    separator: str = ""
    pattern: str = ""
    #: How many rows come before the first record.
    skipped: int = 0
    #: A Kafka client prints a quote as any other byte, and a value may hold the separator.
    is_quoted: bool = False


class Head:
    def __init__(self, lines: list[str], separator: str | None, verbatim: bool, is_named_table: bool) -> None:
        self._lines, self._separator, self._verbatim = lines, separator, verbatim
        self._is_named_table = is_named_table
        self._texts = [line.rstrip("\r\n") for line in lines if line.strip()]

    def one_key_a_line(self) -> Layout:
        self._doubt(self._texts[:10], _RULE, share=0)
        self._doubt(self._texts, _ROUNDED | {_LABEL: _LABELLED} | _PADDED | _LINES)
        self._doubt(self._texts, _QUOTED, share=0.6 * self._is_named_table)  # CSV quotes only some cells
        self._doubt(self._texts, _ESCAPED, share=0)
        self._doubt(self._texts[:1], {r".*\S\t+\S|\{$": _COLUMNS})  # as a value may take many lines
        words = [re.sub(r"^\d+ | \d+$", "", text, count=1) for text in self._texts]
        if len(set(words)) == len(words) > 2:  # as in counted keys, and unlike `order 1` and `order 2`
            self._doubt(self._texts, {r"(\S+ \d+|\d+ \S+)$": _COLUMNS})
        if self._is_named_table and self._texts[0] not in self._texts[1:]:
            self._doubt(self._texts[:1], {"": "may be a header. Name it with --column, or give --column 1"})
        return Layout(["1"], is_quoted=self._is_named_table and not self._verbatim)

    def with_header(self, column: str) -> Layout:
        """The header is the first row that has the column and is as wide as the record under it."""
        self._doubt(self._texts[:1], _TOP_RULE)
        separators = [self._separator] if self._separator else _SEPARATORS
        found: list[tuple[tuple[bool, bool, bool, int], Layout, int]] = []
        for separator in separators:
            rows = _rows(self._lines, separator)
            for (number, names), below in zip(rows.items(), [*rows.values(), []][1:], strict=True):
                at, again = position_of(column, names), position_of(column, below)
                fits = len(below) in (0, len(names))
                if at is None or (again is not None and sum(map(bool, names)) < sum(map(bool, below))):
                    continue  # the second is a title that a spreadsheet has padded
                if fits and not found and again not in (None, at):
                    raise ValueError(f"rows {number} and {number + 1} could each be the header. Remove one")
                # A real separator beats a space, which a title has too, and a table beats a lone name.
                rank = (separator == " ", not fits, len(names) == 1, number)
                found.append((rank, Layout(names, separator, "", number, is_quoted=True), at))
        if not found:
            require(
                column,
                max((next(iter(_rows(self._lines, each).values())) for each in separators[:4]), key=len),
            )
        rank, best, at = min(found, key=lambda each: each[0])
        if best.names[1:] and len(tied := [each.separator for other, each, _ in found if other == rank]) > 1:
            raise ValueError(f"columns may be separated by {tied[0]!r} or {tied[1]!r}. Give --separator")
        records = [row for number, row in _rows(self._lines, best.separator).items() if number > best.skipped]
        self._doubt([best.separator.join(row) for row in records[:1]], _RULE)
        self._doubt([row[at] for row in records if any(row[at : at + 1])], _ROUNDED)
        if best.separator == " " and len({len(row) for row in (best.names, *records)}) > 1:
            self._doubt([" ".join(best.names)], {".*  ": f"is lined up for a screen. {_EXPORT}"})
        return best._replace(is_quoted=not (self._verbatim and best.separator == "\t"))

    def by_number(self, column: int, is_counted: bool) -> Layout:
        is_uniq = all(re.match(_UNIQ_C, text) and " | " not in text for text in self._texts)
        if is_uniq and column == 2 and (self._texts[0][0] == " " or (is_counted and not self._separator)):
            self._doubt([] if is_counted else self._texts, {"": _COUNTED})
            self._doubt(self._texts, {r" *\d+ .*\t": "has columns after its count. Count only the keys"})
            return Layout(["1", "2"], pattern=_UNIQ_C)
        # Separators within a key or a value of JSON do not count. CSV has its quotes doubled.
        bare = [re.sub(r'(?=\{\s*"[^"])' + _JSON_OBJECT, "{}", line) for line in self._lines]
        widths = {each: {len(row) for row in _rows(bare, each).values()} for each in _SEPARATORS}
        even = [each for each in _SEPARATORS if len(widths[each]) == 1 and widths[each] != {1}]
        if self._is_named_table and column == 1 and not is_counted and " " in even:
            even.remove(" ")  # as in a column of names
        tabbed = ["\t" in re.sub(r'"[^"]*"', "", text) for text in self._texts]
        has_tabs = tabbed[0] or 2 * sum(tabbed) > len(tabbed)
        separator = self._separator or ("\t" if has_tabs else next(iter(even), ","))
        rows, mark = list(_rows(bare, separator).values()), re.escape(separator)
        is_found = bool(self._separator) or separator in (*even, "\t")
        names = [str(at + 1) for at in range(max(map(len, rows)) if is_found else 1)]
        self._doubt(self._texts[:10], _RULE, share=0)
        if len(names) == 1:
            marks = "\t,;|" if self._is_named_table else "\t,;| :="
            self._doubt(self._texts, _PADDED | {f'[^"].*[{marks}]': _COLUMNS})
        self._doubt_cells(rows, require(str(column), names), separator, is_counted)
        # An entry for each cell that opens with a quote, which is empty if it is closed as in CSV.
        stray = re.findall(rf'(?m)(?:^|{mark})"(?:(?:[^"]|"")*+"(?={mark}|\r?$)|(.))', "".join(bare))
        is_printed = bare != self._lines or any(stray) or re.match(_LABEL, bare[0]) or self._verbatim
        is_printed = is_printed or (separator == "\t" and not stray)
        if (is_counted or not is_printed) and (separator in even or len(names) == 1):
            return Layout(names, separator, is_quoted=True)
        names = names if is_counted else names[: max(column, 2)]
        if separator == "\t":
            return Layout(names, separator)
        return Layout(names, pattern=f"^{mark.join([f'({_JSON_OBJECT}|.*?)'] * len(names))}(?:{mark}|$)")

    def _doubt_cells(self, rows: list[list[str]], at: int, separator: str, is_counted: bool) -> None:
        keys = [row[at] for row in rows if any(row[at : at + 1])]
        self._doubt(self._texts if separator == " " and rows[0][0] == "" else keys, _PADDED | _ROUNDED)
        ends = [separator.join(row[: at + 1]) for row in rows]
        self._doubt(ends, {rf"(.*\W)?(CreateTime|{_LABEL})$": _LABELLED}, share=0)
        self._doubt(self._texts if separator in ",:" else [], _HEADERS, share=0)
        self._doubt(keys if separator == "\t" or not rows[0][1:] else [], _ESCAPED, share=0)
        if not (self._separator or is_counted or separator == "\t" or self._texts[0][0] == '"'):
            several = "may be several columns. Give the --separator"
            self._doubt(keys, {".*([;|:=#>~^]| - )": several})
            # A comma with a space after it is more likely to be in a value's prose.
            self._doubt(self._texts if separator == "," else [], {"[^,]*[- ][^,]*, ": several})
        for first, *below in zip(*rows, strict=False):
            if below[1:] and all(map(str.isdecimal, below)):
                self._doubt([first], {r"(?i)(?!null)[a-z_ (*)]+$": "may be a header. Give --column a name"})

    def _doubt(self, keys: Sequence[str], signs: dict[str, str], share: float = 0.6) -> None:
        for sign, problem in signs.items():
            found = [key for key in keys if re.match(sign, key)]
            if len(found) > share * len(keys) and not self._verbatim:
                raise ValueError(f"{quote(found[0])} {problem}. If it is a key as it is, give --verbatim")


def position_of(column: str, names: Collection[str]) -> int | None:
    """Find a column by its exact name, or else whatever its letter case and spacing."""
    found = [at for at, name in enumerate(names) if name.strip() == column.strip()]
    found = found or [
        at for at, name in enumerate(names) if name.strip().casefold() == column.strip().casefold()
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {quote(column)}. Rename all but one")
    return found[0] if found else None


def require(column: str, names: Collection[str]) -> int:
    if (position := position_of(column, names)) is None:
        listed = ", ".join(map(quote, list(names)[:12]))
        raise ValueError(f"there is no column {quote(column)}. The columns are {listed}")
    return position


def _rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Return the rows that have text, by their number."""
    try:
        rows = list(csv.reader(lines, delimiter=separator))
    except (csv.Error, TypeError):  # a long cell or a long separator
        rows = [line.rstrip("\r\n").split(separator) for line in lines]
    return {number: cells for number, cells in enumerate(rows, 1) if "".join(cells).strip()} or {0: [""]}
