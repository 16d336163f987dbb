"""Reads assignments: `NAME=VALUE` entries joined by `;`, or the same as a mapping, a list or JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeAlias

from partitioners.errors import ConfigError
from partitioners.settings import values

MOST_PARTITIONS = 50_000
MOST_ENTRIES = 50_000
_LONGEST_TEXT = 4_000_000

#: Partitions, as rising ranges that neither touch nor overlap.
Ranges: TypeAlias = tuple[range, ...]

_BETWEEN_ENTRIES = re.compile("[;\uff1b\r\n]")
_COMMA_BEFORE_ENTRY = re.compile(r",(?=[^,=]*=|\s*\*\s*$)")
# Several names in one, stray quotes, or half of a pair of brackets.
_LOOKS_LIKE_SYNTAX = re.compile(r"""[,;\uff0c\ufeff]|^["']|["']$|^\[|^\{[^}]*$|^[^[{]*[]}]$""")
_RANGE = re.compile("([0-9]{1,18})(?: *[-\u2013] *([0-9]{1,18}))?")


@dataclass(frozen=True)
class Entry:
    setting: str
    name: Any
    #: None for a bare name.
    value: Any
    text: str

    @property
    def is_star(self) -> bool:
        return isinstance(self.name, str) and self.name == "*"

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.setting}: the entry {values.quote(self.text)} {problem}")

    def ranges(self, written: object) -> Ranges:
        """Read partitions such as `0-3,7`."""
        found = sorted(self._ranges(written), key=lambda span: span.start)
        if not found:
            raise self.error("names no partition. Write them as 0-3,7")
        for earlier, later in pairwise(found):
            if later.start < earlier.stop:
                raise self.error(f"names partition {later.start} twice")
        return joined(found)

    def check_within(self, ranges: Ranges, partitions: int) -> None:
        if ranges[-1].stop > partitions:
            raise self.error(
                f"names partition {ranges[-1][-1]}, but the topic has only {partitions}, numbered from 0"
            )

    def _ranges(self, written: object) -> Iterator[range]:
        parts: Iterable[object] = [written]
        if isinstance(written, str):
            parts = [part for part in written.strip("[]").split(",") if part.strip()]
        elif isinstance(written, list | tuple | set | frozenset | range):
            parts = written
        for part in islice(parts, MOST_PARTITIONS + 1):
            match = _RANGE.fullmatch(part.strip() if isinstance(part, str) else _shown(part))
            if not match:
                raise self.error(f"has {values.quote(part)} where partitions such as 0-3,7 belong")
            first, last = int(match[1]), int(match[2] or match[1])
            if last < first:
                raise self.error(f"has a reversed range. Write {last}-{first}")
            if last >= MOST_PARTITIONS:
                raise self.error(f"is beyond the limit of {MOST_PARTITIONS:,} partitions")
            yield range(first, last + 1)


def entries(setting: str, given: object) -> list[Entry]:
    given = decoded(setting, given)
    found = list(islice(_entries(setting, given), MOST_ENTRIES + 1))
    if len(found) > MOST_ENTRIES:
        raise ConfigError(f"{setting} has more than {MOST_ENTRIES:,} entries, which is the limit")
    return found


def decoded(setting: str, given: object) -> object:
    """Return JSON text as its object or array, and anything else as it is."""
    if not isinstance(given, str):
        return given
    given = given.removeprefix("\ufeff")
    if len(given) > _LONGEST_TEXT:
        raise ConfigError(f"{setting} is longer than {_LONGEST_TEXT:,} characters, which is the limit")
    if not re.match(r'\s*(\{\s*"|\[\s*["0-9])', given):
        return given
    try:
        return json.loads(given, object_pairs_hook=list)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{setting} begins as JSON does, but is not JSON: {error}") from None


