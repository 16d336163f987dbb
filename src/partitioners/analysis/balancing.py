"""Chooses the pins that even out a sample of traffic. It has no I/O, clock or chance."""

import math
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Literal, NamedTuple, TypeAlias

from partitioners.analysis.balance_packing import (
    CLOSE_ENOUGH,
    INDIVISIBLE,
    LONGEST_KEY,
    Packing,
    Piece,
    Zone,
    excess_by_chance,
    least_to_pin,
)
from partitioners.analysis.balance_traffic import Sighting, Traffic
from partitioners.settings.pins import Pins

#: Why keys move, or why none does: the load is even enough, the sample is too small, the skew could be chance
#: or a burst, one key is too heavy for anything to help, or the excess is in records that no pin reaches.
Verdict: TypeAlias = Literal["move", "even", "too_few", "unproved", "dominated", "immovable"]
_NewPins: TypeAlias = dict[bytes, tuple[int, ...]]

LEAST_GAIN = 0.05
#: For each partition.
LEAST_RECORDS = 50
#: With this many, a placement fits in one Kafka record.
MOST_PINS = 1000
_ROOM_FOR_NEW = 100
_MOST_CONSIDERED = 20_000
# A key loses its pin under this much of what earns one.
_COLD = 0.25
# With less of its records in the later half of the sample, a key was a burst that has passed.
_STEADY = 0.1
# In even shares. The gap keeps a key near either mark from being split and joined in turn.
_SPLIT_ABOVE, _JOIN_BELOW = 1.0, 0.5
# How many deviations above the best level a plan may stop. Held-out traffic chooses among them.
_SLACKS = (0.5, 1.5, 3.0)
# A plan that keeps less of its gain on held-out traffic was fitted to chance.
_LASTING = 0.25
_STRETCHES = 8


class Move(NamedTuple):
    key: bytes
    kind: Literal["pin", "unpin", "split", "join"]
    #: Of the sample's records.
    share: float
    #: Empty for an unpinned key that the sample does not have.
    old: tuple[int, ...]
    new: tuple[int, ...]


@dataclass(frozen=True)
class Balancing:
    verdict: Verdict
    #: All of them, as they are to be.
    pins: Pins
    moves: Sequence[Move]
    records: int
    #: The busiest partition over the mean in the sample, allowing for weights: as it is, and after the moves.
    before: float
    after: float
    #: The key that alone keeps a partition over its even share, and its share of the sample.
    dominant: bytes | None = None
    dominant_share: float = 0.0


def choose_pins(
    records: Sequence[Sighting],
    zones: Sequence[Zone],
    pins: Pins | None = None,
    *,
    may_split: bool = False,
    keep: Collection[bytes] = (),
    least_gain: float = LEAST_GAIN,
) -> Balancing:
    """`records` are oldest first. Each of a strategy's `zones` is evened out by itself.

    The keys of `keep` stay as they are, and so do split keys unless it `may_split`.
    """
    old = new = dict(pins or {})
    sample, verdicts = _Sample(records), set[Verdict]()
    dominant: list[bytes] = []
    for zone in zones:
        planner = _ZonePlanner(sample, zone, new, may_split, keep)
        verdict, new = planner.choose(least_gain)
        verdicts.add(verdict)
        dominant += planner.dominant(new)
    whole, everywhere = sample.whole, {p: weight for zone in zones for p, weight in zone.items()}
    changed = [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]
    moves = [_move(whole, key, old, new, len(records)) for key in changed]
    heaviest = max(dominant, key=whole.records.__getitem__, default=None)
    ranked: tuple[Verdict, ...] = ("move", "dominated", "immovable", "unproved", "even", "too_few")
    return Balancing(
        verdict=min(verdicts, key=ranked.index),
        pins=new,
        moves=sorted(moves, key=lambda move: (-move.share, move.key)),
        records=len(records),
        before=skew(whole.loads(old), everywhere),
        after=skew(whole.loads(new), everywhere),
        dominant=heaviest,
        dominant_share=0.0 if heaviest is None else whole.records[heaviest] / len(records),
    )


def skew(loads: Mapping[int, int], zone: Zone) -> float:
    """Return the busiest partition's level over the even one."""
    return _peak(loads, zone) / even if (even := _even(loads, zone)) else 1.0


def gain(traffic: Traffic, zone: Zone, old: Pins, new: Pins) -> float:
    """Return how much of its load a change of pins takes off the busiest partition."""
    before = _peak(traffic.loads(old), zone)
    return 1 - _peak(traffic.loads(new), zone) / before if before else 0.0


def _peak(loads: Mapping[int, int], zone: Zone) -> float:
    return max(loads.get(partition, 0) / weight for partition, weight in zone.items())


