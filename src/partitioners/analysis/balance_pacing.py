"""When a watcher may act on a plan. It is told the time, and has no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from partitioners.analysis.balance_packing import Zone
from partitioners.analysis.balance_traffic import Sighting, Traffic
from partitioners.analysis.balancing import LEAST_RECORDS, Balancing, gain
from partitioners.settings.pins import Pins

#: The defaults, in seconds.
WINDOW, MAX_LAG, INTERVAL, COOLDOWN = 600.0, 30.0, 60.0, 600.0


@dataclass(frozen=True)
class Look:
    """What was seen of a topic at one time, and the plan that was made of it."""

    #: The offset of the cut in force, its age in seconds, and its pins.
    cut: int
    cut_age: float
    pins: Pins
    zones: Sequence[Zone]
    records: Sequence[Sighting]
    #: The high watermarks that the records lie below.
    ends: Mapping[int, int]
    plan: Balancing


class Pacer:
    """Lets a change through only once an earlier plan has proved itself on records that came after it."""

    def __init__(self, cooldown: float, least_gain: float) -> None:
        self._cooldown, self._least_gain = cooldown, least_gain
        self._on_trial: Look | None = None
        self._tried_at: float | None = None

    def objection(self, look: Look, now: float) -> str | None:
        """Say why the plan of this look has to wait, if it has moves and must."""
        if not look.plan.moves:
            self._on_trial = None
            return None
        # The cut's age counts too, so the rest outlasts a restart, and follows other tools' changes.
        rested = look.cut_age if self._tried_at is None else min(look.cut_age, now - self._tried_at)
        is_proved = self._is_proved(look)
        if rested < self._cooldown:
            return f"the cool-down after the last change has {self._cooldown - rested:.0f} s to run"
        return None if is_proved else "later traffic has yet to confirm the plan"

    def note_attempt(self, now: float) -> None:
        """One that is aborted may have held keys too, so it is followed by the same rest."""
        self._tried_at, self._on_trial = now, None

    def _is_proved(self, look: Look) -> bool:
        earlier = self._on_trial
        if earlier is None or earlier.cut != look.cut:
            self._on_trial = look
            return False
        fresh = [each for each in look.records if each.offset >= earlier.ends.get(each.partition, 0)]
        # The window may hold no more than this, however long the plan is left on trial.
        if len(fresh) < min(LEAST_RECORDS * sum(map(len, look.zones)), len(look.records) // 2):
            return False
        self._on_trial, traffic = look, Traffic(fresh)
        gains = (gain(traffic, zone, look.pins, earlier.plan.pins) for zone in look.zones)
        return bool(_joins(earlier) & _joins(look)) or max(gains) >= self._least_gain


def _joins(look: Look) -> set[bytes]:
    return {move.key for move in look.plan.moves if move.kind == "join"}