def by_name(found: Iterable[Entry]) -> dict[bytes | None, Entry]:
    """Key the entries by their names' bytes, and `*` by None."""
    named: dict[bytes | None, Entry] = {}
    for entry in found:
        where = f"{entry.setting}, in the entry {values.quote(entry.text)}"
        if isinstance(entry.name, str) and _LOOKS_LIKE_SYNTAX.search(entry.name):
            raise entry.error(
                "may not name what it seems to. Give each name an entry of its own, with no quotes or "
                "brackets, or write this exact name as hex:"
            )
        name = None if entry.is_star else values.name_bytes(where, entry.name)
        if name in named:
            raise entry.error(f"gives a name twice: see {values.quote(named[name].text)}")
        named[name] = entry
    return named


def refuse_overlaps(claims: Iterable[tuple[Entry, Ranges]], cure: str) -> None:
    spans = sorted(((span, entry) for entry, ranges in claims for span in ranges), key=lambda c: c[0].start)
    for (earlier, first), (later, second) in pairwise(spans):
        if later.start < earlier.stop:
            raise second.error(f"shares partition {later.start} with {values.quote(first.text)}. {cure}")


def check_size(strategy: str, partitions: int) -> None:
    if partitions > MOST_PARTITIONS:
        raise ConfigError(f"{strategy} serves at most {MOST_PARTITIONS:,} partitions, not {partitions:,}")


def joined(spans: Iterable[range]) -> Ranges:
    """Sort ranges that do not overlap, and join those that touch."""
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start == merged[-1].stop:
            merged[-1] = range(merged[-1].start, span.stop)
        else:
            merged.append(span)
    return tuple(merged)


def expand(ranges: Ranges) -> list[int]:
    return [partition for span in ranges for partition in span]


def ranges_text(ranges: Ranges) -> str:
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in ranges)


def named_text(named: Mapping[bytes | None, str]) -> str:
    """Write names in the order of their bytes, and then `*`. A name with an empty value is bare."""
    listed = [(values.name_text(name), named[name]) for name in sorted(n for n in named if n is not None)]
    if None in named:
        listed.append(("*", named[None]))
    return "; ".join(f"{name}={value}" if value else name for name, value in listed)


def _entries(setting: str, given: object) -> Iterator[Entry]:
    if isinstance(given, str):
        for text in _BETWEEN_ENTRIES.split(given):
            # After a value, a comma in place of the semicolon can be read only one way.
            name, equals, rest = text.partition("=")
            first, *more = _COMMA_BEFORE_ENTRY.split(rest)
            for piece in filter(str.strip, [name + equals + first, *more]):
                yield _entry_from_text(setting, piece)
    elif isinstance(given, Mapping):
        yield from (_entry_from_pair(setting, name, value) for name, value in given.items())
    elif isinstance(given, list | tuple | set | frozenset):
        for item in given:
            if isinstance(item, str):
                yield _entry_from_text(setting, item)
            elif isinstance(item, list | tuple) and len(item) == 2:
                yield _entry_from_pair(setting, *item)
            else:
                yield _entry_from_pair(setting, item, None)
    else:
        raise ConfigError(f"{setting} must be NAME=VALUE entries joined by ';', not {values.quote(given)}")


def _entry_from_text(setting: str, text: str) -> Entry:
    name, equals, value = (part.strip() for part in text.partition("="))
    entry = Entry(setting, name, value if equals else None, text.strip())
    if not name or (equals and not value) or "=" in value:
        raise entry.error("is not NAME=VALUE. Join entries with ';', and write a name with '=' in it as hex:")
    return entry


def _entry_from_pair(setting: str, name: object, value: object) -> Entry:
    if isinstance(name, str):
        name = name.strip()
    if isinstance(value, str):
        value = value.strip() or None
    return Entry(setting, name, value, _shown(name) + ("" if value is None else f"={_shown(value)}"))


def _shown(value: object) -> str:
    try:
        if isinstance(value, list | tuple):
            return ",".join(map(_shown, value[:20]))
        if isinstance(value, str):
            return value
        return values.quote(value) if isinstance(value, int | bytes) else str(value)
    except RecursionError:
        return "..."
