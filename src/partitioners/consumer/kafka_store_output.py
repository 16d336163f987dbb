"""What one attempt produces: checked at once, so that a bad record fails the attempt and no transaction."""

import operator
from collections.abc import Mapping
from typing import NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException

from partitioners._native.rules.spans import to_bytes
from partitioners.moves.fences import FENCE_HEADER
from partitioners.moves.marks import SWITCH_HEADER
from partitioners.records import Data, Headers

# They are about a record's place in its own topic, and a handler may pass its input's headers on.
_LEFT_OUT = (FENCE_HEADER, SWITCH_HEADER)
# The most that Kafka's format adds to a record in a batch of its own, and to each header.
_RECORD_OVERHEAD, _HEADER_OVERHEAD = 100, 10


class Record(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int
    timestamp: int | None
    headers: list[tuple[str, bytes | None]] | None


class Output:
    """The `producer` that a handler gets under `KafkaStore`. It lasts for one attempt."""

    __slots__ = ("_is_open", "_largest", "offsets", "records", "serial", "size", "source")

    def __init__(self, source: object, offsets: list[int], largest: int) -> None:
        #: The partition and offsets of its input.
        self.source, self.offsets = source, offsets
        self.records: list[Record] = []
        self.size = 0
        #: Its place among all attempts, in the order that they succeeded.
        self.serial = 0
        self._largest, self._is_open = largest, True

    def produce(
        self,
        topic: str,
        value: Data = None,
        key: Data = None,
        partition: int | None = -1,
        *,
        timestamp: int | None = None,
        headers: Headers | None = None,
    ) -> None:
        """Add a record, which is sent only if the attempt succeeds. It never waits."""
        if not self._is_open:
            raise RuntimeError("this producer's attempt has ended. Produce before the handler returns")
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        record = Record(
            topic,
            _bytes("value", value),
            to_bytes(key),
            -1 if partition is None else _number("partition", partition, -1, 2**31),
            None if timestamp is None else _number("timestamp", timestamp, 0, 2**63),
            None if headers is None else _headers(headers),
        )
        size = _RECORD_OVERHEAD + len(record.value or b"") + len(record.key or b"")
        for name, content in record.headers or ():
            size += _HEADER_OVERHEAD + len(name.encode()) + len(content or b"")
        if size > self._largest:
            problem = (
                f"a record of {size:,} bytes for {topic!r} is beyond the limit of {self._largest:,}. Raise "
                "KafkaStore's message.max.bytes or queue.buffering.max.kbytes, and the topic's own limit"
            )
            raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, problem))
        self.records.append(record)
        self.size += size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False


def _bytes(name: str, data: Data) -> bytes | None:
    """A buffer is copied, since the handler may use it again."""
    if data is None or type(data) is bytes:
        return data
    try:
        return data.encode() if isinstance(data, str) else to_bytes(data)
    except TypeError:
        raise TypeError(f"{name} must be bytes, a str or None, not {type(data).__name__}") from None


def _number(name: str, given: int, least: int, limit: int) -> int:
    if not least <= (number := operator.index(given)) < limit:
        raise ValueError(f"{name} cannot be {number}")
    return number


def _headers(given: Headers) -> list[tuple[str, bytes | None]]:
    found = []
    for pair in given.items() if isinstance(given, Mapping) else given:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str)):
            raise TypeError("headers must be a dict, or a list of (name, value) with each name a str")
        if pair[0] not in _LEFT_OUT:
            found.append((pair[0], _bytes("a header's value", pair[1])))
    return found
