"""The commands that move a live topic's keys."""

import dataclasses
import sys
from typing import Any

import click

from partitioners import admin, analysis
from partitioners.analysis.where import asks_for_stored
from partitioners.cli import display, moving_reports, options
from partitioners.moves.changes import LONGEST_TIMEOUT_MS, placement_topic
from partitioners.moves.cutting import ASSIGN_TIMEOUT

Settings = dict[str, Any]
_SECONDS = click.FloatRange(1, LONGEST_TIMEOUT_MS // 1000)

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def waiting(command: options.Command) -> options.Command:
    """Add the options that say what a change of a managed topic waits for."""
    for option in (
        click.option("--ignore-unleased", is_flag=True, help="Go on even if a writer has no lease."),
        click.option(
            "--ignore-group",
            "ignore_groups",
            multiple=True,
            metavar="GROUP",
            help="Do not wait for this group.",
        ),
        click.option(
            "--assign-timeout",
            type=_SECONDS,
            default=ASSIGN_TIMEOUT,
            metavar="SECONDS",
            help="How long groups may take to find new partitions. Default: 360.",
        ),
        click.option(
            "--timeout",
            type=_SECONDS,
            default=60,
            metavar="SECONDS",
            help="Abort once keys have been held this long. Default: 60.",
        ),
    ):
        command = option(command)
    return command


def ask(question: str) -> bool:
    click.echo(f"{question} [y/N] ", err=True, nl=False)
    answer = sys.stdin.readline()
    if not answer:
        click.echo(err=True)
        raise click.UsageError("nobody answered, so nothing was changed. Pass --yes")
    return answer.strip().lower() in ("y", "yes")


@click.command()
@click.argument("topic")
@options.brokers
@click.option("-n", "--partitions", type=options.COUNT, metavar="N", help="Change the count too.")
@yes_option
@click.option("--force", is_flag=True, help="Go on even if it is compacted, or the rule misfits its records.")
@waiting
@options.common
def apply(topic: str, yes: bool, settings: Settings, as_json: bool, **how: Any) -> int:
    """Store a topic's rule in Kafka, or change it with no key reordered.

    First give the rule that the producers follow today, and roll them to partitioner=managed. After that,
    give any rule. It shows what would move, and asks. The exit status is 1 if you say no, or it is aborted.

    \b
    Examples:
      partitioners apply orders -b localhost:9092 -X partitioner=consistent_random
      partitioners apply orders -b localhost:9092 -X partitioner=java
    """
    outcome = _change(topic, settings, yes=yes, as_json=as_json, **how)
    display.print_json(outcome) if as_json else moving_reports.outcome(topic, outcome)
    return _status(outcome)


@click.command()
@click.argument("topic")
@click.option("--to", type=options.COUNT, metavar="N", required=True, help="The new number of partitions.")
@options.brokers
@yes_option
@click.option("--force", is_flag=True, help="Grow it even if it is compacted, or some order cannot be kept.")
@waiting
@options.common
def grow(topic: str, to: int, yes: bool, force: bool, settings: Settings, as_json: bool, **how: Any) -> int:
    """Add partitions to a live topic.

    A managed topic takes any count with no key reordered. For another, give the strategy that its producers
    use, and it says what order it cannot keep. It shows what would move, and asks. The exit status is 1 if
    you say no, or it is aborted.

    \b
    Examples:
      partitioners grow orders --to 16 -b localhost:9092
      partitioners grow events --to 16 -b localhost:9092 \\
        -X partitioner=stable -X partitioner.base=12
    """
    before = admin.showing.stored_count(topic, settings)
    if before is None:
        return _grow_unmanaged(topic, to, settings, yes=yes, force=force, as_json=as_json)
    if to <= before:
        cure = f". To put its keys on fewer, run `partitioners apply {topic} -n {to}`" * (to < before)
        raise ValueError(f"{topic!r} has {before} partitions already, and a topic can only grow{cure}")
    outcome = _change(topic, settings, yes=yes, as_json=as_json, partitions=to, force=force, by="grow", **how)
    if as_json:
        grown = {"topic": topic, "before": before, "after": to, "grown": outcome.status == "cut"}
        display.print_json(grown | dataclasses.asdict(outcome))
    else:
        moving_reports.outcome(topic, outcome)
    return _status(outcome)


@click.command()
@click.argument("topic")
@options.brokers
@options.common
def show(topic: str, settings: Settings, as_json: bool) -> None:
    """Show a managed topic's placement, history, producers and groups.

    \b
    Example:
      partitioners show orders -b localhost:9092
    """
    status = admin.show(topic, settings)
    display.print_json(status) if as_json else moving_reports.status(status)


def _change(topic: str, settings: Settings, *, yes: bool, as_json: bool, **how: Any) -> "admin.Outcome":
    def confirm(plan: "admin.ChangePlan") -> bool:
        if not as_json:
            moving_reports.plan(plan)
        return yes or ask(moving_reports.question(plan))

    return admin.apply(topic, settings, confirm=confirm, progress=moving_reports.Steps(), **how)


def _status(outcome: "admin.Outcome") -> int:
    return int(outcome.status in ("aborted", "declined"))


def _grow_unmanaged(topic: str, to: int, settings: Settings, *, yes: bool, force: bool, as_json: bool) -> int:
    if asks_for_stored(settings, topic):
        raise ValueError(
            f"the settings say managed, but no rule can be read from {placement_topic(topic)!r}. "
            "Store one with `partitioners apply`, or check your rights on that topic"
        )
    with display.progress("Reading recent keys"):
        growth = analysis.plan_growth(topic, to, settings, force=force)
    if not as_json:
        moving_reports.growth(growth)
    is_wanted = yes or ask(f"Grow it from {growth.before} to {to} partitions? This cannot be undone.")
    # Only someone who has been shown what order is lost can agree to that without --force.
    is_recorded = is_wanted and admin.grow(growth, settings, force=force, consent=not (yes or as_json))
    if as_json:
        display.print_json({**dataclasses.asdict(growth), "grown": is_wanted, "recorded": is_recorded})
    else:
        moving_reports.grown(growth, is_grown=is_wanted, is_recorded=is_recorded)
    return int(not is_wanted)
