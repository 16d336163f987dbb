"""Shows a group's parked keys, and asks its consumers to try one again or to skip its failing record."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from partitioners.analysis.connecting import PATIENCE, client_config
from partitioners.cluster import topics
from partitioners.cluster.side import SideClient
from partitioners.consumer.couriers import Courier
from partitioners.consumer.park_entries import Request, letter
from partitioners.consumer.park_ledger import RETRY, SKIP, Ledger, Stay
from partitioners.consumer.park_log import ParkReader
from partitioners.settings.values import shown

_WRITING = {"message.timeout.ms": 30_000}


@dataclass(frozen=True)
class ParkedKey:
    """A key that has moved while it was parked has one of these for each of its partitions."""

    topic: str
    partition: int
    #: The value of the consumer's `order` field. It is None for a partition's keyless records.
    key: bytes | None
    records: int
    #: Seconds since the first of them was parked.
    age: float
    #: "failing", "replaying", or "behind" another partition's records.
    state: str
    error: str
    #: "retry" or "skip", until a consumer has done it.
    request: str
    #: Where its next record is in the park topic, or a little before.
    park_offset: int


@dataclass(frozen=True)
class ParkedKeys:
    #: The oldest first.
    keys: list[ParkedKey]
    #: The group needs nothing before this offset of the park topic.
    needed_from: int
    #: What could not be read.
    warnings: list[str]


def list_parked(park: str, group: str, settings: Mapping[str, Any]) -> ParkedKeys:
    """Return the keys that `group` has in the topic `park`. No consumer needs to be running."""
    with _reading(park, group, settings) as (ledger, warnings):
        needed_from = min([ledger.summed_to, *(stay.anchor for stay in ledger.stays.values())])
        return ParkedKeys([_described(ledger, stay) for stay in ledger.stays.values()], needed_from, warnings)


def retry_parked(
    park: str,
    group: str,
    settings: Mapping[str, Any],
    *,
    key: bytes | str | None = None,
    topic: str | None = None,
    partition: int | None = None,
) -> list[ParkedKey]:
    """Ask for the failing keys to be tried now: all, or those that match. Return them."""
    with _reading(park, group, settings) as (ledger, _):
        stays = _failing(ledger, group, key, topic, partition, is_needed=key is not None)
        return _ask(park, group, settings, ledger, stays, RETRY)


def skip_parked(
    park: str,
    group: str,
    settings: Mapping[str, Any],
    *,
    key: bytes | str | None,
    topic: str | None = None,
    partition: int | None = None,
    confirm: Callable[[ParkedKey], bool] = lambda _: True,
) -> ParkedKey | None:
    """Ask for one key's failing record to be given up, so that its later ones go on.

    `key=None` means keyless records. Return the key, or None if `confirm` said no.
    """
    with _reading(park, group, settings) as (ledger, _):
        stays = _failing(ledger, group, key, topic, partition, is_needed=True, is_keyless=key is None)
        if len(stays) > 1:
            places = ", ".join(f"{stay.source.topic} [{stay.source.partition}]" for stay in stays[:10])
            raise ValueError(
                f"that matches failing records in {places}. Give the topic, or the partition too"
            )
        if not confirm(_described(ledger, stays[0])):
            return None
        return _ask(park, group, settings, ledger, stays, SKIP)[0]


@contextlib.contextmanager
def _reading(park: str, group: str, settings: Mapping[str, Any]) -> Iterator[tuple[Ledger, list[str]]]:
    warnings: list[str] = []
    with SideClient(client_config(settings), group) as side, side.explaining():
        topics.existing(side, park, PATIENCE)
        with contextlib.closing(ParkReader(side, park, group, lambda e: warnings.append(str(e)))) as reader:
            ledger = reader.load()
    if not ledger.tenures:
        raise ValueError(f"the group {group!r} has never used {park!r} as its park topic. Check both names")
    yield ledger, warnings


def _failing(
    ledger: Ledger,
    group: str,
    key: bytes | str | None,
    topic: str | None,
    partition: int | None,
    *,
    is_needed: bool,
    is_keyless: bool = False,
) -> list[Stay]:
    lane = key.encode() if isinstance(key, str) else key
    matching = [
        stay
        for source, stay in ledger.stays.items()
        if (source.lane == lane or (lane is None and not is_keyless))
        and topic in (None, source.topic)
        and partition in (None, source.partition)
    ]
    failing = [stay for stay in matching if stay.error]
    if is_needed and not failing:
        what = "keyless records" if lane is None else f"the key {shown(lane)!r}"
        if matching:
            raise ValueError(f"no record is failing for {what}: what is parked is on its way back")
        raise ValueError(f"the group {group!r} has parked nothing for {what}. See `partitioners parked list`")
    return failing


def _ask(
    park: str, group: str, settings: Mapping[str, Any], ledger: Ledger, stays: list[Stay], action: str
) -> list[ParkedKey]:
    letters = [letter(group, Request(stay.source, action, stay.head)) for stay in stays]
    with contextlib.closing(Courier(client_config(settings), "park", park, _WRITING, partition=0)) as courier:
        for unsent in letters[courier.send_together(letters) :]:
            if (error := courier.send(unsent)) is not None:
                raise courier.refusal(error)
    for stay in stays:
        ledger.apply(ledger.position, Request(stay.source, action, stay.head))
    return [_described(ledger, stay) for stay in stays]


def _described(ledger: Ledger, stay: Stay) -> ParkedKey:
    state = "failing" if stay.error else "replaying" if ledger.is_first(stay) else "behind"
    age = max(time.time() - stay.since_ms / 1000, 0)
    return ParkedKey(*stay.source, stay.records, age, state, stay.error, stay.request, stay.head)
