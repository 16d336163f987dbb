"""What the commands that move keys print."""

import sys
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from partitioners.admin import ChangePlan, Outcome, Status
from partitioners.admin.showing import LiveProducer, ReadingGroup
from partitioners.analysis import Growth
from partitioners.analysis.planning import Moved
from partitioners.analysis.where import CLIENTS
from partitioners.cli.display import heading, inert, say, table
from partitioners.moves.changes import placement_topic
from partitioners.moves.wording import counted, named

_WARNING = "bold yellow"
_MOST_EVENTS, _MOST_PRODUCERS, _MOST_NAMES, _LONGEST_VALUE = 20, 50, 20, 120


class Steps:
    """Prints progress to standard error. Of waits that differ only in their details, one a second."""

    def __init__(self) -> None:
        self._last, self._last_at = "", 0.0

    def __call__(self, text: str) -> None:
        now = time.monotonic()
        if text.split()[:4] != self._last.split()[:4] or now - self._last_at >= 1:
            self._last, self._last_at = text, now
            print(inert(text) + "...", file=sys.stderr, flush=True)


def plan(result: ChangePlan) -> None:
    if result.old is None:
        say(f"{result.topic}: store {_placement(result.new)}")
        if result.sampled:
            say(f"That was checked against its last {counted(result.sampled, 'record')}.")
    else:
        say(f"{result.topic}: from {_placement(result.old)} to {_placement(result.new)}")
        if result.moved is None:
            why = (
                "it has no recent keyed records" if result.keeps_order else "one of the rules keeps no order"
            )
            say(f"What would move cannot be measured: {why}.")
        else:
            _moved(result.moved, f"its last {result.sampled:,} keyed records")
        say(f"{counted(result.producers, 'managed producer')} will hold the keys that move.")
        if not result.waits_for:
            say("No running group of another client has to be waited for.")
    for names, text, style in (
        (result.waits_for, "It will wait for the {}, of another client.", ""),
        (result.fenced_groups, "Fences keep the order of the {}, with no wait.", ""),
        (result.stopped_groups, "No promise is made to the stopped {}, of another client.", _WARNING),
        (result.ignored_groups, "No promise is made to the ignored {}.", _WARNING),
    ):
        if names:
            say(text.format(named("group", names, _MOST_NAMES)), style=style)
    for warning in result.warnings:
        say(warning, style=_WARNING)


def question(result: ChangePlan) -> str:
    if result.old is None:
        return "Store this rule?"
    if (count := result.new["partitions"]) > result.partitions:
        return f"Grow it from {result.partitions} to {count} partitions? They cannot be removed."
    return "Make this change?"


def outcome(topic: str, result: Outcome) -> None:
    if result.status == "stored":
        say(f"Stored. Now roll the producers of {topic} to partitioner=managed, unless they have it.")
    elif result.status == "cut" and result.plan is not None:
        say(f"Cut: {topic} now follows {_placement(result.plan.new)}.")
        say(f"Moved keys were held for {_seconds(result.held_ms or 0)}.")
    elif result.status == "aborted":
        say(f"Aborted, and no key moved: {result.reason}.", style=_WARNING)
    else:
        say(f"Nothing was changed: {result.reason}.")


