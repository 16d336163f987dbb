"""A sample of a topic's records, and the load that it would put on each partition under any pins."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from partitioners.settings.pins import Pins
from partitioners.strategies import create

# Over one partition, `stable` is the jump hash that picks among a split key's partitions.
_JUMP = create({"partitioner": "stable", "partitioner.base": 1})


class Sighting(NamedTuple):
    """One record."""

    #: Its routed bytes. None if no pin could move it.
    key: bytes | None
    #: Its partition without pins.
    home: int
    subkey: bytes | None = None
    #: Where it was read.
    partition: int = 0
    offset: int = 0


class Traffic:
    def __init__(self, records: Iterable[Sighting]) -> None:
        self.records = Counter[bytes]()
        self.homes: dict[bytes, Counter[int]] = defaultdict(Counter)
        self.unpinned = Counter[int]()
        self._subkeys: dict[bytes, Counter[bytes]] = defaultdict(Counter)
        for (key, home, subkey), count in Counter(each[:3] for each in records).items():
            self.unpinned[home] += count
            if key is not None:
                self.records[key] += count
                self.homes[key][home] += count
                if subkey is not None:
                    self._subkeys[key][subkey] += count

    def loads(self, pins: Pins) -> Counter[int]:
        loads = self.unpinned.copy()
        for key, pool in pins.items():
            if key in self.records:
                loads.subtract(self.homes[key])
                loads.update(self.spread(key, pool))
        return loads

    def spread(self, key: bytes, pool: Sequence[int]) -> Counter[int]:
        """Return a key's load on each of these partitions, if it is pinned to them."""
        subkeys = self._subkeys.get(key, Counter()) if len(pool) > 1 else Counter()
        loads = Counter({pool[0]: self.records[key] - subkeys.total()})
        for position, count in zip(_JUMP.partition_many(subkeys, len(pool)), subkeys.values(), strict=True):
            loads[pool[position]] += count
        return loads

    def largest_part(self, key: bytes) -> int:
        """Return the records of a key that no split can separate."""
        subkeys = self._subkeys.get(key, Counter())
        return max([self.records[key] - subkeys.total(), *subkeys.values()])
