"""Targets for what decides placement: a placement topic's two partitions, settings and the JSON field."""

import contextlib
import json
from pathlib import Path

from partitioners import ConfigError, create
from partitioners._native.send.passage import Passage
from partitioners._native.send.tally import Tally
from partitioners.cluster.logs import Record
from partitioners.moves import asking, changes, reach
from partitioners.moves.cuts import Cuts
from partitioners.moves.following import Following
from partitioners.moves.forms import TooNew
from partitioners.moves.roster import Roster, unleased_cure
from partitioners.strategies import Placement
from tests.fuzz.consuming import COUNT, END, read_to_the_end
from tests.support import json_texts

CASES = json.loads((Path(__file__).parents[1] / "fixtures/cases.json").read_text())
SETTINGS = [each for case in CASES["good"] for each in case["settings"]]
SETTINGS += [case["settings"] for case in CASES["bad"]]
KEYS = [None, b"", b"acme", b"BJ:1"]


def rule(dice):
    count = dice.number() if dice.one_in(3) else 12
    return {"version": 1, "partitions": count, "settings": dice.pick(SETTINGS)}


def use(placement):
    strategy = placement.build("t")
    for key in KEYS:
        with contextlib.suppress(ValueError):  # the record lacks what the rule reads
            found = strategy.partition(key, placement.partitions, value=b'{"user": 1}')
            assert 0 <= found < placement.partitions


def placements(dice):
    try:
        placement = Placement.from_json(dice.json(rule(dice)))
    except ConfigError:
        return
    assert Placement.from_json(placement.to_json()) == placement
    use(placement)


def settings(dice):
    given = dice.pick(SETTINGS) | (dice.pick(SETTINGS) if dice.one_in(4) else {})
    try:
        given = json.loads(dice.json(given))
    except (ValueError, RecursionError):
        return
    if not isinstance(given, dict) or not given:
        return
    if isinstance(value := given[name := dice.pick(list(given))], str) and dice.one_in(2):
        given[name] = dice.damaged(value.encode(errors="replace")).decode(errors="surrogateescape")
    # Settings, unlike a stored placement, may name any module to import.
    if any(
        ":" in str(v) for n, v in given.items() if n.strip().lower() in ("partitioner", "partitioner.topics")
    ):
        return
    if any("call" in value.lower() for value in given.values() if isinstance(value, str)):
        return
    with contextlib.suppress(ConfigError):
        create(given, "t")
        use(Placement(given, dice.number(16), "t"))


def entry(dice, offset):
    """They come as a cut, a proposal, a cut and so on. Each kind passes over the members of the others."""
    kind = dice.pick(["abort", "rollcall"]) if dice.one_in(8) else ["cut", "propose"][offset % 2]
    members = {"version": 1, "kind": kind, "rule": rule(dice), "by": "", "reason": "", "token": "t"}
    members |= {"base": (offset - 1) // 2 * 2 if offset else None, "change": offset - 1 if offset else None}
    for name in ("starts", "after"):
        members[name] = {dice.number(COUNT): dice.number(END + 1) for _ in range(dice.below(3))}
    members |= {"topic_id": "", "timeout_ms": 1000, "ends": [dice.number()], "fenced": [dice.number()]}
    return Record(offset, 0, dice.json(members), "t.placement")


def log_of_changes(dice):
    records = [entry(dice, offset) for offset in range(dice.below(5) + 1)]
    try:
        changes.has_cut_at(records, changes.last_base(records) or 0)
        entries = changes.Changes().read(records)
    except TooNew as error:
        if "of t.placement [0]" not in str(error):
            raise
        return
    cuts = [each for each in entries if isinstance(each, changes.Cut)]
    read_to_the_end({}, Cuts(cuts))
    built = [cut for cut in cuts if can_be_built(cut)]
    for cut in built:
        use(cut.placement)
        Tally().cover(cut.placement.partitions)
        following = Following("t", cut, "plan")
        following.on_count(COUNT)
        Passage().mark(following.holds.marks.unsettled)
        with contextlib.suppress(ConfigError):
            reach.of_change(built[0].placement, cut.placement)


def can_be_built(cut):
    try:
        return bool(cut.placement)
    except ConfigError as error:
        if f"offset {cut.offset} of t.placement [0]" in str(error) and type(error.__cause__) is ConfigError:
            return False
        raise


def leases(dice):
    records = []
    for offset in range(dice.below(4) + 1):
        members = {"version": 1, "producer": dice.pick("ab"), "name": "n"}
        members |= {
            name: dice.number() for name in ("length_ms", "cut", "ready", "sent", "backlog", "roll_call")
        }
        records.append(Record(offset, dice.number() % 2**63, dice.json(members), "t.placement", 1))
    roster, answer = Roster(), None
    steps = roster.refresh()
    try:
        while True:
            answer = records if isinstance(steps.send(answer), asking.ReadLog) else 0.0
    except StopIteration:
        assert all(holder.runs_out_at < 400 for holder in roster.live())
        unleased_cure([*roster.overdue(), *roster.unready(1)])
    except TooNew as error:
        roster.warnings.append(str(error))
    assert all("of t.placement [1]" in warning for warning in roster.warnings)


def json_field(dice):
    """The native scanner gives and refuses what the standard library does."""
    definition, scanner = json_texts.pair(dice.pick(json_texts.PATHS), not dice.one_in(4))
    text = dice.json({"a": {"a": {"a": "é\n"}, "b": 1.5, "0": [True, None]}, "1": "x", "b": [0, "😀"]})
    text = dice.take(4096) if dice.one_in(3) else dice.pick([b"", b"\0\0\0\0\1"]) + text
    # Only the standard library's parser has a limit on depth, and it depends on the caller's own.
    if text.count(b"[") + text.count(b"{") > 800:
        json_texts.outcome(scanner.find, text)
    else:
        json_texts.compare(definition, scanner, text)
