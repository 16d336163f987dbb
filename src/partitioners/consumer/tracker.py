"""Which of a partition's offsets are finished. No I/O."""

from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import takewhile

from partitioners.consumer.checkpoint import Checkpoint, fits

_SURELY_FITS = 20_000


class OffsetTracker:
    """Only offsets that were fetched can be unfinished, so a gap in the log holds nothing back."""

    def __init__(self, start: Checkpoint, finished: Iterable[int] = ()) -> None:
        """`finished` has further offsets that a store knows to be done."""
        #: Every offset before this is finished or in `_unfinished`.
        self.end = start.end
        self._unfinished: OrderedDict[int, None] = OrderedDict.fromkeys(start.unfinished)
        self._awaited = deque(start.unfinished)
        self._finished_elsewhere = set(finished)
        self._finished_until = start.end
        self._floor = start.offset

    def __len__(self) -> int:
        return len(self._unfinished)

    @property
    def offset(self) -> int:
        """What to commit: the first unfinished offset."""
        return next(iter(self._unfinished), self.end)

    def has_room_for(self, offset: int) -> bool:
        if offset - self._floor < _SURELY_FITS or offset < self.end or not self._unfinished:
            return True
        self._floor = self.offset
        return fits(len(self._unfinished) + 1, offset + 1 - self._floor)

    def begin(self, offset: int) -> bool:
        """Take the next fetched offset, and return whether it still needs handling."""
        if self._awaited:
            self.skip_to(offset)
        if offset >= self.end:
            self.end = offset + 1
            self._unfinished[offset] = None
        elif self._awaited and self._awaited[0] == offset:
            self._awaited.popleft()
        else:
            return False
        if offset in self._finished_elsewhere:
            self._finished_elsewhere.remove(offset)
            self.finish(offset)
            return False
        return True

    def finish(self, offset: int) -> None:
        del self._unfinished[offset]
        if offset >= self._finished_until:
            self._finished_until = offset + 1

    def skip_to(self, offset: int) -> None:
        """Nothing more will be fetched before `offset`: the rest was markers, or was deleted."""
        while self._awaited and self._awaited[0] < offset:
            del self._unfinished[self._awaited.popleft()]
        self.end = max(self.end, offset)

    def checkpoint(self) -> Checkpoint:
        unfinished = tuple(takewhile(self._finished_until.__gt__, self._unfinished))
        return Checkpoint(self._finished_until, unfinished) if unfinished else Checkpoint(self.offset)
