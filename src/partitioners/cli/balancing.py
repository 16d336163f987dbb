"""The command that evens a live topic out."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from partitioners import admin
from partitioners.analysis.balance_pacing import COOLDOWN, INTERVAL, MAX_LAG, WINDOW
from partitioners.analysis.balancing import LEAST_GAIN, Balancing
from partitioners.cli import display, moving, moving_reports, options
from partitioners.moves.wording import counted
from partitioners.settings import pins, values

if TYPE_CHECKING:
    from partitioners.admin.driver import Progress

_WARNING = "bold yellow"
_MOST_MOVES = 30
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _span(text: str) -> float:
    found = re.fullmatch(r"(?i)\s*([0-9]{1,6}(?:\.[0-9]+)?)\s*([smhd]?)\s*", text)
    if not found:
        raise ValueError(f"{values.quote(text)} is not a span such as 30s, 10m or 2h")
    return float(found[1]) * _SECONDS[found[2].lower()]


def _span_option(name: str, text: str, default: float) -> options.Command:
    shown = f"{default / 60:g}m" if default % 60 == 0 else f"{default:g}s"
    return click.option(name, type=_span, metavar="SPAN", help=f"{text} Default: {shown}.")


@click.command()
@click.argument("topic")
@options.brokers
@moving.yes_option
@click.option("--dry-run", is_flag=True, help="Show the moves, and make none.")
@click.option("--subkey", metavar="FIELD", help="Split keys too heavy for a partition by this field.")
@click.option("--keep", multiple=True, metavar="KEY", help="Leave this key, and its pin, as they are.")
@_span_option("--window", "Measure this much recent traffic.", WINDOW)
@click.option(
    "--least-gain",
    type=click.FloatRange(0.01, 0.99),
    metavar="SHARE",
    help=f"Move keys only to take this much off the busiest partition. Default: {LEAST_GAIN}.",
)
@_span_option("--max-lag", "Move nothing while a group is further behind.", MAX_LAG)
@click.option("--watch", is_flag=True, help="Keep doing so, without asking. It needs --yes or --dry-run.")
@_span_option("--interval", "With --watch, the time between looks.", INTERVAL)
@_span_option("--cooldown", "With --watch, the rest after a change.", COOLDOWN)
@click.option(
    "--timeout", type=float, metavar="SECONDS", help="Abort once keys are held this long. Default: 60."
)
@click.option("--ignore-group", "ignore_groups", multiple=True, metavar="GROUP", help="Do not wait for it.")
@click.option("--ignore-unleased", is_flag=True, help="Go on even if a writer has no lease.")
@options.common
def balance(topic: str, yes: bool, watch: bool, settings: dict[str, Any], as_json: bool, **given: Any) -> int:
    """Even out a managed topic by moving a few keys, with none reordered.

    It measures recent traffic, shows the moves, and asks. For a topic that is not managed it only shows them.
    The exit status is 1 if there are moves and they are not made, other than for --dry-run.

    \b
    Examples:
      partitioners balance orders -b localhost:9092
      partitioners balance orders -b localhost:9092 --subkey header:user --watch --yes
    """
    how = {name: value for name, value in given.items() if value is not None}
    if watch:
        if not (yes or how["dry_run"]):
            raise click.UsageError("--watch moves keys without asking, so pass --yes too, or --dry-run")
        _follow(admin.keep_balanced(topic, settings, progress=_only_waits(), **how), as_json=as_json)
        return 0
    for name in sorted(how.keys() & {"interval", "cooldown"}):
        raise click.UsageError(f"--{name} is used only with --watch")

    was_shown = False

    def confirm(planned: "admin.Balance", change: "admin.ChangePlan") -> bool:
        nonlocal was_shown
        was_shown = True
        if not as_json:
            _show_plan(planned)
            display.say()
            moving_reports.plan(change)
        return yes or moving.ask("Move these keys?")

    result = admin.balance(topic, settings, confirm=confirm, progress=moving_reports.Steps(), **how)
    if as_json:
        display.print_json(_plain(result))
    else:
        if not was_shown:
            _show_plan(result)
        _show_end(result)
    is_done = result.status in ("cut", "unchanged") or how["dry_run"]
    return int(not is_done and bool(result.plan and result.plan.moves))


def _only_waits() -> "Progress":
    """A watch's other steps are the same at every look."""
    steps = moving_reports.Steps()
    return lambda text: steps(text) if text.startswith("Waiting") else None


