"""What a topic's recent records say of a rule, and of its writers. Each check raises `ValueError`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from partitioners.admin.samples import Homes, Seen
from partitioners.analysis.writers import find_writers
from partitioners.moves.changes import Cut
from partitioners.moves.roster import Roster, unleased_cure
from partitioners.moves.wording import counted

#: A writer whose last record is younger than this is taken to be running.
FRESH_MS = 30_000
# After this long, and this many keys, an earlier rule is history.
_LONG_AGO_MS, _ENOUGH_KEYS = 600_000, 20
_MOST_KEYS, _MOST_COUNTS, _TRIED = 4000, 1024, 50


def check_followed(topic: str, records: Sequence[Seen], homes: Homes) -> list[str]:
    """Check that producers which start to follow this rule move no key. Return any warnings."""
    if not records:
        return ["It has no records, so nothing shows that its producers follow this rule."]
    if not homes.is_checkable:
        raise ValueError(
            f"this rule reads objects, and the records of {topic!r} are bytes, so nothing shows that its "
            "producers follow it. If they have exactly these settings, pass --force. Otherwise first apply "
            "the rule that they follow, roll them to partitioner=managed, and then apply this one"
        )
    misplaced = homes.misplaced(records)
    if not homes.keeps_order:
        # Such a rule has no one place for a key, but it must not scatter keys that have one today.
        if 2 * len(_keys(misplaced)) <= len(_keys(records)) or not _writers(records, homes.count):
            return []
    elif not misplaced:
        return []
    elif counts := _earlier_counts(misplaced, homes):
        return [f"Some records were placed by this rule over {' or '.join(map(str, counts))} partitions."]
    elif _is_history(misplaced, records):
        return [f"{len(misplaced):,} older records were placed by another rule, which is no longer in use."]
    names = _writers(misplaced, homes.count) or _writers(records, homes.count)
    who = f"They were placed by {' and '.join(names)}" if names else "No client's rule explains them"
    raise ValueError(
        f"this rule does not explain {len(misplaced):,} of the last {len(records):,} records of {topic!r}, "
        f"so storing it would move keys with no protection. {who}. First apply the rule that the producers "
        "follow, roll them to partitioner=managed, and then apply this one; or pass --force"
    )


def check_placeable(records: Sequence[Seen], old: Homes, new: Homes) -> None:
    for seen in records:
        try:
            new.place(seen)
        except (ValueError, TypeError) as error:
            if old.of(seen) != -1:
                raise ValueError(
                    f"the new rule cannot place the record at offset {seen.offset} of partition "
                    f"{seen.partition}, so producers would fail on its like: {error}. "
                    "Mend it, or pass --force"
                ) from None


def unchecked(old: Homes, new: Homes) -> list[str]:
    """Return a warning if stored bytes cannot show what either rule does."""
    if old.is_checkable and new.is_checkable:
        return []
    warnings = [
        "A rule that reads objects cannot be tried on stored records, so these show neither which keys move "
        "nor which of them a writer with no lease sent."
    ]
    if not new.is_checkable:
        warnings.append(
            "Every producer must be a serializing one, and its objects must have the rule's fields."
        )
    return warnings


def check_leased(records: Sequence[Seen], cut: Cut, homes: Homes, roster: Roster) -> list[str]:
    """Check the records since the cut for a writer with no lease. Return any warnings."""
    since = [s for s in records if s.partition >= len(cut.ends) or s.offset >= cut.ends[s.partition]]
    misplaced = homes.misplaced(since) if homes.keeps_order else []
    has_leases = roster.any_within(2 * FRESH_MS / 1000)
    suspects = misplaced if has_leases else since
    fresh = [seen for seen in suspects if abs(roster.opened_at_ms - seen.at_ms) < FRESH_MS]
    if fresh:
        names = _writers(misplaced, homes.count)
        sign = "did not follow the stored rule" if has_leases else "came while no producer had a lease"
        raise ValueError(
            f"a writer has no lease: {counted(len(fresh), 'record')} of the last {FRESH_MS // 1000} s "
            f"{sign}{' (it places as ' + ' and '.join(names) + ')' if names else ''}. "
            + unleased_cure(roster.live())
        )
    if not misplaced:
        return []
    return [
        f"{len(misplaced):,} earlier records are not where the stored rule puts them. Is their writer gone?"
    ]


def _keys(records: Sequence[Seen]) -> set[bytes]:
    return {seen.key for seen in records if seen.key}


def _writers(records: Sequence[Seen], count: int) -> list[str]:
    places = list({(seen.key, seen.partition): None for seen in records if seen.key})[:_MOST_KEYS]
    if not places:
        return []
    keys, parts = (
        pa.array([key for key, _ in places], pa.binary()),
        np.array([p for _, p in places], np.int64),
    )
    count = max(count, int(parts.max()) + 1)
    found = find_writers(keys, parts, count, {})
    return [rule.name + f" over {rule.partitions} partitions" * (rule.partitions != count) for rule in found]


def _earlier_counts(misplaced: Sequence[Seen], homes: Homes) -> list[int]:
    """Return the smaller counts at which the rule explains all these records, if there are such."""
    counts: list[int] = []
    while misplaced:
        # From every partition: those of one alone would fit smaller counts too.
        distinct = sorted({seen.key: seen for seen in misplaced}.values(), key=lambda seen: seen.partition)
        tried = distinct[:: -(-len(distinct) // _TRIED)]
        earlier = range(min(homes.count - 1, _MOST_COUNTS), 0, -1)
        missed, best = min(((len(homes.misplaced(tried, n)), n) for n in earlier), default=(len(tried), 0))
        # One partition explains all that is on it, and any count explains a few keys by chance.
        if len(tried) - missed < max(8, 0.6 * len(tried)) or (best == 1 and missed):
            return []
        counts.append(best)
        misplaced = homes.misplaced(misplaced, best)
    return sorted(counts)


def _is_history(misplaced: Sequence[Seen], records: Sequence[Seen]) -> bool:
    last = max(seen.at_ms for seen in misplaced)
    return len(_keys([seen for seen in records if seen.at_ms > last + _LONG_AGO_MS])) >= _ENOUGH_KEYS
