"""Targets for what a consumer reads: headers, commit metadata, recorded growth and the park topic."""

import base64
import contextlib
from types import SimpleNamespace
from unittest import mock

from partitioners._native.send.backports import new_message
from partitioners.admin import offsets_commits
from partitioners.cluster.offsets import Position
from partitioners.consumer import FenceIgnored, FenceUnreadable, gatekeeper, resets
from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.park_entries import ENTRY_HEADER, GROUP_HEADER, entry_in
from partitioners.consumer.park_ledger import Ledger
from partitioners.consumer.park_scans import Scan, Window
from partitioners.consumer.partition import Partition
from partitioners.moves import survey
from partitioners.moves.arrivals import Arrivals
from partitioners.moves.cuts import Cuts
from partitioners.moves.forms import Malformed, TooNew
from partitioners.moves.history import History

COUNT, END, NOW, SETTLING = 3, 3, 1_800_000_000, 5


def headers(dice):
    """Whatever fences and switches its records carry, a topic is read to its end or says why not."""
    found = {}
    for _ in range(dice.below(6) + 1):
        after = {dice.number(COUNT + 1): dice.number(END + 2) for _ in range(dice.below(4))}
        body = {"cut": dice.number()} if dice.one_in(8) else {"after": after}
        fence = dice.json({"version": 1, "topic": "t", "topic_id": "", **body})
        place = dice.below(COUNT), dice.below(END)
        found.setdefault(place, []).append("switch" if dice.one_in(5) else fence)
    read_to_the_end(found, Cuts())


def read_to_the_end(headers_at, cuts):
    reports, now = [], NOW
    clock = SimpleNamespace(time=lambda: now, monotonic=lambda: now)
    options = SimpleNamespace(
        commits_first=False, settling_time=SETTLING, report=reports.append, group="g", store=None
    )
    with mock.patch.object(gatekeeper, "time", clock):
        keeper = gatekeeper.Gatekeeper(options, list, until_end=False)
        partitions = [Partition("t", number, Checkpoint(0)) for number in range(COUNT)]
        keeper.on_assign(partitions, {"t": gatekeeper.Outlook("", COUNT, {}, 0, cuts, [])})
        topic = keeper.topics["t"]
        for (number, offset), values in sorted(headers_at.items()):
            for value in values:
                if value == "switch":
                    keeper.on_switch(partitions[number], offset)
                else:
                    keeper.on_fence(partitions[number], offset, value)
        for _ in range(60):
            for each in partitions:
                while each.tracker.offset < END and topic.gates.admits(each.number, each.tracker.offset):
                    each.tracker.skip_to(each.tracker.offset + 1)
            if all(each.tracker.offset == END for each in partitions):
                break
            now += 2
            keeper.on_cuts(topic, cuts, now)
            keeper.on_survey(topic, surveyed(topic.gates.plan(now)))
        else:
            assert any(isinstance(report, FenceUnreadable) for report in reports), "it waits in silence"
    for report in reports:
        assert isinstance(report, FenceIgnored | FenceUnreadable)
        assert f"t [{report.partition}]" in str(report)
        assert len(str(report).encode()) < 2000


def surveyed(plan):
    steps = survey.survey(plan)
    try:
        read = next(steps)
        while True:
            read = steps.send({number: END for number in read.partitions if number < COUNT})
    except StopIteration as last:
        return last.value


