"""What the commands that only read print."""

from partitioners.analysis import Audit, Plan
from partitioners.analysis.balancing import LEAST_GAIN
from partitioners.analysis.planning import STORED, Outcome
from partitioners.analysis.strays import PlacementUse
from partitioners.analysis.where import CLIENTS
from partitioners.cli import display
from partitioners.cli.display import heading, say, table
from partitioners.moves.changes import placement_topic

_MOST_PLACES = 4
_MOST_PLACEMENTS = 12
_LONGEST_RULE = 40
_ORDERS = {"topic": "the topic", "key": "each key", "subkey": "key and field", "none": "nothing"}
_VERDICTS = {
    "fits": "Your settings fit this topic.",
    "differs": "Your settings did not write this topic.",
    "unknown": "Your settings are not checked.",
}
_CAUSES = {
    "clients_disagree": "Likely cause: two clients disagree on where keys go. Give them one partitioner.",
    "topic_grew": "Likely cause: the topic grew, and keys moved. Their older records stay where they were.",
    "partition_zero": "Likely cause: the topic had one partition, or a writer always picks partition 0.",
    "empty_key": "Likely cause: librdkafka's default spreads the empty key. Send no key, or a real one.",
    "unleased_writer": (
        "Likely cause: a writer does not follow the stored rule. Give it partitioner=managed. "
        "If every writer has that, one passes partition=, or was frozen past its lease."
    ),
    "unknown": (
        "The cause is unknown: a writer may ignore keys, route by a header or choose partitions itself. "
        "Give its settings with -X to try them."
    ),
}


def plan(result: Plan, topic: str | None = None) -> None:
    say(f"{result.records:,} records, {result.distinct_keys:,} keys, {result.partitions:,} partitions")
    if result.keyless:
        say(f"{result.keyless:,} more have no key, and are left out.")
    if topic and result.history == "stale":
        _stale(topic)
    heading(f"Load under {_named(result.current)}")
    display.load(result.strategies[result.current].load)
    display.top_keys(result.top_keys)

    heading("Strategies")
    moving = bool(result.grow_to or result.moved_from)
    rows = []
    for name, outcome in result.strategies.items():
        rows.append([name, f"{'~' * outcome.is_estimate}{outcome.max_over_mean:.2f}", _kept(outcome)])
        if outcome.moved:
            rows[-1] += [f"{outcome.moved.keys:.1%}", f"{outcome.moved.traffic:.1%}"]
    table(["strategy", ">busiest/mean", "keeps in order", *[">keys moved", ">traffic moved"] * moving], rows)
    if moving:
        before = f"{_named(result.moved_from or 'the same strategy')} over {result.moved_from_partitions}"
        say(f"Moves are from {before} to each strategy over {result.grow_to or result.partitions}.")
    say(f"~ is an estimate. No strategy that keeps each key in order can beat {result.best_ordered:.2f}.")
    if result.best_grouped > result.best_ordered:
        say(f"None that keeps each {_group(result.routed_by)} in order can beat {result.best_grouped:.2f}.")

    if topic and _may_gain_from_pins(result):
        heading("Try balancing first")
        say("It keeps the stored rule, and moves only a few keys. This shows what it would gain:")
        say(f"  partitioners balance {topic} -b HOST:PORT --dry-run", wrap=False)

    if result.recommended_grouped != result.recommended:
        group = _group(result.routed_by)
        _settings(result, result.recommended_grouped, f"To split no {group}")
        say()
        say(f"The settings below split the heaviest: a key keeps its order, but its {group} does not.")
    _settings(result, result.recommended, "Settings to paste")
    if result.history == "read" and result.recommended != STORED:
        say("The topic is managed, so give these to `partitioners apply`, and not to its producers.")


def _settings(result: Plan, strategy: str, title: str) -> None:
    outcome = result.strategies[strategy]
    if strategy == STORED:
        heading(f"Keep the stored rule (busiest/mean {outcome.max_over_mean:.2f})")
        return
    heading(f"{title} (busiest/mean {outcome.max_over_mean:.2f}, keeping {_kept(outcome)} in order)")
    for name, value in outcome.settings.items():
        say(f"{name}={value}", wrap=False)


def _kept(outcome: Outcome) -> str:
    is_grouped = outcome.groups and outcome.order == "key"
    return f"each key and each {_group(outcome.groups or '')}" if is_grouped else _ORDERS[outcome.order]


def _group(field: str) -> str:
    return "prefix" if field == "prefix" else "routed group"


