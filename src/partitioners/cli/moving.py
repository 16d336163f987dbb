"""The commands that move a live topic's keys."""

import dataclasses
import sys
from typing import Any

import click

from partitioners import admin, analysis
from partitioners.cli import display, moving_reports, options

Settings = dict[str, Any]


@click.command()
@click.argument("topic")
@click.option("--to", type=options.COUNT, metavar="N", required=True, help="The new number of partitions.")
@options.brokers
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--force", is_flag=True, help="Grow it even if it is compacted, or has other writers.")
@options.common
def grow(topic: str, to: int, yes: bool, force: bool, settings: Settings, as_json: bool) -> int:
    """Add partitions to a live topic without reordering any key.

    Give the strategy that the topic's producers use. It shows what would move, and asks. The exit status is 1
    if you say no.

    \b
    Example:
      partitioners grow orders --to 16 -b localhost:9092 \\
        -X partitioner=stable -X partitioner.base=12
    """
    with display.progress("Reading recent keys"):
        growth = analysis.plan_growth(topic, to, settings, force=force)
    if not as_json:
        moving_reports.growth(growth)
    if not yes:
        click.echo(
            f"Grow it from {growth.before} to {to} partitions? This cannot be undone. [y/N] ",
            err=True,
            nl=False,
        )
        answer = sys.stdin.readline()
        if not answer:
            click.echo(err=True)
            raise click.UsageError("nobody answered, so the topic was not grown. Pass --yes")
        yes = answer.strip().lower() in ("y", "yes")
    is_recorded = yes and admin.grow(growth, settings, force=force)
    if as_json:
        display.print_json({**dataclasses.asdict(growth), "grown": yes, "recorded": is_recorded})
    else:
        moving_reports.grown(growth, is_grown=yes, is_recorded=is_recorded)
    return int(not yes)


COMMANDS = [grow]
