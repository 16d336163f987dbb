"""Evens out a live topic by pinning keys, once or for as long as it is watched."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from confluent_kafka import KafkaException

from partitioners._native.rules.fields import Field
from partitioners.admin import balance_lag
from partitioners.admin.applying import ChangePlan, Outcome, apply, rule_in
from partitioners.admin.balance_samples import Sampler, with_pins
from partitioners.admin.driver import Driver, Progress
from partitioners.admin.samples import Homes, newest
from partitioners.analysis.balance_pacing import COOLDOWN, INTERVAL, MAX_LAG, WINDOW, Look, Pacer
from partitioners.analysis.balancing import LEAST_GAIN, LEAST_RECORDS, Balancing, choose_pins
from partitioners.analysis.eras import History
from partitioners.analysis.where import CLIENTS
from partitioners.cluster.patience import may_pass, patiently
from partitioners.errors import MetadataError
from partitioners.moves import reach
from partitioners.moves.asking import Watermarks, between
from partitioners.moves.changes import LONGEST_TIMEOUT_MS, Cut
from partitioners.moves.wording import named
from partitioners.settings import pins, values
from partitioners.settings.names import split
from partitioners.strategies import Placement

log = logging.getLogger("partitioners")
# With more of an unmanaged topic's records elsewhere, the rule is not the one that its producers follow.
_MOST_MISPLACED = 0.1
_UNMANAGED = "it is not managed. Store its rule with `partitioners apply`, and roll its producers to managed"


@dataclass(frozen=True)
class Balance:
    topic: str
    #: Keys moved only under "cut". "waiting" and "failed" come only from a watch.
    status: Literal[
        "cut", "unchanged", "planned", "unmanaged", "lagging", "declined", "aborted", "waiting", "failed"
    ]
    reason: str = ""
    plan: Balancing | None = None
    #: The placement that was measured, and the one that the plan makes of it.
    old: Placement | None = None
    new: Placement | None = None
    #: What `apply` returned, if it came to that.
    outcome: Outcome | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Options:
    window: float = WINDOW
    subkey: str | None = None
    keep: Collection[str | bytes] = ()
    least_gain: float = LEAST_GAIN
    max_lag: float = MAX_LAG
    dry_run: bool = False
    timeout: float = 60
    ignore_groups: Collection[str] = ()
    ignore_unleased: bool = False
    progress: Progress | None = None

    def __post_init__(self) -> None:
        _check_range("window", self.window, 1)
        _check_range("max_lag", self.max_lag, 0)
        _check_range("least_gain", self.least_gain, 0.01, 0.99)
        _check_range("timeout", self.timeout, 1, LONGEST_TIMEOUT_MS // 1000)
        for name in ("keep", "ignore_groups"):
            if isinstance(getattr(self, name), str | bytes):
                raise TypeError(f"{name} must be a list of names, not one")


def balance(
    topic: str,
    settings: Mapping[str, Any],
    *,
    confirm: Callable[[Balance, ChangePlan], bool] | None = None,
    **options: Any,
) -> Balance:
    """Measure a topic's recent traffic, and pin the fewest keys that even it out, with no key reordered.

    `settings` has the connection. A topic that is not managed is only planned for. The options are `window`,
    `subkey`, `keep`, `least_gain`, `max_lag`, `dry_run`, `timeout`, `ignore_groups`, `ignore_unleased` and
    `progress`, as in docs/balance.md. A refusal is a `ValueError`.
    """
    balancer = _Balancer(topic, settings, _Options(**options))
    planned, look = balancer.plan()
    if look is None or planned.status != "planned" or balancer.options.dry_run:
        return planned
    return balancer.carry_out(planned, look, confirm)


def keep_balanced(
    topic: str,
    settings: Mapping[str, Any],
    *,
    interval: float = INTERVAL,
    cooldown: float = COOLDOWN,
    stop: threading.Event | None = None,
    **options: Any,
) -> Iterator[Balance]:
    """Balance a managed topic every `interval` seconds until `stop` is set, and yield each result.

    Only the first look raises, and only for what will not pass by itself. Other errors are yielded.
    """
    _check_range("interval", interval, 0.1, 86_400)
    _check_range("cooldown", cooldown, 0)
    balancer, stop = _Balancer(topic, settings, _Options(**options)), stop or threading.Event()
    pacer, has_looked = Pacer(cooldown, balancer.options.least_gain), False
    while not stop.is_set():
        try:
            result, look = balancer.plan()
            if look is None:
                raise ValueError(f"{topic!r} cannot be watched, as {_UNMANAGED}")
            has_looked = True
            if objection := pacer.objection(look, time.monotonic()):
                result = replace(result, status="waiting", reason=objection)
            elif result.status == "planned" and not balancer.options.dry_run:
                try:
                    result = balancer.carry_out(result, look)
                finally:
                    pacer.note_attempt(time.monotonic())
        except (KafkaException, ConnectionError, ValueError) as error:
            if not has_looked and not _is_outage(error):
                raise
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            log.info("%r: balancing failed, and will be tried again: %r", topic, reason)
            result = Balance(topic, "failed", reason)
        yield result
        stop.wait(interval)


class _Balancer:
    """Each step opens its own connections, so that none depends on how an earlier one ended."""

    def __init__(self, topic: str, settings: Mapping[str, Any], options: _Options) -> None:
        self.topic, self.options = topic, options
        self._connection, self._rule = split(settings)[2], rule_in(settings, topic)
        self._keep = {values.name_bytes("keep", key) for key in options.keep}

    def plan(self) -> tuple[Balance, Look | None]:
        """There is a look only if the topic is managed."""
        topic, options = self.topic, self.options
        with Driver(topic, self._connection, options.progress) as driver:
            driver.say("Reading recent traffic")
            cut = self._cut_in_force(driver)
            count = min(cut.placement.partitions, driver.found.count) if cut else driver.found.count
            starts = balance_lag.offsets_ago(driver, range(count), options.window)
            ends = driver.ask(Watermarks("high", range(count)))
            if cut and cut.change is not None:
                starts |= {p: max(starts[p], end) for p, end in enumerate(cut.ends[:count])}
            spans = between(starts, ends)
            old = self._stored(cut) if cut else self._followed(driver, spans)
            subkey = self._subkey_for(old)
            sampler = Sampler(topic, old, subkey)
            records = patiently(lambda: sampler.read(driver.everything, spans))
            plan = choose_pins(
                records,
                sampler.zones,
                sampler.pins,
                may_split=options.subkey is not None,
                keep=self._keep | sampler.pins_to_keep(records),
                least_gain=options.least_gain,
            )
            new = with_pins(old, plan.pins, subkey.name if subkey else None)
            status: Literal["planned", "unchanged"] = "planned" if plan.moves else "unchanged"
            result = Balance(topic, status, _reason(plan, options.subkey), plan, old, new)
            if sampler.misplaced:
                stray = f"{sampler.misplaced:,} of {len(records):,} records are not where the rule puts them"
                if not cut and sampler.misplaced > _MOST_MISPLACED * len(records):
                    raise ValueError(
                        f"{stray}. Give the rule that the producers follow with -X; `partitioners audit` "
                        "shows which that is"
                    )
                result.warnings.append(f"{stray}, so no pin would move them.")
            if not cut:
                return replace(result, status="unmanaged", reason=result.reason or _UNMANAGED), None
            age = max(time.time() - cut.at_ms / 1000, 0) if cut.change is not None else math.inf
            look = Look(cut.offset, age, sampler.pins, sampler.zones, records, ends, plan)
            return self._minding_lag(driver, result, reach.of_change(old, new).sources), look

    def carry_out(
        self, planned: Balance, look: Look, confirm: Callable[[Balance, ChangePlan], bool] | None = None
    ) -> Balance:
        assert planned.new is not None
        outcome = apply(
            self.topic,
            {**self._connection, **planned.new.settings},
            timeout=self.options.timeout,
            ignore_groups=self.options.ignore_groups,
            ignore_unleased=self.options.ignore_unleased,
            confirm=confirm and (lambda change: confirm(planned, change)),
            progress=self.options.progress,
            by="balance",
            base=look.cut,
        )
        assert outcome.status != "stored"
        warnings = planned.warnings + (outcome.plan.warnings if outcome.plan else [])
        if outcome.plan and (stopped := outcome.plan.stopped_groups):
            warnings.append(f"No promise is made to the stopped {named('group', stopped)}.")
        return replace(
            planned, status=outcome.status, reason=outcome.reason, outcome=outcome, warnings=warnings
        )

    def _cut_in_force(self, driver: Driver) -> Cut | None:
        history = History.read(driver.side, self.topic)
        if history.status == "forbidden":
            history.require()
        return history.eras[-1].cut if history.eras else None

    def _stored(self, cut: Cut) -> Placement:
        given = Placement(self._rule, cut.placement.partitions, self.topic) if self._rule else None
        if given is not None and given not in (cut.placement, with_pins(cut.placement, {})):
            raise ValueError(
                f"{self.topic!r} is managed, and balance starts from its stored rule, which is not the one "
                "given. Leave the partitioner's settings out, or change the rule with `partitioners apply`"
            )
        return cut.placement

    def _followed(self, driver: Driver, spans: Mapping[int, range]) -> Placement:
        """Return the rule that was given, or else the client's that explains the most records."""
        if self._rule:
            return Placement(self._rule, driver.found.count, self.topic)
        records = patiently(lambda: newest(driver.everything, spans))
        placements = [Placement(name, driver.found.count) for name in CLIENTS]
        return min(placements, key=lambda each: len(Homes(each, self.topic).misplaced(records)))

    def _subkey_for(self, placement: Placement) -> Field | None:
        """Check that the placement can be balanced, and return the field that splits its keys."""
        strategy = placement.build(self.topic)
        if strategy.order in ("none", "topic"):
            kept = "no order" if strategy.order == "none" else "one order for the whole topic"
            raise ValueError(
                f"{strategy.name} keeps {kept}, so pins cannot balance it. Change to a strategy such as "
                "java with `partitioners apply`"
            )
        if strategy.reads_objects:
            raise ValueError(
                f"the rule of {self.topic!r} reads objects, and stored bytes do not show which name to pin. "
                "Choose the pins yourself, and store them with `partitioners apply`"
            )
        stored = strategy.fields.get("pins.subkey")
        if self.options.subkey is None or sum(map(len, strategy.zones(placement.partitions))) < 2:
            return stored
        trial = with_pins(placement, {b"": (0, 1)}, self.options.subkey)
        trial.to_json()  # which refuses a field that is code
        given = trial.build(self.topic).fields["pins.subkey"]
        if stored is not None and stored.name != given.name:
            raise ValueError(
                f"keys of {self.topic!r} are split by {stored.name!r}, not {given.name!r}. Give that as the "
                f"sub-key, or first change {pins.SUBKEY_SETTING} with `partitioners apply`"
            )
        return given

    def _minding_lag(self, driver: Driver, planned: Balance, sources: Collection[int]) -> Balance:
        if not sources:
            return planned
        driver.say("Looking for consumer groups")
        most = self.options.max_lag
        if not (names := balance_lag.lagging(driver, sources, most, self.options.ignore_groups)):
            return planned
        reason = (
            f"the {named('group', names)} {'is' if len(names) == 1 else 'are'} over {most:g} s behind on "
            "partitions that keys would leave, and other keys would stall behind that backlog. "
            "Wait, raise --max-lag, or pass --ignore-group"
        )
        return replace(planned, status="lagging", reason=reason)


