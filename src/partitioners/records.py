"""Type names for the parts of a record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias


class Buffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


Data: TypeAlias = str | bytes | Buffer | None
Headers: TypeAlias = Mapping[str, str | bytes | None] | Sequence[tuple[str, str | bytes | None]]
Order: TypeAlias = Literal["topic", "key", "subkey", "none"]
#: Where keys go when the partition count changes: nowhere, only onto new partitions, or onto old ones too.
Movement: TypeAlias = Literal["none", "onto_new", "anywhere", "unknown"]
FieldFunction: TypeAlias = Callable[[bytes | None, bytes | None, list[tuple[str, bytes | None]]], Data]
DeliveryCallback: TypeAlias = Callable[[Any, Any], object]


class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


Keys: TypeAlias = Iterable[Data] | ArrowArray | ArrowStream
Integers: TypeAlias = Iterable[SupportsIndex | None] | ArrowArray | ArrowStream
#: How integers are serialized: as Java's Short, Integer or Long, or as decimal text.
KeyType: TypeAlias = Literal["int16", "int32", "int64", "text"] | Callable[[SupportsIndex], bytes]
Times: TypeAlias = Iterable[int | datetime | None] | ArrowArray | ArrowStream
