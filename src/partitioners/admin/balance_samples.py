"""Reads a fair sample of a topic's recent traffic, and says which of its records a pin could move."""

import functools
from collections.abc import Iterator, Mapping
from operator import itemgetter

from partitioners._native.rules.fields import Field
from partitioners.admin.samples import Homes, Seen, affordable
from partitioners.analysis.balance_traffic import Sighting
from partitioners.analysis.balancing import LEAST_RECORDS
from partitioners.cluster.tails import SpanReader
from partitioners.settings import pins
from partitioners.strategies import Placement

_USUAL_RECORDS, _FOR_EACH_PARTITION, _MOST_RECORDS, _MOST_BYTES = 200_000, 2000, 2_000_000, 256 << 20
_STRETCHES = 8


def with_pins(placement: Placement, given: pins.Pins, subkey: str | None = None) -> Placement:
    is_split = any(len(pool) > 1 for pool in given.values())
    own = {pins.SETTING: dict(given), pins.SUBKEY_SETTING: subkey if is_split else None}
    return Placement({**placement.settings, **own}, placement.partitions)


def thinned(spans: Mapping[int, range], most: int) -> Iterator[dict[int, range]]:
    """Yield stretches from all through the spans, with the same part of each, and about `most` in all."""
    part = most / max(sum(map(len, spans.values())), 1)
    if part >= 1:
        yield dict(spans)
        return
    for number in range(1, _STRETCHES + 1):
        stretches = {}
        for partition, span in spans.items():
            taken = round(len(span) * part)
            length = taken * number // _STRETCHES - taken * (number - 1) // _STRETCHES
            stop = len(span) * number // _STRETCHES
            stretches[partition] = span[max(stop - length, 0) : stop]
        yield {partition: stretch for partition, stretch in stretches.items() if stretch}


def _when(seen: Seen, span: range) -> tuple[int, float]:
    """Records with one timestamp are interleaved, or each partition's would look like a burst."""
    return seen.at_ms, (seen.offset - span.start) / len(span)


class Sampler:
    def __init__(self, topic: str, placement: Placement, subkey: Field | None) -> None:
        self._now, self._bare = Homes(placement, topic), Homes(with_pins(placement, {}), topic)
        self._route, self._subkey = self._now.strategy.fields["route.by"], subkey
        self._is_decided = functools.lru_cache(1 << 16)(self._decides_its_home)
        self.pins = self._now.strategy.pinned_keys
        self.zones = self._now.strategy.zones(placement.partitions)
        #: How many of the records read are not where the placement puts them.
        self.misplaced = 0

    def read(self, reader: SpanReader, spans: Mapping[int, range]) -> list[Sighting]:
        """Return the records, oldest first."""
        self.misplaced, count = 0, self._now.count
        most = min(_MOST_RECORDS, affordable(reader, spans, _MOST_BYTES))
        wanted = min(max(_USUAL_RECORDS, _FOR_EACH_PARTITION * count), most)
        timed = [
            (_when(seen, spans[seen.partition]), self._sighting(seen))
            for stretches in thinned(spans, max(wanted, 2 * LEAST_RECORDS * count))
            for seen in map(Seen.of, reader.read(stretches))
        ]
        return [sighting for _, sighting in sorted(timed, key=itemgetter(0))]

    def pins_to_keep(self, records: list[Sighting]) -> set[bytes]:
        """Return the pins whose keys the strategy might refuse, or would put in another zone."""
        sighted = {each.key for each in records}

        def has_home_nearby(key: bytes) -> bool:
            home = self._bare.strategy.home_of(key, self._bare.count).partitions
            return len(home) == 1 and any({*home, *self.pins[key]} <= zone.keys() for zone in self.zones)

        return {key for key in self.pins if key not in sighted and not has_home_nearby(key)}

    def _sighting(self, seen: Seen) -> Sighting:
        now = self._now.of(seen)
        self.misplaced += now not in (None, seen.partition)
        if now == seen.partition:
            key = self._route.read(seen.key, seen.value, seen.headers)
            home = self._bare.of(seen) if key in self.pins else now
            if key is not None and home is not None and home >= 0 and self._is_decided(key):
                return Sighting(key, home, self._subkey_of(seen), seen.partition, seen.offset)
        return Sighting(None, seen.partition, None, seen.partition, seen.offset)

    def _decides_its_home(self, key: bytes) -> bool:
        """A pin on any other key would overrule a field, such as a header that names its region."""
        strategy = self._bare.strategy
        if strategy.keeps_groups and strategy.reads_only_keys:
            return True
        return len(strategy.home_of(key, self._bare.count).partitions) == 1

    def _subkey_of(self, seen: Seen) -> bytes | None:
        try:
            return self._subkey.read(seen.key, seen.value, seen.headers) if self._subkey else None
        except ValueError:  # not JSON, which a split takes as no sub-key
            return None
