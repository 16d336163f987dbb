"""Says what a managed topic's placement is and was, and who has yet to follow it. It only reads."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from confluent_kafka import KafkaException

from partitioners.admin import placements
from partitioners.admin.driver import Driver
from partitioners.cluster.topics import ids_differ
from partitioners.errors import ConfigError
from partitioners.moves import reach
from partitioners.moves.asking import FindLeases, Group, Groups, ReadLog, Watermarks
from partitioners.moves.changes import CHANGES, LEASES, Abort, Changes, Cut, Entry, Propose
from partitioners.moves.plain_groups import PlainGroups, is_waited_for
from partitioners.moves.roster import OLDEST_MS, leases_in
from partitioners.moves.wording import counted


@dataclass(frozen=True)
class Event:
    #: Of its decision in the log of changes, or of its proposal while it is open.
    offset: int
    at_ms: int
    status: Literal["stored", "cut", "aborted", "open"]
    by: str
    #: A placement's stored form, with `partitions` and `settings`.
    placement: Mapping[str, Any]
    reason: str = ""
    #: For how long keys were held, or have been.
    held_ms: int = 0


@dataclass(frozen=True)
class LiveProducer:
    name: str
    renewed_at_ms: int
    lease_ms: int
    #: The offset of the cut that it placed by when it last renewed.
    cut: int | None
    sent: int
    #: For the open change. None if there is none.
    is_ready: bool | None


@dataclass(frozen=True)
class ReadingGroup:
    name: str
    obeys_fences: bool
    is_running: bool
    #: The offsets that it has yet to reach: the last fence's if it obeys fences, else the open change's.
    waiting: Mapping[int, int]


@dataclass(frozen=True)
class Status:
    topic: str
    #: How many partitions the topic has, which may be more than its placement uses.
    partitions: int
    managed: bool = False
    placement: Mapping[str, Any] | None = None
    #: The offset of the cut in force.
    cut: int | None = None
    history: list[Event] = field(default_factory=list)
    open: Event | None = None
    producers: list[LiveProducer] = field(default_factory=list)
    groups: list[ReadingGroup] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def show(topic: str, settings: Mapping[str, Any]) -> Status:
    """`settings` says how to connect. Leases are judged by this machine's clock, as nothing is written."""
    with Driver(topic, settings) as driver:
        changes, entries = _changes(driver)
        cut, count, now_ms = changes.cut, driver.found.count, int(time.time() * 1000)
        if cut is None:
            return Status(topic, count)
        events = _events(entries, now_ms)
        warnings = _warnings(driver, changes, cut, now_ms)
        try:
            groups = _groups(driver, cut, changes.open)
            warnings += driver.readers.warnings()
        except KafkaException as error:
            groups = []
            warnings.append(f"The groups cannot be read: {error.args[0].str()}.")
        producers, passed_over = _producers(driver, changes.open, now_ms)
        return Status(
            topic=topic,
            partitions=count,
            managed=True,
            placement=cut.rule,
            cut=cut.offset,
            history=[event for event in events if event.status != "open"],
            open=events[-1] if changes.open else None,
            producers=producers,
            groups=groups,
            warnings=warnings + passed_over,
        )


def stored_count(topic: str, settings: Mapping[str, Any]) -> int | None:
    """Return the count that a managed topic's keys are placed over. None if it is not known to be managed."""
    with Driver(topic, settings) as driver:
        try:
            cut = _changes(driver)[0].cut
        except placements.Forbidden:
            return None
    return None if cut is None else cut.placement.partitions


def _changes(driver: Driver) -> tuple[Changes, list[Entry]]:
    changes = Changes()
    exists = placements.exists(driver.side, driver.topic)
    return changes, changes.read(driver.ask(ReadLog(CHANGES, 0)) if exists else [])


def _events(entries: Sequence[Entry], now_ms: int) -> list[Event]:
    events: list[Event] = []
    for entry in entries:
        if isinstance(entry, Propose):
            events.append(
                Event(entry.offset, entry.at_ms, "open", entry.by, entry.rule, "", now_ms - entry.at_ms)
            )
        elif isinstance(entry, Cut) and not events:
            events.append(Event(entry.offset, entry.at_ms, "stored", entry.by, entry.rule))
        else:
            held_ms = entry.at_ms - events[-1].at_ms
            ended = replace(events[-1], offset=entry.offset, at_ms=entry.at_ms, status="cut", held_ms=held_ms)
            events[-1] = (
                replace(ended, status="aborted", reason=entry.reason) if isinstance(entry, Abort) else ended
            )
    return events


def _producers(driver: Driver, proposal: Propose | None, now_ms: int) -> tuple[list[LiveProducer], list[str]]:
    warnings: list[str] = []
    records = driver.ask(ReadLog(LEASES, driver.ask(FindLeases(now_ms - OLDEST_MS))))
    latest = {lease.producer: (record.at_ms, lease) for record, lease in leases_in(records, warnings)}
    found = [
        LiveProducer(
            lease.name,
            at_ms,
            lease.length_ms,
            lease.cut,
            lease.sent,
            None if proposal is None else lease.ready == proposal.offset,
        )
        for at_ms, lease in latest.values()
        if lease.length_ms and at_ms + lease.length_ms > now_ms
    ]
    return sorted(found, key=lambda producer: producer.name), warnings


def _groups(driver: Driver, cut: Cut, proposal: Propose | None) -> list[ReadingGroup]:
    groups: list[Group] = driver.ask(Groups())
    partitions = range(driver.found.count)
    lows, highs = driver.ask(Watermarks("low", partitions)), driver.ask(Watermarks("high", partitions))
    fence = {} if ids_differ(cut.topic_id, driver.topic_id) else cut.after
    try:
        sources = () if proposal is None else reach.of_change(cut.placement, proposal.placement).sources
    except ConfigError:  # such as an entry point that is not installed here
        sources = partitions
    waiting: dict[str, dict[int, int]] = {}
    for chosen, ends in (
        ([group for group in groups if group.obeys_fences], {p: fence[p] for p in fence if p in highs}),
        ([group for group in groups if is_waited_for(group)], {p: highs[p] for p in sources if p in highs}),
    ):
        judge = PlainGroups()
        judge.groups = {group.name: group for group in chosen}
        behind = driver.run(judge.behind(ends, lows, ends))
        waiting |= {name: {p: ends[p] for p in behind[name]} for name in behind}
    return [ReadingGroup(g.name, g.obeys_fences, g.is_running, waiting.get(g.name, {})) for g in groups]


def _warnings(driver: Driver, changes: Changes, cut: Cut, now_ms: int) -> list[str]:
    topic, count, used = driver.topic, driver.found.count, cut.rule.get("partitions")
    try:
        found = placements.check(driver.side, topic, driver.found.replicas)
    except ValueError as problem:
        found = [f"{problem}."]
    if ids_differ(cut.topic_id, driver.topic_id):
        found.append(f"The topic was deleted and made again. Run `partitioners apply {topic}` to adopt it.")
    elif isinstance(used, int) and used < count and changes.open is None:
        found.append(
            f"The topic has {count} partitions, but managed producers use {used} until a change adopts the "
            f"rest: `partitioners grow {topic} --to {count}`."
        )
    if changes.open is not None and now_ms > changes.open.at_ms + changes.open.timeout_ms:
        found.append("The open change has outlived its timeout. Any producer, or `apply`, will abort it.")
    if changes.malformed:
        offset, problem_text = next(iter(changes.malformed.items()))
        found.append(
            f"The log of changes has {counted(len(changes.malformed), 'record')} to be passed over, the "
            f"first at offset {offset}: {problem_text}."
        )
    return found
