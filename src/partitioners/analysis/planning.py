"""Tries strategies on a user's own keys."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from partitioners._native.rules.spread import hot_rate
from partitioners.analysis import suggestions
from partitioners.analysis.counts import KeyCounts, Numbers
from partitioners.analysis.eras import Status
from partitioners.analysis.homes import Batch, HomeTable
from partitioners.analysis.where import configured, objects_refusal, require_key_only
from partitioners.errors import ConfigError
from partitioners.records import Order
from partitioners.settings import assignments, keyless, values
from partitioners.settings.fields import parse_field, reads_objects
from partitioners.settings.names import split
from partitioners.strategies import create
from partitioners.strategies.native import Strategy
from partitioners.strategies.registry import BUILT_IN

#: What a managed topic's own rule is called.
STORED = "stored"
_TOP = 10
# Where keys repeat, `spread` takes lighter ones off a partition until it is about this far over the mean.
_SPREAD_LEVEL = 1.03
_READING = {"route.by", "region.from", "separator", "max.block.ms", *keyless.NAMES}


@dataclass(frozen=True)
class TopKey:
    key: bytes
    records: int
    share: float


@dataclass(frozen=True)
class Moved:
    keys: float
    traffic: float


@dataclass(frozen=True)
class Outcome:
    settings: dict[str, Any]
    order: Order
    load: list[int]
    max_over_mean: float
    #: True where placement depends on the order of arrival, which counted keys do not have.
    is_estimate: bool = False
    moved: Moved | None = None
    #: The field, such as "prefix", whose groups of keys each have one partition too.
    groups: str | None = None


@dataclass(frozen=True)
class Plan:
    partitions: int
    #: The records that have a key. The loads leave out the `keyless` ones.
    records: int
    keyless: int
    distinct_keys: int
    top_keys: list[TopKey]
    strategies: dict[str, Outcome]
    #: No strategy that keeps each key in order can have a lower `max_over_mean`.
    best_ordered: float
    #: The same for one that keeps each routed group in order. It is no lower.
    best_grouped: float
    routed_by: str
    #: The one of `strategies` that the settings describe, or else the stored one, or else `java`.
    current: str
    recommended: str
    #: What to use in its place if each routed group must stay in order. It differs only if that splits some.
    recommended_grouped: str
    grow_to: int | None
    moved_from: str | None
    #: The count that moves are from. A stored rule has its own.
    moved_from_partitions: int
    history: Status = "none"


@dataclass
class _Trial:
    settings: dict[str, Any]
    strategy: Strategy
    load: Any = 0
    moved: list[float] = field(default_factory=lambda: [0, 0])
    is_stored: bool = False
    is_suggestion: bool = False
    #: Whether it could not place some key. Only a suggestion may fail so.
    has_failed: bool = False

    def place(self, batch: Batch, partitions: int) -> Numbers:
        if self.is_stored:
            return batch.homes[partitions]
        return np.asarray(self.strategy.partition_many(batch.keys, partitions))


def plan(
    counts: KeyCounts,
    partitions: int,
    settings: Mapping[str, Any] | None = None,
    *,
    topic: str | None = None,
    grow_to: int | None = None,
    moved_from: str | None = None,
    stored: HomeTable | None = None,
) -> Plan:
    """Compare strategies on these keys, with the one in `settings` if there is one.

    With `grow_to`, or the strategy to be `moved_from`, each outcome also says what would move.
    `plan_topic` gives `stored`.
    """
    partitions = values.integer("partitions", partitions, least=1, most=assignments.MOST_PARTITIONS)
    if grow_to is not None:
        grow_to = values.integer(
            "the count to grow to", grow_to, least=partitions + 1, most=assignments.MOST_PARTITIONS
        )
    if not counts.records:
        raise ValueError("there are no keys to plan with")
    source, own, _ = split(settings or {})
    if "topics" in own:
        chosen = create(settings or {}, topic)
        source, own = chosen.name if chosen.name in BUILT_IN else chosen.source, dict(chosen.settings)
    if reads_objects(own.pop("read", "bytes")):
        raise objects_refusal()
    # Without a strategy, or with `region` and no regions, the settings only say how to read the keys.
    is_given = (source is not None and (source != "region" or "regions" in own)) or own.keys() - _READING
    given = {"partitioner": source} | {f"partitioner.{name}": value for name, value in own.items()}
    if stored and not is_given:
        own = _stored_routing(stored.era.strategy) | own
    separator = values.separator(own.get("separator", ":"))
    routing = _routing(own, "route.by")
    route = parse_field("partitioner.route.by", own.get("route.by", "key"), separator)
    java = {"partitioner": "java", **routing}
    require_key_only(create(java))
    routed = counts if route.name == "key" else counts.by(route, separator, "routed")
    head = routed.top(suggestions.HEAD)

    tried = {"java": java, "consistent_random": java | {"partitioner": "consistent_random"}}
    if grow_to:
        tried["stable"] = java | {"partitioner": "stable", "partitioner.base": partitions}
    relief = suggestions.HotKeys(counts, head, java, partitions).suggest()
    if "region.from" in own:
        region = parse_field("partitioner.region.from", own["region.from"], separator)
        shares = suggestions.region_shares(counts.by(region, separator, "regions"), partitions)
        tried["region"] = shares | routing | _routing(own, "region.from")
    asked, current = list(tried), "java"
    if stored:
        current, tried[STORED] = STORED, dict(stored.era.cut.placement.settings)
    if is_given:
        [name] = configured(given)
        current = "yours" if tried.get(name, given) != given or name in (*relief, "pins") else name
        tried[current] = given

    trials = {
        name: _Trial(each, create(each), is_stored=bool(stored) and name == STORED)
        for name, each in tried.items()
    }
    for trial in trials.values():
        if not trial.is_stored:
            require_key_only(trial.strategy)
    ordered = {name: trial for name, trial in trials.items() if trial.strategy.order != "none"}
    before, before_count = None, partitions
    if moved_from is not None:
        before = _Trial({}, create(moved_from))
        if before.strategy.order == "none":
            name = before.strategy.name
            raise ConfigError(f"{name} gives a key no fixed partition, so nothing can be said to move")
    elif stored and STORED in ordered:
        before, before_count = trials[STORED], stored.era.cut.placement.partitions
    elif grow_to and current in ordered:
        before = _Trial({}, create(tried[current]))

    def measure(some: dict[str, _Trial]) -> dict[str, _Trial]:
        if some:
            batches = stored.batches() if stored else _batches(counts)
            _measure(batches, list(some.values()), partitions, grow_to, before, before_count)
        return {name: trial for name, trial in some.items() if not trial.has_failed}

    measured = measure(ordered | _suggested(relief))
    start = current if current != STORED and trials[current].strategy.order in ("key", "topic") else "java"
    bases = {name: measured[name] for name in (start, "java", *relief) if name in measured}
    measured |= measure(_suggested(_with_pins(bases, head)))
    rungs = [name for name in _by_cost(start, relief) if name in measured]
    ladder = _improvements(measured, rungs)
    grouped = _improvements(measured, [name for name in rungs if measured[name].strategy.keeps_groups])
    trials |= {name: measured[name] for name in rungs if name in {*ladder, *grouped}}

    outcomes = {}
    for name, trial in trials.items():
        moved = Moved(trial.moved[0] / counts.distinct_keys, trial.moved[1] / counts.records)
        if trial.strategy.order != "none":
            outcomes[name] = _outcome(trial.settings, trial.load, moved if grow_to or before else None)
    for name, each in {**_unordered(java), **tried}.items():
        if name not in outcomes:
            outcomes[name] = _outcome(each, _levelled(each, outcomes["java"].load, head), None)
    recommended = recommended_grouped = _recommend(outcomes, asked, ladder, current)
    if recommended in ladder and not trials[recommended].strategy.keeps_groups:
        kept = [STORED] if stored and trials[STORED].strategy.keeps_groups else []
        recommended_grouped = _improvements(outcomes, [*kept, *grouped])[-1]
    heaviest = counts.top(1)[0][1]
    return Plan(
        partitions=partitions,
        records=counts.records,
        keyless=counts.keyless,
        distinct_keys=counts.distinct_keys,
        top_keys=_as_top_keys(head, counts.records),
        strategies=outcomes,
        best_ordered=max(1.0, heaviest * partitions / counts.records),
        best_grouped=max(1.0, head[0][1] * partitions / counts.records),
        routed_by=route.name,
        current=current,
        recommended=recommended,
        recommended_grouped=recommended_grouped,
        grow_to=grow_to,
        moved_from=None if before is None else STORED if before.is_stored else before.strategy.name,
        moved_from_partitions=before_count,
    )


def max_over_mean(load: Sequence[int]) -> float:
    return max(load) * len(load) / sum(load) if any(load) else 0.0


def top_keys(counts: KeyCounts) -> list[TopKey]:
    return _as_top_keys(counts.top(_TOP), counts.records)


def _as_top_keys(head: list[tuple[bytes, int]], records: int) -> list[TopKey]:
    return [TopKey(key, count, count / records) for key, count in head[:_TOP]]


def _routing(own: Mapping[str, Any], setting: str) -> dict[str, Any]:
    names = [setting, "separator"] if str(own.get(setting)).strip().lower() == "prefix" else [setting]
    return {f"partitioner.{name}": own[name] for name in names if name in own}


def _stored_routing(strategy: Strategy) -> dict[str, Any]:
    """Other strategies are tried with it, since they would otherwise part keys that it keeps together."""
    route = strategy.fields.get("route.by")
    if route is None or not route.in_key:
        return {}
    return {name: strategy.settings[name] for name in ("route.by", "separator") if name in strategy.settings}


def _suggested(settings: Mapping[str, dict[str, Any]]) -> dict[str, _Trial]:
    return {name: _Trial(each, create(each), is_suggestion=True) for name, each in settings.items()}


def _with_pins(bases: Mapping[str, _Trial], head: suggestions.Head) -> dict[str, dict[str, Any]]:
    found = {
        _pinned(name): suggestions.with_pins(trial.settings, trial.load.tolist(), head)
        for name, trial in bases.items()
        if type(trial.strategy) in BUILT_IN.values()
        and trial.strategy.order == "key"
        and not trial.strategy.pinned_keys
    }
    return {name: settings for name, settings in found.items() if settings}


def _pinned(name: str) -> str:
    return "pins" if name == "java" else f"{name}+pins"


def _by_cost(start: str, relief: Collection[str]) -> list[str]:
    """What keeps more order comes first, and then what moves fewer keys or is simpler."""
    own = [] if start == "java" else [start, _pinned(start)]
    splits = [name for name in relief if name != "isolate"]
    return [*own, "java", "isolate", "pins", _pinned("isolate"), *splits, *map(_pinned, splits)]


def _improvements(measured: Mapping[str, _Trial | Outcome], names: Iterable[str]) -> list[str]:
    return suggestions.improvements({name: measured[name].load for name in names})


def _batches(counts: KeyCounts) -> Iterator[Batch]:
    for keys, records in counts.batches():
        yield Batch(keys, records, None, {})


def _measure(
    batches: Iterator[Batch],
    trials: list[_Trial],
    partitions: int,
    grow_to: int | None,
    before: _Trial | None,
    before_count: int,
) -> None:
    def add(trial: _Trial, batch: Batch, earlier: Any) -> None:
        try:
            placed = trial.place(batch, partitions)
        except ConfigError:  # the topic has a listed key both as text and in Schema Registry's encoding
            if not trial.is_suggestion:
                raise
            trial.has_failed = True
            return
        trial.load = trial.load + np.bincount(placed, batch.records, partitions).astype(np.int64)
        if grow_to or before:
            after = trial.place(batch, grow_to) if grow_to else placed
            moves = after != (placed if earlier is None else earlier)
            trial.moved[0] += float(
                (moves if batch.parts_of_key is None else batch.parts_of_key[moves]).sum()
            )
            trial.moved[1] += int(batch.records[moves].sum())

    with ThreadPoolExecutor() as pool:
        for batch in batches:
            earlier = before and before.place(batch, before_count)
            for added in [pool.submit(add, trial, batch, earlier) for trial in trials]:
                added.result()


def _unordered(java: dict[str, Any]) -> dict[str, dict[str, Any]]:
    spread = java | {"partitioner": "hot_key", "partitioner.hot.mode": "spread"}
    return {"spread": spread, "round_robin": {"partitioner": "round_robin"}}


def _levelled(settings: dict[str, Any], java_load: list[int], head: list[tuple[bytes, int]]) -> Numbers:
    """Estimate a strategy that keeps no order: the records it is free to place fill the emptiest first."""
    partitions, records = len(java_load), sum(java_load)
    fixed = np.zeros(partitions, np.int64)
    if create(settings).name == "hot_key":
        fixed += java_load
        hits, window = hot_rate(partitions)
        for key, count in head:
            if count * window >= hits * records:
                fixed[create("java").partition(key, partitions)] -= count
        if head[0][1] > 1:
            fixed = np.minimum(fixed, int(_SPREAD_LEVEL * records / partitions) + 1)
    rising = np.sort(fixed)
    levels = (np.cumsum(rising) + records - fixed.sum()) / np.arange(1, partitions + 1)
    load = np.maximum(fixed, int(levels.min()))
    load[np.argsort(load)[: records - load.sum()]] += 1
    return load


def _outcome(settings: dict[str, Any], load: Numbers, moved: Moved | None) -> Outcome:
    strategy, loads = create(settings), load.tolist()
    route, order = strategy.fields["route.by"].name, strategy.order
    groups = route if strategy.keeps_groups and route != "key" else None
    return Outcome(settings, order, loads, max_over_mean(loads), order == "none", moved, groups)


def _recommend(outcomes: dict[str, Outcome], asked: Collection[str], ladder: list[str], current: str) -> str:
    """Each of the `ladder` beats those before it."""
    if "region" in asked:
        has_regions = outcomes[current].settings["partitioner"] == "region"
        return _improvements(outcomes, [current, "region"])[-1] if has_regions else "region"
    if "stable" in asked:  # the topic is to grow
        rivals = [name for name in (STORED, "stable", current) if name in outcomes]
        moves = {name: moved.traffic for name in rivals if (moved := outcomes[name].moved)}
        return min(moves, key=moves.__getitem__)
    if STORED in outcomes:
        return _improvements(outcomes, [STORED, *asked, *ladder])[-1]
    return ladder[-1]