def _follow(results: Iterable["admin.Balance"], *, as_json: bool) -> None:
    """One line for each look, and the moves of those that are acted on."""
    for result in results:
        at, plan = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", result.plan
        if as_json:
            click.echo(json.dumps({"at": at, **_plain(result)}))
            continue
        load = f"busiest {plan.before:.2f} times the mean" if plan and plan.verdict != "too_few" else ""
        moves = f"{plan.after:.2f} after {counted(len(plan.moves), 'move')}" if plan and plan.moves else ""
        figures = ", ".join(filter(None, [result.status, load, moves]))
        display.say(f"{at} {figures}" + f": {result.reason}" * bool(result.reason), wrap=False)
        if plan and result.status in ("cut", "planned"):
            _show_moves(result, plan)
            for warning in result.warnings:
                display.say(warning, style=_WARNING)


def _show_plan(result: "admin.Balance") -> None:
    if (plan := result.plan) is not None and plan.verdict != "too_few":
        display.say(
            f"{result.topic}: in {plan.records:,} recent records, "
            f"the busiest partition has {plan.before:.2f} times the mean."
        )
        if plan.moves:
            display.say(f"With {counted(len(plan.moves), 'move')} it would have had {plan.after:.2f}.")
            _show_moves(result, plan)
        if plan.moves and plan.dominant is not None:
            display.say(
                f"The key {display.key(plan.dominant)}, with {plan.dominant_share:.0%} of the records, "
                "keeps it from being even."
            )
    for warning in result.warnings:
        display.say(warning, style=_WARNING)


def _show_moves(result: "admin.Balance", plan: Balancing) -> None:
    display.table(
        ["move", ">share", "from", "to", "key"],
        (
            (move.kind, f"{move.share:.1%}", _where(move.old), _where(move.new), display.key(move.key))
            for move in plan.moves[:_MOST_MOVES]
        ),
    )
    if len(plan.moves) > _MOST_MOVES:
        display.say(f"And {len(plan.moves) - _MOST_MOVES:,} lighter keys, which --json lists.")
    if result.new is not None and any(move.kind == "split" for move in plan.moves):
        field = result.new.settings[pins.SUBKEY_SETTING]
        kept = f"A split key keeps its order only among records with the same {field}."
        if result.new.build().order == "key":
            kept = "Each record key stays in order, but a split group as a whole does not."
        display.say(kept, style=_WARNING)


def _show_end(result: "admin.Balance") -> None:
    if result.status == "cut" and result.outcome is not None:
        display.say(f"Done. Moved keys were held for {(result.outcome.held_ms or 0) / 1000:.2f} s.")
    elif result.status == "planned":
        display.say("Nothing was moved, as this is a dry run.")
    elif result.status == "unmanaged":
        _show_adoption(result)
    else:
        display.say(
            f"Nothing was moved: {result.reason}.", style="" if result.status == "unchanged" else _WARNING
        )


def _show_adoption(result: "admin.Balance") -> None:
    assert result.old is not None
    assert result.new is not None
    if result.new == result.old:
        display.say(f"Nothing would be moved: {result.reason}.")
        return
    display.heading("The pins that it would choose")
    for name in (pins.SETTING, pins.SUBKEY_SETTING):
        if name in result.new.settings:
            display.say(f"  {name}={result.new.settings[name]}", wrap=False)
    display.heading("Nothing was moved, because the topic is not managed")
    display.say(
        "Giving those pins to running producers would reorder the keys. Store the rule that they follow:"
    )
    rule = admin.applying.as_arguments(result.old.settings)
    display.say(f"  partitioners apply {result.topic} -b HOST:PORT {rule}", wrap=False)
    display.say("Then roll them to partitioner=managed, and run this again.")


def _where(partitions: tuple[int, ...]) -> str:
    return pins.partitions_text(partitions) or "home"


def _plain(result: "admin.Balance") -> dict[str, Any]:
    found: dict[str, Any] = {"topic": result.topic, "status": result.status, "reason": result.reason}
    if (plan := result.plan) is not None and result.new is not None:
        found |= {
            "verdict": plan.verdict,
            "records": plan.records,
            "before": plan.before,
            "after": plan.after,
            "dominant": None if plan.dominant is None else values.shown(plan.dominant),
            "moves": [move._asdict() | {"key": values.shown(move.key)} for move in plan.moves],
            "settings": dict(result.new.settings),
        }
    cut, held_ms = (result.outcome.cut, result.outcome.held_ms) if result.outcome else (None, None)
    return found | {"cut": cut, "held_ms": held_ms, "warnings": result.warnings}
