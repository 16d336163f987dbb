"""A partition's progress, as it is written in a commit's metadata. docs/formats.md gives the format."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from partitioners.moves.forms import LAST_OFFSET, MOST_PARTITIONS, Malformed

_FORMAT = re.compile(r"kp1:(\d{1,19}):(\d{1,10}):(\d{1,12}):(\d{1,19}):([bd])([A-Za-z0-9+/=]*)")


@dataclass(frozen=True)
class Checkpoint:
    """Everything before `end` is finished, except the `unfinished` offsets, which are in rising order."""

    end: int
    unfinished: tuple[int, ...] = ()
    #: The topic's partition count when the group first read it, or 0 if another client made the commit.
    first_count: int = 0
    #: While this is a new partition that waits for the older ones: when that may end, in Unix seconds.
    settles_at: int = 0

    @property
    def offset(self) -> int:
        return self.unfinished[0] if self.unfinished else self.end

    def before(self, offset: int) -> "Checkpoint":
        """Return what is known of the offsets before this one."""
        unfinished = tuple(each for each in self.unfinished if each < offset)
        return replace(self, end=min(self.end, offset), unfinished=unfinished)

    def encode(self) -> str:
        span = self.end - self.offset
        kind, payload = (
            "d",
            b"".join(_varint(later - earlier) for earlier, later in pairwise(self.unfinished)),
        )
        if span // 8 < len(payload):
            bitmap = bytearray(span // 8 + 1)
            for position in (offset - self.unfinished[0] for offset in self.unfinished):
                bitmap[position // 8] |= 1 << position % 8
            kind, payload = "b", bytes(bitmap)
        text = base64.b64encode(payload).decode()
        # The zero tells tools that this group obeys fences, and the first release reads past it.
        return f"kp1:{self.offset}:0{self.first_count}:{self.settles_at}:{span}:{kind}{text}"

    @classmethod
    def decode(cls, offset: int, metadata: str | None) -> "Checkpoint":
        """Metadata that is damaged is ignored: that can only repeat records."""
        try:
            return cls.parse(offset, metadata)
        except Malformed:
            return cls(offset)

    @classmethod
    def parse(cls, offset: int, metadata: str | None) -> "Checkpoint":
        """Metadata that is not ours, or not for this offset, is ignored. Other faults raise `Malformed`."""
        if not (metadata or "").startswith(f"kp1:{offset}:"):
            return cls(offset)
        if not (match := _FORMAT.fullmatch(metadata or "")):
            raise Malformed("it is not in the form of a checkpoint")
        first_count, settles_at, span = map(int, match.group(2, 3, 4))
        if first_count > MOST_PARTITIONS or (span and offset + span > LAST_OFFSET):
            raise Malformed("it has a count or an offset that no topic has")
        try:
            payload = base64.b64decode(match[6], validate=True)
        except ValueError:
            raise Malformed("its offsets are not base64") from None
        if match[5] == "b":
            unfinished = [offset + at for at in range(8 * len(payload)) if payload[at // 8] >> at % 8 & 1]
        else:
            unfinished = list(accumulate(_varints(payload), initial=offset)) if span else []
        if span and not (unfinished and unfinished[0] == offset and unfinished[-1] < offset + span):
            raise Malformed("its offsets do not fit its span")
        return cls(offset + span, tuple(unfinished) if span else (), first_count, settles_at)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if shift > 63 or (byte < 128 and not number):
            raise Malformed("a step between its offsets is zero, or too long")
        if byte < 128:
            yield number
            number = shift = 0
