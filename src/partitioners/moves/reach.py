"""Which partitions a change of placement can take keys from, and which it can put them on."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from partitioners.records import Movement
from partitioners.settings import pins
from partitioners.strategies import Placement
from partitioners.strategies.hot_key import HotKey
from partitioners.strategies.native import Home, Strategy

# Each of these either names the keys that it moves, or moves none.
_NARROW = (
    pins.SETTING,
    pins.SUBKEY_SETTING,
    "partitioner.hot.keys",
    "partitioner.hot.subkey",
    "partitioner.sticky.bytes",
)


class Reach(NamedTuple):
    """Never less than the truth. It is more where the settings do not show which keys move."""

    sources: Collection[int]
    targets: Collection[int]


_NOTHING = Reach((), ())


def of_growth(movement: Movement, before: int, after: int) -> Reach:
    if movement == "none":
        return _NOTHING
    return Reach(range(before), range(before if movement == "onto_new" else 0, after))


def of_change(old: Placement, new: Placement) -> Reach:
    before, after = old.partitions, new.partitions
    if old == new:
        return _NOTHING
    if _broad_settings(old) != _broad_settings(new) or after < before:
        return of_growth("anywhere", before, after)
    was, now = old.build(), new.build()
    if was.order == "none":
        return of_growth("anywhere", before, after)
    # The count changes first, and then the settings: a key that ends up elsewhere moved in one of those.
    steps = [of_growth(was.movement(before, after), before, after), *_of_settings(was, now, after)]
    sources, targets = _joined(steps)
    return Reach(tuple(partition for partition in sources if partition < before), targets)


def _broad_settings(placement: Placement) -> dict[str, Any]:
    return {name: value for name, value in placement.settings.items() if name not in _NARROW}


def _of_settings(was: Strategy, now: Strategy, count: int) -> Iterable[Reach]:
    for key in was.named_keys | now.named_keys:
        yield _between(was.home_of(key, count), now.home_of(key, count))
    if isinstance(was, HotKey) and isinstance(now, HotKey) and was.mode == "isolate":
        yield from _of_reserving(was.unreserved(count), now.unreserved(count), count)


def _between(here: Home, there: Home) -> Reach:
    if here.picked_by is not None and here.picked_by == there.picked_by:
        # A record with no sub-key is on the first partition, as those whose jump gives 0 are.
        return _of_picking(here.partitions, there.partitions)
    return _of_any_pairing(here.partitions, there.partitions)


def _of_reserving(free: Sequence[int], free_now: Sequence[int], count: int) -> Iterable[Reach]:
    """Under `isolate`, a key whose partition is reserved picks among the free ones."""
    yield _of_any_pairing(set(free).difference(free_now), free_now)
    yield _of_any_pairing(free, set(free_now).difference(free))
    if len({*free, *free_now}) < count:
        yield _of_picking(free, free_now)


def _of_picking(pool: Sequence[int], pool_now: Sequence[int]) -> Reach:
    """A jump hash keeps its index, unless that lies beyond the shorter pool in the longer one."""
    shared = min(len(pool), len(pool_now))
    shifted = [Reach((a,), (b,)) for a, b in zip(pool, pool_now, strict=False) if a != b]
    return _joined(
        [*shifted, _of_any_pairing(pool[shared:], pool_now), _of_any_pairing(pool, pool_now[shared:])]
    )


def _of_any_pairing(here: Collection[int], there: Collection[int]) -> Reach:
    """Records on any partition of `here` may go to any of `there`."""

    def with_another_in(ours: Collection[int], theirs: Collection[int]) -> Collection[int]:
        return ours if len(theirs) > 1 else [each for each in ours if theirs and each not in theirs]

    return Reach(with_another_in(here, there), with_another_in(there, here))


def _joined(steps: Sequence[Reach]) -> Reach:
    return Reach(*(tuple(sorted(set().union(*side))) for side in zip(*steps, strict=True)))
