"""Stores the rule that a topic follows, and changes it while its producers and consumers run."""

import contextlib
import logging
import shlex
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from confluent_kafka import KafkaException

from partitioners.admin import evidence, placements, samples
from partitioners.admin.driver import Driver, Progress
from partitioners.admin.samples import Homes
from partitioners.analysis.growing import is_compacted
from partitioners.analysis.planning import Moved
from partitioners.cluster.patience import patiently
from partitioners.cluster.topics import ids_differ
from partitioners.moves import cutting
from partitioners.moves.asking import Group, Groups, ReadLog, Watermarks
from partitioners.moves.changes import CHANGES, LONGEST_TIMEOUT_MS, Changes, Cut, rule_of
from partitioners.moves.plain_groups import is_waited_for
from partitioners.moves.roster import Roster
from partitioners.moves.wording import named
from partitioners.settings import assignments, values
from partitioners.settings.names import split
from partitioners.strategies import Placement
from partitioners.strategies.settings import Settings

log = logging.getLogger("partitioners")
_ADDED_REMAIN = "The partitions that were added remain, and stay empty until you run this again"


@dataclass(frozen=True)
class ChangePlan:
    topic: str
    #: Each is a placement's stored form, with `partitions` and `settings`. A topic's first has no `old`.
    old: Mapping[str, Any] | None
    new: Mapping[str, Any]
    #: How many partitions the topic has now.
    partitions: int
    #: How many recent records the rule was checked on, or `moved` was measured on.
    sampled: int
    #: None where there are no records to measure it on, or a rule keeps no order.
    moved: Moved | None = None
    #: Whether both rules do.
    keeps_order: bool = True
    #: How many have a lease.
    producers: int = 0
    #: The running groups of other clients.
    waits_for: list[str] = field(default_factory=list)
    #: The groups that obey fences, and so need no waiting for.
    fenced_groups: list[str] = field(default_factory=list)
    #: The groups of other clients that get no promise.
    stopped_groups: list[str] = field(default_factory=list)
    ignored_groups: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    status: Literal["stored", "cut", "aborted", "unchanged", "declined"]
    reason: str = ""
    plan: ChangePlan | None = None
    #: The offset of the cut that it wrote, or that was in force already.
    cut: int | None = None
    #: From the proposal to its decision, by the broker's clock. Only for a cut.
    held_ms: int | None = None


def apply(
    topic: str,
    settings: Mapping[str, Any],
    *,
    partitions: int | None = None,
    force: bool = False,
    timeout: float = 60,
    ignore_groups: Collection[str] = (),
    confirm: Callable[[ChangePlan], bool] | None = None,
    progress: Progress | None = None,
    by: str = "apply",
    base: int | None = None,
    ignore_unleased: bool = False,
    assign_timeout: float = cutting.ASSIGN_TIMEOUT,
) -> Outcome:
    """Store the rule that a topic follows. If it has one, change that with no key reordered.

    `settings` has the connection and the rule; with no rule, or `managed`, it is the stored one. `base` makes
    it abort unless the cut at that offset is still in force. A refusal is a `ValueError`, and `force` does
    not lift the one for a writer with no lease. If it is interrupted it aborts the change, and raises again.
    """
    _check_arguments(partitions, timeout, assign_timeout, ignore_groups)
    is_partial = _lacks_strategy(settings)
    rule = None if is_partial else rule_in(settings, topic)
    with Driver(topic, settings, progress) as driver:
        placements.check_manageable(driver.side, topic)
        changes, warnings = _read_changes(driver, timeout)
        cut = changes.cut
        if base is not None and (cut is None or cut.offset != base):
            return Outcome("aborted", "another change was made since this one was planned")
        if cut is None:
            first = _first_placement(driver, rule, partitions)
            return _store(driver, first, warnings, force=force, confirm=confirm, by=by)
        if is_partial:
            raise ValueError(
                "the settings must give the whole rule, with its 'partitioner'. Start from the one that "
                f"{topic!r} has: {as_arguments(cut.placement.settings)}"
            )
        count = partitions or min(cut.placement.partitions, driver.found.count)
        new = Placement(rule or cut.placement.settings, count, topic)
        if new == cut.placement and not ids_differ(cut.topic_id, driver.topic_id):
            return Outcome("unchanged", "that placement is in force already", cut=cut.offset)
        change = cutting.Change(
            base=cut,
            new=new,
            topic_id=driver.topic_id,
            count=driver.found.count,
            token=uuid.uuid4().hex,
            by=by,
            timeout=timeout,
            assign_timeout=assign_timeout,
            ignore_groups=frozenset(ignore_groups),
            ignore_unleased=ignore_unleased,
        )
        plan = _plan(driver, change, warnings, force=force)
        if confirm is not None and not confirm(plan):
            return Outcome("declined", "it was not confirmed", plan)
        return replace(_carry_out(driver, change), plan=plan)


