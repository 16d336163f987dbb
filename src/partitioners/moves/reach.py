"""Which partitions a change of placement can take keys from, and which it can put them on."""

from collections.abc import Collection
from typing import NamedTuple

from partitioners.records import Movement
from partitioners.strategies import Placement


class Reach(NamedTuple):
    """Never less than the truth. It is more where the settings do not show which keys move."""

    sources: Collection[int]
    targets: Collection[int]


def of_growth(movement: Movement, before: int, after: int) -> Reach:
    if movement == "none":
        return Reach((), ())
    return Reach(range(before), range(before if movement == "onto_new" else 0, after))


def of_change(old: Placement, new: Placement) -> Reach:
    before, after = old.partitions, new.partitions
    if old == new:
        return Reach((), ())
    is_growth = old.settings == new.settings
    return of_growth(old.build().movement(before, after) if is_growth else "anywhere", before, after)
