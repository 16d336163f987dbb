"""Draws on the terminal. No text is ever read as markup."""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from partitioners.settings.values import shown

if TYPE_CHECKING:
    from partitioners.analysis import topics
    from partitioners.analysis.planning import TopKey

_BAR = 40
_MOST_BARS = 64
_LONGEST_KEY = 56
_UNWRAPPED = 10_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise SystemExit(141)  # Rich's own status is 1, which would read as a split key


def _console() -> Console:
    # Only a terminal, or COLUMNS, has a width to wrap at.
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else _UNWRAPPED
    return _Console(markup=False, highlight=False, emoji=False, width=width)


def _print(content: Text | Table, *, wrap: bool = True) -> None:
    console = _console()
    if console.is_terminal:
        console.print(content, soft_wrap=not wrap)
        return
    with console.capture() as drawn:
        console.print(content, soft_wrap=not wrap)
    console.out("\n".join(line.rstrip(" ") if wrap else line for line in drawn.get().splitlines()))


def inert(text: str) -> str:
    """Escape whatever could act on a terminal, or cannot be encoded for it."""
    escaped = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return escaped.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def say(text: str = "", *, style: str = "", wrap: bool = True) -> None:
    _print(Text(inert(text), style), wrap=wrap)


def heading(text: str) -> None:
    say()
    say(text, style="bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name begins with `>` is aligned right."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for name in columns:
        is_number = name.startswith(">")
        grid.add_column(
            Text(inert(name.removeprefix(">"))), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(inert(str(cell))) for cell in row))
    _print(grid)


def key(data: bytes, longest: int = _LONGEST_KEY) -> str:
    text = shown(data)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def load(records: Sequence[int]) -> None:
    block, most = "#" if _console().options.ascii_only else "█", max(records) or 1
    partitions = list(range(len(records)))
    if len(records) > _MOST_BARS:
        say(f"The busiest {_MOST_BARS // 4} of {len(records):,}:")
        partitions = sorted(partitions, key=lambda partition: -records[partition])[: _MOST_BARS // 4]
    table(
        [">partition", ">records", ""],
        ((p, f"{records[p]:,}", block * round(_BAR * records[p] / most)) for p in partitions),
    )


def top_keys(keys: Sequence["TopKey"]) -> None:
    heading("Top keys")
    table(
        [">share", ">records", "key"],
        ((f"{top.share:.1%}", f"{top.records:,}", key(top.key)) for top in keys),
    )


def print_json(result: Any) -> None:
    def plain(value: Any) -> Any:
        return shown(value) if isinstance(value, bytes) else dataclasses.asdict(value)

    _console().out(json.dumps(result, default=plain, indent=2))


@contextlib.contextmanager
def progress(what: str) -> Iterator["topics.Progress"]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(what), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
