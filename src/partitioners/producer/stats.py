"""A producer's figures, as plain data. docs/health.md describes each."""

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from partitioners import census
from partitioners._native.send.ledger import Ledger
from partitioners._native.send.link import Link
from partitioners._native.send.tally import Tally
from partitioners.errors import ConfigError
from partitioners.producer.routes import Routes
from partitioners.producer.switch import Switch
from partitioners.settings.values import shown
from partitioners.strategies import Placement
from partitioners.strategies.native import Strategy
from partitioners.strategies.region import Region
from partitioners.strategies.registry import BUILT_IN

_MOST_KEYS = 10
_MOST_PARTITIONS = 131_072  # as a ledger counts
_LEAST_SHARE = 0.005
_SETTLED = ("acknowledged", "acknowledged_bytes", "failed", "failed_bytes")


class Stats:
    def __init__(self, routes: Routes, link: Link, switch: Switch) -> None:
        self._routes, self._link, self._switch = routes, link, switch
        #: For each topic, an edition with its placement as JSON and the partitions of its `*`.
        self._described: dict[str, tuple[int, str, list[int] | None]] = {}
        #: For each topic, what had fallen to `*` at the last reading, and what each partition had then.
        self._fallen: dict[str, tuple[int, list[int]]] = {}
        #: For each topic, the records that aborts have dropped, and during one what had failed before it.
        self._aborts: tuple[dict[str, int], dict[str, int]] = {}, {}
        self.entry = census.Entry("producer", self._read_for_export)
        census.enrol(self.entry)

    def __del__(self) -> None:
        """What fails as a producer closes would otherwise be gone before the next scrape."""
        if self.entry.is_watched and not self._is_exiting():
            self.entry.last = {name: self._counts(name, *books) for name, books in self._books().items()}

    _is_exiting = staticmethod(sys.is_finalizing)  # module globals may be gone at exit

    def read(self) -> dict[str, Any]:
        return {"topics": {name: self._of(name, *books) for name, books in self._books().items()}}

    @contextlib.contextmanager
    def aborting(self) -> Iterator[None]:
        """What an abort drops was given up on purpose, so it is not exported as a failure to deliver."""
        dropped, ledgers = self._aborts[0], self._link.by_topic()
        before = {name: self._failed(name, ledger) for name, ledger in ledgers.items()}
        self._aborts = dropped, before
        try:
            yield
        finally:
            more = {name: self._failed(name, ledger) - before[name] for name, ledger in ledgers.items()}
            self._aborts = dropped | {name: dropped.get(name, 0) + more[name] for name in more}, {}

    def _read_for_export(self) -> census.Reading:
        return {
            name: self._of(name, *books) | self._extras(name, *books) for name, books in self._books().items()
        }

    def _books(self) -> dict[str, tuple[Tally, Ledger]]:
        ledgers, tallies = self._link.by_topic(), self._routes.tallies.copy()
        return {name: (tallies[name], ledgers[name]) for name in ledgers if name in tallies}

    def _of(self, name: str, tally: Tally, ledger: Ledger) -> dict[str, Any]:
        held, held_because = self._switch.held(name)
        return {
            "placement": json.loads(self._describe(name)[0]),
            "partitions": self._of_partitions(name, tally, ledger),
            "undelivered": held + ledger.backlog(),
            "held": held,
            "held_because": held_because,
            "fell_to_star": self._fell_to_star(name, tally),
            "heaviest_keys": _heaviest(tally),
        }

    def _counts(self, name: str, tally: Tally, ledger: Ledger) -> dict[str, Any]:
        """It takes no lock, so it is safe in a finalizer."""
        partitions, fallen = self._of_partitions(name, tally, ledger), self._fell_to_star(name, tally)
        return {"partitions": partitions, "fell_to_star": fallen} | self._extras(name, tally, ledger)

    def _extras(self, name: str, tally: Tally, ledger: Ledger) -> dict[str, int]:
        """These totals include the records that have no partition."""
        failed = self._failed(name, ledger)
        dropped, before = self._aborts  # read second, so that a race can only leave failures for later
        return {
            "queued": ledger.sent() + self._failed_while_held(name),
            "failed": before.get(name, failed) - dropped.get(name, 0),
            "known_partitions": len(tally.placed()),
        }

    def _failed(self, name: str, ledger: Ledger) -> int:
        return ledger.failed() + self._failed_while_held(name)

    def _failed_while_held(self, name: str) -> int:
        failed = self._switch.room.failed.copy()
        return sum(count for (topic, _), (count, _) in failed.items() if topic == name)

    def _fell_to_star(self, name: str, tally: Tally) -> int | None:
        """Added up from one reading to the next, so that it does not fall when `*` gets other partitions."""
        (fallen, before), star, placed = (
            self._fallen.get(name, (0, [])),
            self._describe(name)[1],
            tally.placed(),
        )
        fallen += sum(placed[n] - (before[n] if n < len(before) else 0) for n in star or ())
        self._fallen[name] = fallen, placed
        return None if star is None else fallen

    def _of_partitions(self, name: str, tally: Tally, ledger: Ledger) -> dict[int, Mapping[str, int]]:
        unfound = ledger.acknowledged()
        found = {n: self._of_partition(name, n, queued, ledger) for n, queued in tally.read().items()}
        unfound -= sum(figures["acknowledged"] for figures in found.values())
        # Where librdkafka places a topic, as under `install`, only the outcomes name its partitions.
        for number in range(_MOST_PARTITIONS):
            if unfound <= 0:
                break
            acknowledged, _, failed, _ = ledger.settled(number)
            if acknowledged and number not in found:
                found[number] = self._of_partition(name, number, acknowledged + failed, ledger)
                unfound -= acknowledged
        return found

    def _of_partition(self, name: str, number: int, queued: int, ledger: Ledger) -> Mapping[str, int]:
        figures = {"queued": queued, **dict(zip(_SETTLED, ledger.settled(number), strict=True))}
        records, size = self._switch.room.failed.get((name, number), (0, 0))
        return figures | {
            "failed": figures["failed"] + records,
            "failed_bytes": figures["failed_bytes"] + size,
        }

    def _describe(self, name: str) -> tuple[str, list[int] | None]:
        route = self._routes.by_topic.get(name)
        if route is not None and (name not in self._described or self._described[name][0] != route.edition):
            strategy, count = route.rule, route.partitions
            assert isinstance(strategy, Strategy)
            star = strategy.star_partitions(count) if isinstance(strategy, Region) else None
            self._described[name] = route.edition, _placement(strategy, count), star
        return self._described[name][1:] if name in self._described else ("null", None)


def entry_of(producer: object) -> census.Entry | None:
    return next((part.entry for part in vars(producer).values() if isinstance(part, Stats)), None)


def _placement(strategy: Strategy, count: int) -> str:
    """Of a user's own code only the name, since its settings may hold a secret."""
    if type(strategy) in BUILT_IN.values():
        with contextlib.suppress(ConfigError):  # a field is a function
            return Placement(strategy, count).to_json()
    return json.dumps({"partitions": count, "settings": {"partitioner": strategy.name}})


def _heaviest(tally: Tally) -> dict[str, float]:
    found = sorted(tally.heaviest(), reverse=True)[:_MOST_KEYS]
    return {
        shown(key) + "..." * (not is_whole): share for share, key, is_whole in found if share >= _LEAST_SHARE
    }
