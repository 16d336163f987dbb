"""Keeps a replay's marks in the store, so that a record takes effect once if its progress is never logged.

The marks of partition P are those of the store's partition -1 - P, by the records' own offsets. They are
needed only until the park topic says that the records are done.
"""

from collections.abc import Callable, Iterable

from partitioners.consumer.checkpoint import Checkpoint
from partitioners.consumer.errors import Fenced
from partitioners.consumer.park_entries import Source
from partitioners.consumer.partition import Partition
from partitioners.consumer.stores import Store

_BEYOND_ALL = 2**62


def row_number(partition: int) -> int:
    return -1 - partition


class Marks:
    """The steps that it returns do I/O. They run in another thread, while no replay starts."""

    def __init__(self, store: Store, group: str, partition: Partition, topic_id: str) -> None:
        #: None until the row is claimed.
        self.epoch: int | None = None
        self._store, self._group, self._topic_id = store, group, topic_id
        self._row = Partition(partition.topic, row_number(partition.number), Checkpoint(0))
        #: The last mark that an earlier owner left, and the sources that may have yet to come to theirs.
        self._inherited_to = -1
        self._heirs: set[Source] = set()
        #: For each offset that may have a mark, the record's offset in the park topic.
        self._used: dict[int, int] = {}

    @property
    def is_untidy(self) -> bool:
        return self.epoch is not None and not self._heirs and bool(self._used or self._inherited_to >= 0)

    def claiming(self, parked: set[Source]) -> Callable[[], None]:
        def claim() -> None:
            found = self._store.claim(self._group, *self._row.place, Checkpoint(0), self._topic_id)
            self._inherited_to = max(found.finished, default=-1)
            self._heirs = parked if found.finished else set()
            self.epoch = self._row.epoch = found.epoch

        return claim

    def tidying(self, in_use: Iterable[int]) -> Callable[[], None]:
        """`in_use` has the first offset of each replay whose progress has yet to be logged."""
        floor = min(in_use, default=_BEYOND_ALL)

        def tidy() -> None:
            try:
                self._store.save(self._group, self._row, Checkpoint(floor))
            except Fenced:
                self.epoch = None
                return
            self._used = {offset: at for offset, at in self._used.items() if offset >= floor}
            self._inherited_to = -1 if floor > self._inherited_to else self._inherited_to

        return tidy

    def reserve(self, offset: int, parked_at: int) -> bool:
        """Return False while a mark may be another record's, as after its log was cut."""
        return self._used.setdefault(offset, parked_at) == parked_at

    def on_logged(self, source: Source, reached: float) -> None:
        """The source has no marks that it needs before `reached`."""
        if reached > self._inherited_to:
            self._heirs.discard(source)