def _even(loads: Mapping[int, int], zone: Zone) -> float:
    return sum(loads.get(partition, 0) for partition in zone) / sum(zone.values())


def _move(traffic: Traffic, key: bytes, old: Pins, new: Pins, records: int) -> Move:
    home = tuple(sorted(traffic.homes.get(key, ())))
    here, there, share = old.get(key, home), new.get(key, home), traffic.records[key] / records
    if len(new.get(key, ())) > 1:
        return Move(key, "split", share, here, there)
    if len(old.get(key, ())) > 1:
        return Move(key, "join", share, here, there)
    return Move(key, "pin" if key in new else "unpin", share, here, there)


class _Sample:
    def __init__(self, records: Sequence[Sighting]) -> None:
        self._records = records
        self.whole, self.later = Traffic(records), Traffic(records[len(records) // 2 :])

    @cached_property
    def folds(self) -> list["_Sample"]:
        """Two halves, of alternate stretches of time. What lasts is in both, and a burst in one."""
        ends = [len(self._records) * number // _STRETCHES for number in range(_STRETCHES + 1)]
        stretches = [self._records[start:stop] for start, stop in pairwise(ends)]
        return [_Sample(list(chain(*stretches[first::2]))) for first in (0, 1)]


class _ZonePlanner:
    def __init__(
        self, sample: _Sample, zone: Zone, pins: Pins, may_split: bool, keep: Collection[bytes]
    ) -> None:
        self._whole, self._later, self._zone, self._pins = sample.whole, sample.later, zone, pins
        self._sample, self._may_split, self._keep = sample, may_split, keep
        self._loads = self._whole.loads(pins)
        self._even = _even(self._loads, zone)
        #: What the largest partition would have, if the load were even.
        self._share = self._even * max(zone.values())
        self._least = least_to_pin(self._even * min(zone.values()))
        heavy = [key for key, count in self._whole.records.items() if count >= self._least]
        self._heavy = sorted(heavy, key=lambda key: (-self._whole.records[key], key))[:_MOST_CONSIDERED]

    def choose(self, least_gain: float) -> tuple[Verdict, _NewPins]:
        pins, zone = dict(self._pins), self._zone
        if sum(self._loads[partition] for partition in zone) < LEAST_RECORDS * len(zone):
            return "too_few", pins
        cooled = {key for key in pins if self._has_cooled(key)}
        dropped = cooled | self._idle()
        kept = {key: pool for key, pool in pins.items() if key not in dropped}
        plans = self._plans(kept)
        doubt = excess_by_chance(len(zone), self._noise()) / _peak(self._loads, zone)
        is_real = gain(self._whole, zone, pins, plans[0]) >= max(least_gain, doubt)
        if is_real and (proved := self._proved(kept, plans, least_gain)) is not None:
            return "move", proved
        if cooled:  # a join gives a key its whole order back, which is worth a change by itself
            return "move", plans[-1]
        excess = 1 - 1 / skew(self._loads, zone)
        if excess < 2 * least_gain and not is_real:
            return "even", pins
        if is_real or excess < 2 * doubt:
            return "unproved", pins
        return "dominated" if self.dominant(pins) else "immovable", pins

    def dominant(self, pins: Pins) -> list[bytes]:
        """Return the heaviest key, if some partition of the zone gets over an even share from it alone."""
        for key in self._heavy:
            loads = self._whole.spread(key, pins[key]) if key in pins else self._whole.homes[key]
            if _peak(loads, self._zone) > self._even * (1 + CLOSE_ENOUGH):
                return [key]
        return []

    def _noise(self) -> float:
        """Return the deviation of a partition's level: that of counting, or more if traffic is bursty."""
        later = self._later.loads(self._pins)
        swings = [abs(2 * later[p] - self._loads[p]) / weight for p, weight in self._zone.items()]
        counting = math.sqrt(self._even / min(self._zone.values()))
        # From the median, which the few partitions whose traffic really changed do not sway.
        return max(counting, 1.48 * statistics.median_low(swings))

    def _is_ours(self, key: bytes) -> bool:
        """Whether it may be moved. A key that is at home in several places, or pinned abroad, may not."""
        homes, pool = self._whole.homes.get(key, ()), self._pins.get(key, ())
        if key in self._keep or len(homes) > 1 or (len(pool) > 1 and not self._may_split):
            return False
        return all(partition in self._zone for partition in (*homes, *pool))

    def _idle(self) -> set[bytes]:
        """Return the pins of quiet keys, and near the limit the lightest, which would keep new ones out."""
        records = self._whole.records
        ours = [key for key, pool in self._pins.items() if len(pool) == 1 and self._is_ours(key)]
        surplus = max(len(self._pins) + _ROOM_FOR_NEW - MOST_PINS, 0)
        lightest = sorted(ours, key=lambda key: (records[key], key))[:surplus]
        cold = (key for key in ours if records[key] < _COLD * self._least)
        return {*lightest, *cold}

    def _has_cooled(self, key: bytes) -> bool:
        load = max(self._whole.records[key], 2 * self._later.records[key])
        return len(self._pins[key]) > 1 and self._is_ours(key) and load < _JOIN_BELOW * self._share

    def _proved(self, kept: Pins, plans: Sequence[_NewPins], least_gain: float) -> _NewPins | None:
        """Return the plan with the fewest moves that does as well as any on traffic it has not seen."""
        held_out = self._gains_held_out(kept)
        best = max(map(sum, held_out))
        for plan, gains in reversed(list(zip(plans, held_out, strict=True))):
            whole, later = (gain(each, self._zone, self._pins, plan) for each in (self._whole, self._later))
            holds_up = min(gains) >= max(least_gain / 2, whole * _LASTING)
            if min(whole, later) >= least_gain and holds_up and sum(gains) >= best - CLOSE_ENOUGH:
                return plan
        return None

    def _gains_held_out(self, kept: Pins) -> list[tuple[float, ...]]:
        """Plan on each fold, and judge on the other. Return both gains for each of `_SLACKS`."""
        gains = []
        for learned, judged in self._sample.folds, self._sample.folds[::-1]:
            plans = _ZonePlanner(learned, self._zone, self._pins, self._may_split, self._keep)._plans(kept)
            gains.append([gain(judged.whole, self._zone, self._pins, plan) for plan in plans])
        return list(zip(*gains, strict=True))

    def _plans(self, kept: Pins) -> list[_NewPins]:
        """Return a plan for each of `_SLACKS`: from the most even to the one with the fewest moves."""
        packings = [(pins, self._packing(pins)) for pins in self._splits(kept)]
        levels = [packing.lowest_level for _, packing in packings]
        plans = []
        for slack in _SLACKS:
            level = min(levels) + max(CLOSE_ENOUGH * min(levels), slack * self._noise())
            first = next(position for position, lowest in enumerate(levels) if lowest <= level)
            pins, packing = packings[first]
            moves = packing.moves_near(level)
            going_home = {key for key, partition in moves.items() if partition in self._whole.homes[key]}
            moved = {**pins, **{key: (partition,) for key, partition in moves.items()}}
            plans.append({key: pool for key, pool in moved.items() if key not in going_home})
        return plans

    def _packing(self, pins: Pins) -> Packing:
        fixed, pieces = self._whole.loads(pins), []
        for key in self._heavy:
            count, pool = self._whole.records[key], pins.get(key) or tuple(self._whole.homes[key])
            is_steady = self._later.records[key] >= count * _STEADY
            may_pin = key in pins or len(key) <= LONGEST_KEY
            if len(pool) == 1 and is_steady and may_pin and self._is_ours(key):
                pieces.append(Piece(count, key, pool[0]))
                fixed[pool[0]] -= count
        return Packing(self._zone, fixed, pieces, most_moves=max(MOST_PINS - len(pins), 0))

    def _splits(self, pins: Pins) -> Iterator[Pins]:
        """Yield the pins as they are, and then with the heaviest keys split ever more finely."""
        yield pins
        keys = [key for key in self._heavy if self._may_split and self._is_too_heavy(key)]
        for parts_to_a_share in (1, 2, 4, 8, 16) if keys else ():
            new, loads = dict(pins), self._whole.loads(pins)
            for key in keys:
                loads.subtract(self._whole.spread(key, pins.get(key) or tuple(self._whole.homes[key])))
            for key in keys:
                width = math.ceil(parts_to_a_share * self._whole.records[key] / self._share)
                emptiest = sorted(self._zone, key=lambda partition: loads[partition] / self._zone[partition])
                new[key] = tuple(sorted(emptiest[: max(width, 2)]))
                loads.update(self._whole.spread(key, new[key]))
            yield new

    def _is_too_heavy(self, key: bytes) -> bool:
        count = self._whole.records[key]
        load = min(count, 2 * self._later.records[key])
        is_heavy = load - 2 * math.sqrt(load) > _SPLIT_ABOVE * self._share
        is_split = len(self._pins.get(key, ())) > 1 and not self._has_cooled(key)
        is_divisible = len(key) <= LONGEST_KEY and self._whole.largest_part(key) < INDIVISIBLE * count
        return (is_heavy or is_split) and is_divisible and self._is_ours(key)