def rule_in(settings: Mapping[str, Any], topic: str) -> dict[str, Any] | None:
    """Return the settings that give the topic a rule, or None if they leave it to the stored one."""
    source, own, _ = split(settings)
    if source is None and not own:
        return None
    # A managed producer's file may be given for its connection, with a rule on top.
    rule = {name: v for name, v in settings.items() if str(name).strip().lower() != "partitioner.lease.ms"}
    return None if Settings(rule).choice_for(topic).is_managed else rule


def as_arguments(settings: Mapping[str, Any]) -> str:
    """Return a rule as it is typed on the command line."""
    return " ".join("-X " + shlex.quote(f"{name}={value}") for name, value in settings.items())


def _lacks_strategy(settings: Mapping[str, Any]) -> bool:
    source, own, _ = split(settings)
    return source is None and bool(own) and "topics" not in own


def _check_arguments(partitions: int | None, timeout: float, assign: float, ignored: Collection[str]) -> None:
    if partitions is not None:
        values.integer("the partition count", partitions, least=1, most=assignments.MOST_PARTITIONS)
    for name, seconds in ("timeout", timeout), ("assign_timeout", assign):
        if not 1 <= seconds <= LONGEST_TIMEOUT_MS / 1000:
            raise ValueError(f"{name} must be from 1 to {LONGEST_TIMEOUT_MS // 1000} seconds, not {seconds}")
    if isinstance(ignored, str):
        raise TypeError("ignore_groups must be a list of names, not one str")


def _read_changes(driver: Driver, patience: float) -> tuple[Changes, list[str]]:
    changes = Changes()
    if not placements.exists(driver.side, driver.topic):
        return changes, []
    warnings = placements.check(driver.side, driver.topic, driver.found.replicas)
    changes.read(driver.ask(ReadLog(CHANGES, 0)))
    driver.run(cutting.settle(changes, patience))
    return changes, warnings


def _first_placement(driver: Driver, rule: Mapping[str, Any] | None, partitions: int | None) -> Placement:
    topic, count = driver.topic, driver.found.count
    if rule is None:
        raise ValueError(
            f"{topic!r} has no stored rule yet. Give the one that its producers follow, as in "
            "-X partitioner=consistent_random. `partitioners audit` shows which that is"
        )
    if partitions not in (None, count):
        raise ValueError(
            f"the first rule must move no key, so it is for the {count} partitions that {topic!r} has. "
            "Apply it with no count, roll the producers to partitioner=managed, and then grow the topic"
        )
    return Placement(rule, count, topic)


def _store(
    driver: Driver,
    placement: Placement,
    warnings: list[str],
    *,
    force: bool,
    confirm: Callable[[ChangePlan], bool] | None,
    by: str,
) -> Outcome:
    topic, found, rule = driver.topic, driver.found, rule_of(placement)
    warnings = warnings + _compaction(driver, force)
    records = _recent(driver).records
    with _unless(force, warnings):
        warnings += evidence.check_followed(topic, records, Homes(placement, topic))
    plan = ChangePlan(topic, None, rule, found.count, len(records), warnings=warnings)
    if confirm is not None and not confirm(plan):
        return Outcome("declined", "it was not confirmed", plan)
    if not placements.exists(driver.side, topic):
        placements.create(driver.side, topic, found.replicas)
        placements.check(driver.side, topic, found.replicas)
    highs = driver.ask(Watermarks("high", range(found.count)))
    ends = [highs[partition] for partition in range(found.count)]
    first = Cut(base=None, rule=rule, by=by, change=None, topic_id=driver.topic_id, ends=ends)
    cut = driver.run(cutting.store(first))
    if cut.placement != placement:
        return Outcome("aborted", "another tool stored another rule first", plan)
    return Outcome("stored", "", plan, cut.offset)


