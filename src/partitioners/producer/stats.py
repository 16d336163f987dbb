"""A producer's figures, as plain data. docs/producer.md describes each."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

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
_LEAST_SHARE = 0.005
_SETTLED = ("acknowledged", "acknowledged_bytes", "failed", "failed_bytes")


class Stats:
    def __init__(self, routes: Routes, link: Link, switch: Switch) -> None:
        self._routes, self._link, self._switch = routes, link, switch
        #: For each topic, an edition with its placement as JSON and the partitions of its `*`.
        self._described: dict[str, tuple[int, str, list[int] | None]] = {}

    def read(self) -> dict[str, Any]:
        ledgers, tallies = self._link.by_topic(), self._routes.tallies.copy()
        return {
            "topics": {
                name: self._of(name, tallies[name], ledgers[name]) for name in ledgers if name in tallies
            }
        }

    def _of(self, name: str, tally: Tally, ledger: Ledger) -> dict[str, Any]:
        (placement, star), placed = self._describe(name), tally.placed()
        held, held_because = self._switch.held(name)
        return {
            "placement": json.loads(placement),
            "partitions": {
                n: self._of_partition(name, n, queued, ledger) for n, queued in tally.read().items()
            },
            "undelivered": held + ledger.backlog(),
            "held": held,
            "held_because": held_because,
            "fell_to_star": None if star is None else sum(placed[number] for number in star),
            "heaviest_keys": _heaviest(tally),
        }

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
