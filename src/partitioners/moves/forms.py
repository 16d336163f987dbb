"""The versioned JSON objects that fences, changes and leases are stored as. Their bytes are input."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from partitioners.settings.values import quote

T = TypeVar("T")
VERSION = 1
_LONGEST = 8 << 20
_LARGEST_NUMBER = 2**63 - 1
#: Both are far beyond any real topic. Readers allocate by the first, and add to the second in 64 bits.
MOST_PARTITIONS, LAST_OFFSET = 1_000_000, 2**62


class Malformed(ValueError):
    """No release wrote these bytes."""


class TooNew(ValueError):
    """A later release wrote these bytes, and to pass over them could reorder keys."""

    def at(self, where: str, way_on: str) -> "TooNew":
        """Name the record, and what to do if it only claims to be a later release's."""
        return TooNew(f"{where} cannot be read: {self}. If no later release wrote it, {way_on}")


def encode(members: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, **members}, separators=(",", ":")).encode()


class Form:
    """Each member is checked as it is read. Those that this release does not know are passed over."""

    def __init__(self, value: bytes | None) -> None:
        if len(value or b"") > _LONGEST:
            raise Malformed(f"it is longer than {_LONGEST:,} bytes")
        try:
            self._members = json.loads(value or b"")
        except (ValueError, RecursionError):
            raise Malformed("it is not JSON") from None
        if not isinstance(self._members, dict):
            raise Malformed("it is not a JSON object")
        if (version := self.number("version", least=VERSION)) > VERSION:
            raise TooNew(
                f"it has version {version}, and this release reads only version {VERSION}. "
                "Upgrade kafka-partitioners"
            )

    def __contains__(self, name: str) -> bool:
        return self._members.get(name) is not None

    def text(self, name: str) -> str:
        return self._member(name, str)

    def mapping(self, name: str) -> dict[str, Any]:
        return self._member(name, dict)

    def number(self, name: str, *, least: int = 0, most: int = _LARGEST_NUMBER) -> int:
        return _number(name, self._members.get(name), least, most)

    def number_or_none(self, name: str) -> int | None:
        return self.number(name) if name in self else None

    def numbers(self, name: str) -> tuple[int, ...]:
        return tuple(_number(name, each) for each in self._member(name, list))

    def offsets(self, name: str) -> dict[int, int]:
        """Read an object from partitions to offsets."""
        found = self.mapping(name)
        if not all(len(key) < 10 and key.isascii() and key.isdigit() for key in found):
            raise Malformed(f"its {name!r} names something that is not a partition")
        return {int(key): _number(name, offset) for key, offset in found.items()}

    def _member(self, name: str, kind: type[T]) -> T:
        found = self._members.get(name)
        if not isinstance(found, kind):
            raise Malformed(f"its {name!r} is {quote(found)}")
        return found


def _number(name: str, found: object, least: int = 0, most: int = _LARGEST_NUMBER) -> int:
    if type(found) is not int or not least <= found <= most:
        raise Malformed(f"its {name!r} has {quote(found)}")
    return found
