"""Type names for the parts of a record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

Data: TypeAlias = str | bytes | bytearray | memoryview | None
Headers: TypeAlias = Mapping[str, str | bytes | None] | Sequence[tuple[str, str | bytes | None]]
Order: TypeAlias = Literal["topic", "key", "subkey", "none"]
FieldFunction: TypeAlias = Callable[[bytes | None, bytes | None, list[tuple[str, bytes | None]]], Data]
DeliveryCallback: TypeAlias = Callable[[Any, Any], object]