def _reason(plan: Balancing, subkey: str | None) -> str:
    match plan.verdict:
        case "even":
            return "the load is as even as it is worth making it"
        case "too_few":
            return (
                f"{plan.records:,} records in the window and since the last change are too few to tell load "
                f"from chance, which takes {LEAST_RECORDS} for each partition. Wait, or raise --window"
            )
        case "unproved":
            return "the skew could be chance, or a passing burst. A longer --window may tell"
        case "immovable":
            return (
                "no pin would help: the heavier keys do not divide any more evenly, or the excess is in "
                "records that have no key, or are placed by more than their key"
            )
        case "dominated":
            cure = f"Its values of {subkey} do not divide it" if subkey else "Give --subkey to split it"
            return (
                f"the key {values.quote(values.shown(plan.dominant or b''))} has {plan.dominant_share:.0%} "
                f"of the records, and no move would relieve its partition. {cure}"
            )
    return ""


def _is_outage(error: Exception) -> bool:
    if isinstance(error, MetadataError):
        return error.reason == "unreachable"
    return isinstance(error, ConnectionError) or may_pass(error)


def _check_range(name: str, value: float, least: float, most: float = 1e9) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        raise ValueError(f"{name} must be a number from {least:g} to {most:,.10g}, not {values.quote(value)}")
