import re
from array import array
from bisect import bisect
from collections.abc import Iterable, Mapping
from itertools import accumulate, islice
from numbers import Number
from typing import Any
from weakref import WeakValueDictionary

from partitioners._native.rules.weighted import Slots, Table, WeightedRule
from partitioners.errors import ConfigError
from partitioners.records import Movement
from partitioners.settings import assignments, values
from partitioners.settings.assignments import Entry
from partitioners.strategies.native import ROUTING, Strategy

_SETTING = "partitioner.weights"
_LIGHTEST, _HEAVIEST = 1e-12, 1e12
_DECIMAL = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_MOST_COUNTS = 32
_IN_USE: WeakValueDictionary[tuple[float, ...], Table] = WeakValueDictionary()
# Outlives its topics, so that short-lived partitioners do not each build it again.
_LATEST: list[Table] = []


class Weighted(Strategy):
    """Gives each partition a share of the keys in proportion to its weight. A weight of 0 drains it.

    Use it where brokers or consumers differ in size. Changing a weight moves keys only to or from that
    partition. It keeps a table of 1 or 2 MiB, shared by the topics with the same weights.
    """

    name = "weighted"
    takes = (*ROUTING, "weights")

    def _set_up(self) -> WeightedRule:
        found = _entries(self.settings.get("weights", ""))
        if not found:
            raise ConfigError("weighted needs partitioner.weights, such as '0-3=2; *=1' or '2,2,1,1'")
        stars = [entry for entry in found if entry.is_star]
        if len(stars) > 1:
            raise stars[1].error("gives '*' twice")
        self._others = _weight(stars[0]) if stars else None
        self._listed = [(e, e.ranges(e.name), _weight(e)) for e in found if not e.is_star]
        assignments.refuse_overlaps(((e, r) for e, r, _ in self._listed), "Give each partition one weight")
        self._written = values.quote("; ".join(entry.text for entry in found[:50]))
        if not self._others and not any(weight for *_, weight in self._listed):
            raise self._all_zero()
        self._slots: dict[int, Slots] = {}
        return WeightedRule()

    def _lay_out(self, partitions: int) -> Slots:
        # One partitioner may serve topics of more counts than a rule remembers, and a table is slow to build.
        slots = self._slots.get(partitions)
        if slots is None:
            if len(self._slots) >= _MOST_COUNTS:
                self._slots.clear()
            slots = self._slots.setdefault(partitions, Slots(_table(self._weights(partitions))))
        return slots

    def zones(self, partitions: int) -> list[dict[int, float]]:
        weights = self._weights(self._fixed_count or partitions)
        return [{partition: weight for partition, weight in enumerate(weights) if weight}]

    def _weights(self, partitions: int) -> tuple[float, ...]:
        assignments.check_size(self.name, partitions)
        given: dict[int, float] = {}
        for entry, ranges, weight in self._listed:
            entry.check_within(ranges, partitions)
            given.update(dict.fromkeys(assignments.expand(ranges), weight))
        if self._others is None and len(given) < partitions:
            raise ConfigError(
                f"{_SETTING}: {self._written} gives no weight to partition "
                f"{next(p for p in range(partitions) if p not in given)} of the topic's {partitions}. "
                "Give each one a weight, or add an entry such as '*=1'"
            )
        weights = tuple(given.get(partition, self._others or 0.0) for partition in range(partitions))
        if not any(weights):
            raise self._all_zero()
        return weights

    def _growth(self, before: int, after: int) -> Movement:
        # Listed partitions are all old ones, so the new ones have the weight of "*".
        return "onto_new" if self._others else "none"

    def _own_texts(self) -> dict[str, str]:
        spans: dict[float, list[range]] = {}
        for _, ranges, weight in self._listed:
            spans.setdefault(weight, []).extend(ranges)
        groups = sorted(((assignments.joined(s), w) for w, s in spans.items()), key=lambda g: g[0][0].start)
        entries = [(assignments.ranges_text(ranges), weight) for ranges, weight in groups]
        if self._others is not None:
            entries.append(("*", self._others))
        return {"weights": "; ".join(f"{name}={weight!r}".removesuffix(".0") for name, weight in entries)}

    def _all_zero(self) -> ConfigError:
        return ConfigError(
            f"{_SETTING}: {self._written} makes all weights zero. Some partition must take records"
        )


def _table(weights: tuple[float, ...]) -> Table:
    table = _IN_USE.get(weights)
    if table is None:
        table = _IN_USE.setdefault(weights, Table(array("d", weights), array("i", _keyless_round(weights))))
    _LATEST[:] = [table]
    return table


def _keyless_round(weights: tuple[float, ...]) -> list[int]:
    """Return partitions in proportion to their weights. A Fibonacci stride mixes even a short stretch."""
    stride, length = 610, 987
    while length < 16 * len(weights):
        stride, length = length, stride + length
    ends = list(accumulate(weights))
    return [bisect(ends, (turn * stride % length + 0.5) / length * ends[-1]) for turn in range(length)]


def _entries(given: object) -> list[Entry]:
    """Read an assignment, or a plain list as one."""
    given = assignments.decoded(_SETTING, given)
    if isinstance(given, str) and "=" not in given:
        inner = given.strip("[]; \r\n").removesuffix(",")
        if "," in inner and re.search(r";|[^,\s]\s+[^,\s]", inner):
            raise ConfigError(f"{_SETTING}: {values.quote(given)} mixes separators. Write decimals as 1.5")
        if re.search(r"^,|[,;]\s*[,;]", inner):
            raise ConfigError(f"{_SETTING}: {values.quote(given)} has an empty place. Write 0 to drain it")
        given = re.findall(r"[^,;\s\[\]]+", given)
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | set | frozenset):
        items: list[Any] = list(islice(given, assignments.MOST_ENTRIES + 1))
        is_list = not any(isinstance(i, list | tuple) or (isinstance(i, str) and "=" in i) for i in items)
        given = list(enumerate(items)) if is_list else items
    return assignments.entries(_SETTING, given)


def _weight(entry: Entry) -> float:
    value = entry.value
    is_number = isinstance(value, Number) and not isinstance(value, bool | complex)
    if is_number or (isinstance(value, str) and len(value) < 100 and _DECIMAL.fullmatch(value)):
        try:
            weight = float(value)
        except (OverflowError, ValueError):
            weight = -1
        if weight == 0 or _LIGHTEST <= weight <= _HEAVIEST:
            return abs(weight)
    raise entry.error(f"needs a weight such as 2 or 1.5: either 0, or from {_LIGHTEST:g} to {_HEAVIEST:g}")
