"""The bytes that Java's serializers write for a key.

The number 1234 is on three different partitions as text, as an Integer and as a Long, so use the
function that matches the topic's other writers::

    producer.produce("orders", key=keys.int64(1234), value=b"paid")
"""

from uuid import UUID

from partitioners._native.columns.integers import int16, int32, int64
from partitioners._native.rules.spans import java_utf8

__all__ = ["int16", "int32", "int64", "string", "uuid"]


def uuid(value: UUID | str) -> bytes:
    """As `UUIDSerializer`: 36 characters of lower-case text, not 16 bytes."""
    if not isinstance(value, UUID | str):
        raise TypeError(f"keys.uuid takes a UUID or its text, not {type(value).__name__}")
    return str(UUID(value) if isinstance(value, str) else value).encode()


def string(text: str) -> bytes:
    """As `StringSerializer`: UTF-8, with `?` for a lone surrogate."""
    if not isinstance(text, str):
        raise TypeError(f"keys.string takes a str, not {type(text).__name__}")
    return java_utf8(text)