def status(result: Status) -> None:
    if result.placement is None:
        say(f"{result.topic} has {result.partitions} partitions, and is not managed.")
        say("Store the rule that its producers follow, which `partitioners audit` finds:")
        say(f"  partitioners apply {result.topic} -b HOST:PORT -X partitioner=NAME", wrap=False)
        say("Then roll them to partitioner=managed.")
        say(
            f"If they have that already and {placement_topic(result.topic)} was deleted, they hold their "
            "keyed records until you store the rule that they last followed. They need no restart."
        )
        return
    say(f"{result.topic}: {_placement(result.placement)}, since cut {result.cut}")
    if change := result.open:
        say(
            f"A change by {change.by} to {_placement(change.placement)} has been open for "
            f"{_seconds(change.held_ms)}.",
            style="bold",
        )
    for warning in result.warnings:
        say(warning, style=_WARNING)
    heading(_counted("History", len(result.history), _MOST_EVENTS))
    for event in result.history[-_MOST_EVENTS:]:
        at = datetime.fromtimestamp(max(event.at_ms, 0) // 1000, UTC)
        held = f", held {_seconds(event.held_ms)}" * (event.status != "stored")
        say(f"{event.offset:>4}  {at:%Y-%m-%d %H:%M:%SZ}  {event.status} ({event.by}{held})")
        for line in filter(None, [_placement(event.placement), event.reason]):
            say(f"      {line}", wrap=False)
    heading(_counted("Live producers", len(result.producers), _MOST_PRODUCERS))
    producers = sorted(result.producers, key=lambda producer: bool(producer.is_ready))[:_MOST_PRODUCERS]
    if producers:
        table(["name", ">lease", ">cut", ">sent", ""], map(_producer, producers))
    heading(f"Groups: {len(result.groups):,}")
    if result.groups:
        table(["name", "client", "state", ""], map(_group, result.groups))


def growth(result: Growth) -> None:
    say(f"{result.topic}: from {result.before} to {result.after} partitions, under {result.strategy}")
    if result.moved is None:
        say("How many keys move cannot be measured from keys alone.")
    else:
        basis = (
            f"its last {result.sampled:,} keyed records" if result.sampled else "made-up keys, as it has none"
        )
        _moved(result.moved, basis)
    for name in result.disagreeing:
        say(
            f"Any writer that uses {name} ({CLIENTS[name]}) would disagree with these settings "
            "afterwards, and split keys. Switch it first.",
            style=_WARNING,
        )
    if result.is_compacted:
        say("It is compacted, so a moved key's old value will outlive its tombstone.", style=_WARNING)
    if result.order_not_kept:
        say("The topic is not managed, so a moved key's order cannot be kept for:", style=_WARNING)
        for case in result.order_not_kept:
            say(f"- {case}")
        say("To keep those too, first make it managed with `partitioners apply`.")


def grown(result: Growth, *, is_grown: bool, is_recorded: bool) -> None:
    say(f"{result.topic} now has {result.after} partitions." if is_grown else "Nothing was changed.")
    if is_grown and not is_recorded:
        say(f"That was not recorded. Give new groups grown_from={{{result.topic!r}: {result.before}}}.")


def _moved(moved: Moved, basis: str) -> None:
    say(f"{moved.keys:.1%} of keys and {moved.traffic:.1%} of traffic would move.")
    say(f"That is measured on {basis}.")


def _placement(rule: Mapping[str, Any]) -> str:
    """The rule is stored data, which may have any shape."""
    settings = dict(found) if isinstance(found := rule.get("settings"), dict) else {}
    name = settings.pop("partitioner", "?")
    texts = (f"{setting.removeprefix('partitioner.')}={value}" for setting, value in settings.items())
    listed = ", ".join(text[:_LONGEST_VALUE] + "..." * (len(text) > _LONGEST_VALUE) for text in texts)
    return f"{name}{f' ({listed})' * bool(listed)} over {rule.get('partitions')} partitions"


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.2f} s"


def _counted(title: str, count: int, most: int) -> str:
    return f"{title}: {count:,}" + f" (showing {most}; --json has all)" * (count > most)


def _producer(producer: LiveProducer) -> list[object]:
    state = {None: "", True: "ready", False: "not ready"}[producer.is_ready]
    cut = "-" if producer.cut is None else producer.cut
    return [producer.name, f"{producer.lease_ms / 1000:g} s", cut, f"{producer.sent:,}", state]


def _group(group: ReadingGroup) -> list[object]:
    if not group.waiting:
        note = "has passed every fence" if group.obeys_fences else ""
    elif group.obeys_fences:
        note = f"has yet to pass the fence on {named('partition', group.waiting)}"
    else:
        note = f"the open change waits for it on {named('partition', group.waiting)}"
    client = "obeys fences" if group.obeys_fences else "other"
    return [group.name, client, "running" if group.is_running else "stopped", note]