def commits(dice):
    offset = dice.pick([0, 7, 2**40])
    payload = dice.pick([b"", b"\1\2", b"\x17", dice.take(dice.below(12))])
    payload = b"\xff" * 3000 + payload if dice.one_in(256) else payload
    numbers = f"{offset}:0{dice.number()}:{dice.number()}:{dice.number(256)}"
    text = f"kp1:{numbers}:{dice.pick('db')}".encode() + base64.b64encode(payload)
    if dice.one_in(3):
        text = dice.damaged(text) if dice.below(4) else text.replace(b":", b":" + b"9" * 5000, dice.below(4))
    commit = Position(offset, None, text.decode(errors="replace"))
    resets.is_made_elsewhere(commit)
    with contextlib.suppress(Malformed):
        Checkpoint.parse(offset, commit.metadata)
    start = Checkpoint.decode(offset, commit.metadata)
    assert start.offset == offset
    assert list(start.unfinished) == sorted(set(start.unfinished))
    assert Checkpoint.parse(offset, start.encode()) == start
    offsets_commits.rewritten(commit, start, has_store=False)
    arrivals = Arrivals(COUNT, {0: start.first_count}, False, SETTLING)
    assert arrivals.resumed(start.settles_at, NOW) < NOW + 2 * 86_400
    tracker = Partition("t", 0, start).tracker
    for each in [*start.unfinished, start.end]:
        tracker.finish(tracker.begin(each))
    assert tracker.offset == start.end + 1


def growth(dice):
    entry = {"version": 1, "topic": "t", "topic_id": "", "to": COUNT}
    values = [dice.json(entry | {"from": dice.number(), "at": NOW + dice.number()}) for _ in range(3)]
    arrivals = Arrivals(COUNT, {0: 0}, dice.one_in(2), SETTLING, History(values).of("t", ""))
    for number in range(COUNT):
        start = Checkpoint(0, (), arrivals.first_count, arrivals.settles_at(number, NOW))
        assert 0 <= start.settles_at <= NOW + SETTLING
        assert Checkpoint.parse(0, start.encode()) == start


def parked_members(dice, kind, offset):
    """Each kind passes over the members of the others."""
    members = {"version": 1, "kind": kind, "topic": "t", "partition": dice.below(2), "topic_id": ""}
    members |= {"lane": dice.pick(["YQ==", None]), "token": dice.pick("ab"), "error": dice.pick(["", "e"])}
    members |= dict.fromkeys(["claim", "at_ms", "since_ms", "failed_ms", "timestamp", "timestamp_type"], 0)
    members |= {"serial": offset, "next_serial": 0, "leader_epoch": -1, "action": "skip", "request": ""}
    members |= {name: dice.number(offset + 1) for name in ("anchor", "head", "last", "upto", "offset")}
    return members | {"count": dice.number(2), "records": dice.number(), "part": 0, "parts": 1}


def parked(dice):
    ledger, log = Ledger(), []
    for offset in range(dice.below(8) + 1):
        kind = dice.pick(["parked", "parked", "progress", "progress", "claim", "request", "summary"])
        ours = [(GROUP_HEADER, b"g"), (ENTRY_HEADER, dice.json(parked_members(dice, kind, offset)))]
        message, entry = new_message(offset=offset, key=b"a", value=b"v", headers=ours), None
        with contextlib.suppress(Malformed, TooNew):
            entry = entry_in("g", message)
        ledger.apply(offset, entry)
        log.append((entry, message))
    replay(ledger, log)


def summaries(dice):
    lines = [dice.json(parked_members(dice, dice.pick(["stay", "tenure"]), 0)) for _ in range(dice.below(3))]
    try:
        ledger = Ledger.of_summary(1, [b"\n".join(lines)])
    except (Malformed, TooNew):
        return
    replay(ledger, [(None, None)] * 2)


def replay(ledger, log):
    assert Ledger.of_summary(ledger.position, ledger.summary()).stays == ledger.stays
    scan, position = (
        Scan([Window(stay, 2) for stay in ledger.stays.values() if ledger.is_first(stay)], 99),
        None,
    )
    while (position := scan.next_offset(position)) is not None:
        assert position <= len(log), "it seeks beyond the end"
        if position == len(log):
            scan.finish()
        else:
            scan.take(position, *log[position])
            position += 1
    for window in scan.windows:
        for _, entry, record in window.records:
            assert record.offset() == entry.offset
            assert Partition("t", 0, Checkpoint(entry.offset + 1)).tracker.end > 0
