"""Keeps tracing libraries working. They replace `confluent_kafka.Producer` with a subclass of their own."""

import functools
from typing import TypeVar

import confluent_kafka
from confluent_kafka import cimpl

T = TypeVar("T")


def with_instrumentation(kind: type[T], ours: type) -> type[T]:
    """Return `kind`, set on top of whatever class has replaced the stock one by now."""
    current = confluent_kafka.Producer
    is_replaced = isinstance(current, type) and issubclass(current, cimpl.Producer)
    if not is_replaced or issubclass(kind, current) or issubclass(current, ours):
        return kind
    return _combined(kind, current)  # type: ignore[arg-type]


def wrapper_of(kind: type, ours: type) -> type | None:
    """Return the class between ours and the stock one that wraps `produce`, if there is one."""
    later = kind.__mro__[kind.__mro__.index(ours) + 1 :]
    found = next(base for base in later if "produce" in vars(base))
    return None if found is cimpl.Producer else found


@functools.cache
def _combined(kind: type, instrumented: type) -> type:
    return type(kind.__name__, (kind, instrumented), {"__module__": kind.__module__})