def _may_gain_from_pins(result: Plan) -> bool:
    stored = result.strategies.get(STORED)
    if stored is None or stored.order not in ("key", "subkey") or result.grow_to:
        return False
    return result.best_grouped <= stored.max_over_mean * (1 - LEAST_GAIN)


def audit(result: Audit) -> None:
    if result.records:
        _traffic(result)
        _splits(result)
    else:
        say(f"{result.topic} has {result.partitions:,} partitions, and no records in the range read.")
    if result.fit:
        heading(_VERDICTS[result.fit.verdict])
        say(result.fit.reason)


def _traffic(result: Audit) -> None:
    say(
        f"{result.topic}: {result.records:,} records ({result.keyless:,} with no key), "
        f"{result.distinct_keys:,} distinct keys, {result.partitions:,} partitions"
    )
    if result.unread:
        say(f"Not checked: {result.unread:,} offsets behind an open transaction.", style="bold yellow")
    heading(f"Load (busiest/mean {result.max_over_mean:.2f})")
    display.load(result.load)
    if result.current_max_over_mean:
        say(f"Under the rule in force, these keys' busiest/mean is {result.current_max_over_mean:.2f}.")
    if result.distinct_keys:
        display.top_keys(result.top_keys)
        if result.placements:
            _placements(result)
        elif result.writers or not (result.fit and result.fit.verdict == "fits"):
            _writers(result, "Written by")
    if result.history == "stale":
        _stale(result.topic)


def _splits(result: Audit) -> None:
    if not result.split_keys:
        heading("No key is split." if result.moved_keys else "No key is on more than one partition.")
        return
    heading(
        f"{'Split keys' if result.placements else 'Keys on more than one partition'}: {result.split_keys:,}"
    )
    rows = []
    for example in result.split_examples:
        for position, place in enumerate(example.places[:_MOST_PLACES]):
            name = "" if position else display.key(example.key, 28)
            rows.append([name, place.partition, f"{place.records:,}", ", ".join(place.explained_by) or "?"])
        if len(example.places) > _MOST_PLACES:
            rows.append(
                ["", "...", "", f"{len({each.partition for each in example.places})} partitions in all"]
            )
    table(["key", ">partition", ">records", "placed by"], rows)
    say()
    for cause in result.causes:
        say(_CAUSES[cause])
    if result.history == "forbidden":
        log = placement_topic(result.topic)
        say(
            f"If the topic is managed, these include the keys that were moved: this login may not read {log}."
        )


def _named(strategy: str) -> str:
    return "the stored rule" if strategy == STORED else strategy


def _stale(topic: str) -> None:
    say(f"Not used: {placement_topic(topic)} is about an earlier topic of this name.", style="bold yellow")


def _placements(result: Audit) -> None:
    heading("Placements")
    shown = result.placements[-_MOST_PLACEMENTS:]
    if len(shown) < len(result.placements):
        say(f"The last {len(shown)} of {len(result.placements):,}. --json has them all.")
    table(
        [">cut", "since (UTC)", "rule", ">over", ">records", ">misplaced"],
        (
            [
                "" if use.cut is None else use.cut,
                "before the first" if use.since is None else use.since[:16].replace("T", " "),
                _rule(use),
                use.partitions,
                f"{use.records:,}",
                "no order" if use.order == "none" else f"{use.misplaced:,}",
            ]
            for use in shown
        ),
    )
    if result.moved_keys:
        say(f"Keys that these rules moved or spread, and so are not split: {result.moved_keys:,}")
    if any(use.misplaced for use in result.placements):
        _writers(result, "Misplaced records were written by")


def _rule(use: PlacementUse) -> str:
    text = " ".join(
        str(value) if name == "partitioner" else f"{name.removeprefix('partitioner.')}={value}"
        for name, value in use.settings.items()
    )
    return text if len(text) <= _LONGEST_RULE else text[: _LONGEST_RULE - 3] + "..."


def _writers(result: Audit, title: str) -> None:
    heading(title)
    if result.partitions == 1:
        say("With one partition, every partitioner agrees.")
    elif not result.writers:
        say("No known partitioner explains these keys better than chance.")
    else:
        rows = []
        for writer in result.writers:
            note = f"base={writer.settings['base']}" if writer.settings else CLIENTS.get(writer.name, "")
            count = (
                f"{writer.partitions}{'' if writer.partitions in (1, result.partitions) else ' (earlier)'}"
            )
            rows.append([writer.name, count, f"{writer.share:.1%}", note])
        table(["partitioner", "partitions", ">explains", ""], rows)
        if result.unexplained >= 0.001:
            say(f"{result.unexplained:.1%} of keyed records fit none of them.")
