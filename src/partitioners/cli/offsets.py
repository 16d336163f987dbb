"""The command that shows and moves a group's position."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

import click

from partitioners import admin
from partitioners.cli import display, options
from partitioners.cli.moving import ask, yes_option

if TYPE_CHECKING:
    from partitioners.consumer.sql import SqlStore

_PASSWORDS = re.compile(r"://[^:/]*:(.*)@|(?i:passw(?:or)?d|pwd)=([^&;]*)")


def _target(text: str) -> Literal["start", "end"] | datetime | int:
    if (word := text.strip().lower()) in ("start", "end"):
        return "start" if word == "start" else "end"
    if re.fullmatch(r"[0-9]{1,19}", word):
        return int(word)
    try:
        return options.moment(text)
    except ValueError:
        raise ValueError(
            "give start, end, an offset, a span such as 2h, or a time such as 2026-05-31T09:00Z"
        ) from None


@click.command()
@click.argument("topic")
@click.option("-g", "--group", required=True, metavar="GROUP", help="The consumer group.")
@options.brokers
@click.option(
    "--store",
    "url",
    metavar="URL",
    envvar="PARTITIONERS_STORE",
    help="The SQLAlchemy URL of the group's SqlStore. Default: $PARTITIONERS_STORE.",
)
@click.option(
    "-p",
    "--partition",
    "partitions",
    type=click.IntRange(0),
    multiple=True,
    metavar="N",
    help="Default: all.",
)
@click.option("--to", type=_target, metavar="WHERE", help="start, end, an offset, 2h (ago), or an ISO time.")
@click.option("--skip", type=click.IntRange(0), metavar="OFFSET", help="Count this one record as done.")
@click.option("--forget-ids", is_flag=True, help="With --to: forget the ids that dedupe saw.")
@yes_option
@options.common
def offsets(
    topic: str,
    group: str,
    url: str | None,
    partitions: Sequence[int],
    to: Any,
    skip: int | None,
    forget_ids: bool,
    yes: bool,
    settings: dict[str, Any],
    as_json: bool,
) -> int:
    """Show or move a group's position, in Kafka and in its store.

    To move it, stop the group. It shows what it will do, and asks. The exit status is 1 if you say no.

    \b
    Examples:
      partitioners offsets orders -g billing -b localhost:9092
      partitioners offsets orders -g billing -b localhost:9092 --to 2h \\
        --store postgresql+psycopg://app@db/shop
      partitioners offsets orders -g billing -b localhost:9092 -p 3 --skip 1041
    """
    if skip is not None and (to is not None or len(partitions) != 1):
        raise click.UsageError("--skip goes with one --partition, and no --to")
    if forget_ids and to is None:
        raise click.UsageError("--forget-ids goes with --to")

    def confirm(plan: "admin.OffsetsPlan") -> bool:
        if not as_json:
            _show_plan(plan)
        return yes or ask("Move it?" if skip is None else "Skip it?")

    with _hiding_passwords(url or ""):
        store, subject = _store_at(url) if url else None, (group, topic, settings)
        if skip is not None:
            plan = admin.skip_record(*subject, partitions[0], skip, store=store, confirm=confirm)
        elif to is not None:
            plan = admin.move_offsets(
                *subject,
                to,
                partitions=partitions or None,
                store=store,
                forget_ids=forget_ids,
                confirm=confirm,
            )
        else:
            standings = admin.show_offsets(*subject, partitions=partitions or None, store=store)
            display.print_json(standings) if as_json else _show(standings, has_store=store is not None)
            return 0
    display.print_json(plan) if as_json else display.say("Done." if plan.is_done else "Nothing was changed.")
    return int(not plan.is_done)


def _store_at(url: str) -> "SqlStore":
    from partitioners.consumer import SqlStore  # which needs its extra

    file = re.fullmatch(r"sqlite[+\w]*:///(?!file:)([^?]+).*", url)
    if file and not os.path.exists(file[1]):  # connecting would create it
        raise ValueError(f"there is no SQLite file {file[1]!r}")
    return SqlStore(url, must_exist=True)


@contextlib.contextmanager
def _hiding_passwords(url: str) -> Iterator[None]:
    """A driver's error may quote what it was given."""
    whole = [text for found in _PASSWORDS.findall(url) for text in found]
    secrets = {form for text in whole for form in (text, unquote(text)) if form}
    try:
        yield
    except (click.ClickException, click.Abort, BrokenPipeError):
        raise
    except Exception as error:
        text = original = str(getattr(error, "orig", None) or error)
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        if hasattr(error, "orig"):
            raise ConnectionError(f"cannot use the store: {text}") from None
        if text != original:
            raise ValueError(text) from None
        raise


def _show(standings: Sequence["admin.Standing"], *, has_store: bool) -> None:
    def row(each: "admin.Standing") -> list[object]:
        lag = None if each.position is None else max(each.end - max(each.position, each.start), 0)
        cells = [each.partition, each.start, each.end, each.committed, *[each.stored] * has_store, lag]
        return ["-" if cell is None else cell for cell in cells]

    display.table(
        [">partition", ">start", ">end", ">Kafka", *[">store"] * has_store, ">lag"], map(row, standings)
    )


def _show_plan(plan: "admin.OffsetsPlan") -> None:
    if plan.skipped is not None:
        display.say(f"The group {plan.group!r} will skip offset {plan.skipped} of {plan.topic}.")
        display.say("Its position changes only if all that comes before that record is done:")
    else:
        display.say(f"The group {plan.group!r} will move in {plan.topic}:")
    display.table(
        [">partition", ">start", ">end", ">from", ">to"],
        (
            (
                each.partition,
                each.start,
                each.end,
                "-" if each.position is None else each.position,
                plan.after[each.partition],
            )
            for each in plan.before
        ),
    )
    if all(each.position is None for each in plan.before):
        display.say("The group has no position here yet. Check its name.", style="bold yellow")
    for warning in plan.warnings:
        display.say(warning)
