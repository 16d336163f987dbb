"""What the commands that move keys print."""

from partitioners.analysis import Growth
from partitioners.analysis.where import CLIENTS
from partitioners.cli.display import say


def growth(result: Growth) -> None:
    say(f"{result.topic}: from {result.before} to {result.after} partitions, under {result.strategy}")
    if result.moved is None:
        say("How many keys move cannot be measured from keys alone.")
    else:
        basis = (
            f"its last {result.sampled:,} keyed records" if result.sampled else "made-up keys, as it has none"
        )
        say(f"{result.moved.keys:.1%} of keys and {result.moved.traffic:.1%} of traffic would move.")
        say(f"That is measured on {basis}.")
    for name in result.disagreeing:
        say(
            f"Any writer that uses {name} ({CLIENTS[name]}) would disagree with these settings "
            "afterwards, and split keys. Switch it first.",
            style="bold yellow",
        )
    if result.is_compacted:
        say("It is compacted, so a moved key's old value will outlive its tombstone.", style="bold yellow")


def grown(result: Growth, *, is_grown: bool, is_recorded: bool) -> None:
    say(f"{result.topic} now has {result.after} partitions." if is_grown else "Nothing was changed.")
    if is_grown and not is_recorded:
        say(f"That was not recorded. Give new groups grown_from={{{result.topic!r}: {result.before}}}.")
