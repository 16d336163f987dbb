"""The commands on a group's parked keys."""

from typing import Any

import click

from partitioners import admin
from partitioners.analysis import text
from partitioners.cli import display, moving, options

Settings = dict[str, Any]
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _where(command: options.Command) -> options.Command:
    group = click.option("-g", "--group", required=True, help="The consumers' group.id.")
    return click.argument("park", metavar="PARK_TOPIC")(group(options.brokers(command)))


def _which(command: options.Command) -> options.Command:
    for option in (
        options.key_type,
        click.option("--partition", type=click.IntRange(0), metavar="N", help="Only in this partition."),
        click.option("--topic", help="Only in this one of the group's topics."),
        click.option("-k", "--key", help="The key, or the value of the consumer's order field."),
    ):
        command = option(command)
    return command


@click.group()
def parked() -> None:
    """Show the keys that a group has parked, and act on them.

    Each takes -b, -X, -F and --json.

    \b
    Examples:
      partitioners parked list orders.parked -g billing -b localhost:9092
      partitioners parked retry orders.parked -g billing -b localhost:9092
      partitioners parked skip orders.parked -g billing -k order-7 \\
        -b localhost:9092
    """


@parked.command("list")
@_where
@options.common
def list_keys(park: str, group: str, settings: Settings, as_json: bool) -> None:
    """Show each parked key with its error, age and count."""
    found = admin.list_parked(park, group, settings)
    if as_json:
        return display.print_json(found)
    for warning in found.warnings:
        display.say(f"Warning: {warning}", style="yellow")
    _table(found.keys) if found.keys else display.say("No key is parked.")
    if found.needed_from:
        display.say(f"This group needs nothing before offset {found.needed_from} of {park} [0].")


@parked.command()
@_where
@_which
@options.common
def retry(
    park: str, group: str, key: str | None, key_type: str, settings: Settings, as_json: bool, **where: Any
) -> None:
    """Have every failing key tried now, or the one given."""
    asked = admin.retry_parked(park, group, settings, key=_key(key, key_type), **where)
    if as_json:
        display.print_json(asked)
    elif asked:
        _table(asked)
        display.say("The group tries these now, or when it next runs.")
    else:
        display.say("No key is failing.")


@parked.command()
@_where
@_which
@click.option("--keyless", is_flag=True, help="In place of --key: a partition's records that have none.")
@moving.yes_option
@options.common
def skip(
    park: str,
    group: str,
    key: str | None,
    key_type: str,
    keyless: bool,
    yes: bool,
    settings: Settings,
    as_json: bool,
    **where: Any,
) -> int:
    """Give up a key's failing record, so that its later ones go on.

    The record goes to the consumer's dead_letter topic, if it has one. The exit status is 1 if you say no.
    """
    if (key is not None) == keyless:
        raise click.UsageError("give either --key or --keyless")

    def confirm(found: "admin.ParkedKey") -> bool:
        if not as_json:
            _table([found])
        return yes or moving.ask("Its failing record will never be handled. Skip it?")

    asked = admin.skip_parked(park, group, settings, key=_key(key, key_type), confirm=confirm, **where)
    if as_json:
        display.print_json(asked)
    else:
        display.say("The group skips it now, or when it next runs." if asked else "Nothing was changed.")
    return int(asked is None)


def _key(given: str | None, key_type: str) -> bytes | None:
    """A key may be typed as `list` shows it."""
    if given is None:
        return None
    return text.serialize(given, "hex" if given.startswith("hex:") else key_type)


def _table(keys: list["admin.ParkedKey"]) -> None:
    display.table(
        ["partition", "key", ">records", ">age", "state", "error"],
        (
            (
                f"{each.topic} [{each.partition}]",
                "(none)" if each.key is None else display.key(each.key),
                f"{each.records:,}",
                _age(each.age),
                f"{each.state}, to {each.request}" if each.request else each.state,
                each.error,
            )
            for each in keys
        ),
    )


def _age(seconds: float) -> str:
    name, size = next(((name, size) for name, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds // size:.0f} {name}"
