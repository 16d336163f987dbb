"""What a managed topic's cuts mean to a consumer."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from partitioners.cluster.topics import ids_differ
from partitioners.moves.changes import Cut
from partitioners.moves.forms import MOST_PARTITIONS
from partitioners.moves.gates import Standing
from partitioners.moves.history import Grown


class Cuts:
    def __init__(
        self,
        cuts: Sequence[Cut] = (),
        topic_id: str = "",
        problem: str | None = None,
        outage: Exception | None = None,
    ) -> None:
        """An earlier topic of the same name may have left cuts in the log."""
        self._cuts = {cut.offset: cut for cut in cuts if not ids_differ(cut.topic_id, topic_id)}
        #: Why there may be more than these, with the cure.
        self.problem = problem
        #: Why the log could not be read this time. That may pass by itself.
        self.outage = outage

    def __bool__(self) -> bool:
        return bool(self._cuts)

    def after(self, offset: int) -> Mapping[int, int] | None:
        """Return the offsets that a fence means by pointing to this cut, if it is known."""
        return self._cuts[offset].after if offset in self._cuts else None

    @property
    def standing(self) -> list[Standing]:
        return [Standing("cut", c.offset, c.starts, c.after) for c in self._cuts.values() if c.starts]

    @property
    def first_move_ms(self) -> int | None:
        return next((cut.at_ms for cut in self._cuts.values() if cut.change is not None), None)

    @property
    def grown(self) -> Grown | None:
        growths = self._growths
        return Grown(growths[0][0].start, growths[-1][1].at_ms / 1000) if growths else None

    @cached_property
    def added(self) -> set[int]:
        """The partitions that were empty when a cut began to use them. Its fence is all that they need."""
        return {each for new, cut in self._growths for each in new if not cut.starts.get(each)}

    @cached_property
    def _growths(self) -> list[tuple[range, Cut]]:
        found, before = [], None
        for cut in self._cuts.values():
            # Not through `placement`, which a consumer may lack the plug-in to build.
            if type(count := cut.rule.get("partitions")) is int and 0 < count <= MOST_PARTITIONS:
                if before is not None and count > before:
                    found.append((range(before, count), cut))
                before = max(count, before or 0)
        return found