def _plan(driver: Driver, change: cutting.Change, warnings: list[str], *, force: bool) -> ChangePlan:
    topic, cut, rule = driver.topic, change.base, rule_of(change.new)
    warnings = warnings + _compaction(driver, force)
    old, new = driver.homes = Homes(cut.placement, topic), Homes(change.new, topic)
    sample, roster = _recent(driver), Roster()
    driver.run(roster.open())
    warnings += roster.warnings
    with _unless(force, warnings):
        evidence.check_placeable(sample.records, old, new)
    with _unless(change.ignore_unleased, warnings):
        warnings += evidence.check_leased(sample.records, cut, old, roster)
    warnings += evidence.unchecked(old, new)
    if not new.keeps_order:
        warnings.append("The new rule keeps no order for a key.")
    if "partitioner.pins" in cut.placement.settings.keys() - change.new.settings.keys():
        warnings.append("The new rule drops the stored partitioner.pins.")
    driver.say("Looking for consumer groups")
    groups: list[Group] = driver.ask(Groups())
    if unknown := sorted(set(change.ignore_groups) - {group.name for group in groups}):
        warnings.append(f"This topic is not read by the ignored {named('group', unknown)}.")
    moved, sampled = samples.moved(sample, old, new)
    plain = [group for group in groups if not group.obeys_fences]
    return ChangePlan(
        topic=topic,
        old=cut.rule,
        new=rule,
        partitions=change.count,
        sampled=sampled,
        moved=moved,
        keeps_order=old.keeps_order and new.keeps_order,
        producers=len(roster.live()),
        waits_for=[group.name for group in groups if is_waited_for(group, change.ignore_groups)],
        fenced_groups=[group.name for group in groups if group.obeys_fences],
        stopped_groups=[group.name for group in plain if not group.is_running],
        ignored_groups=[
            group.name for group in plain if group.is_running and group.name in change.ignore_groups
        ],
        warnings=warnings + driver.readers.warnings(),
    )


def _carry_out(driver: Driver, change: cutting.Change) -> Outcome:
    machine = cutting.Cutting(change)
    driver.connect()
    try:
        decision = driver.run(machine.run())
    except BaseException as error:
        if not machine.has_proposed:
            if machine.has_grown:
                log.warning("%r: no key moved. %s", driver.topic, _ADDED_REMAIN)
            raise
        driver.mute()  # the failure may be the callback's
        decision = _abort(driver, machine, error)
        if not isinstance(error, KafkaException | ConnectionError):
            ending = _with_growth(decision.status, machine) if decision.cut is None else decision.status
            log.warning("%r: the change was interrupted, and is %s", driver.topic, ending)
            raise
    if decision.cut is None or machine.proposal is None:
        return Outcome("aborted", _with_growth(decision.reason, machine))
    held_ms = max(decision.cut.at_ms - machine.proposal.at_ms, 0)
    return Outcome("cut", cut=decision.cut.offset, held_ms=held_ms)


def _with_growth(text: str, machine: cutting.Cutting) -> str:
    return f"{text}. {_ADDED_REMAIN}" if machine.has_grown else text


def _abort(driver: Driver, machine: cutting.Cutting, cause: BaseException) -> cutting.Decision:
    if isinstance(cause, Exception):
        reason = f"the tool failed: {cause.args[0].str() if isinstance(cause, KafkaException) else cause}"
    else:
        reason = "the tool was interrupted"
    try:
        driver.finish_writing()
        return driver.run(machine.abort(reason))
    except (KafkaException, ConnectionError) as error:
        raise ConnectionError(
            f"{reason}, and then could not read how the change ended. Unless it was cut, the producers abort "
            f"it after its {machine.change.timeout:g} s. `partitioners show` tells which"
        ) from error


def _recent(driver: Driver) -> samples.Sample:
    driver.say("Reading recent records")
    partitions = range(driver.found.count)
    lows, highs = driver.ask(Watermarks("low", partitions)), driver.ask(Watermarks("high", partitions))
    return patiently(lambda: samples.recent(driver.everything, lows, highs))


def _compaction(driver: Driver, force: bool) -> list[str]:
    is_so = is_compacted(driver.side, driver.topic, force)
    return ["It is compacted, so a moved key's old value will outlive its tombstone."] * is_so


@contextlib.contextmanager
def _unless(is_overruled: bool, warnings: list[str]) -> Iterator[None]:
    """Turn a refusal that is overruled into a warning."""
    try:
        yield
    except ValueError as refusal:
        if not is_overruled:
            raise
        warnings.append(f"Overruled: {str(refusal).partition('. ')[0]}.")
