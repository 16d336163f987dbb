"""Keeps tracing libraries working. They replace `confluent_kafka.Producer` with a subclass, or wrap one."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import confluent_kafka
from confluent_kafka import cimpl

from partitioners._native.send import sender

T = TypeVar("T")
_OPENTELEMETRY = "opentelemetry.instrumentation.confluent_kafka"
_PARTITION_ID = "messaging.destination.partition.id"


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
    beneath = (_Annotating,) if instrumented.__module__ == _OPENTELEMETRY else ()
    return type(kind.__name__, (kind, instrumented, *beneath), {"__module__": kind.__module__})


class _Annotating(cimpl.Producer):
    """The last step of a record, inside the span that OpenTelemetry has started for it."""

    def produce(self, topic: str, value: Any = None, **more: Any) -> None:  # type: ignore[override]
        cimpl.Producer.produce(self, topic, value, **more)
        if (partition := more.get("partition", -1)) >= 0 and (span := _producer_span()):
            span.set_attribute(_PARTITION_ID, str(operator.index(partition)))


def _producer_span() -> Any:
    """A held record leaves in the context that it came with, so the current span is never another's."""
    trace = sys.modules["opentelemetry.trace"]
    span = trace.get_current_span()
    return span if span.is_recording() and getattr(span, "kind", None) is trace.SpanKind.PRODUCER else None


def proxy_class() -> type | None:
    """Return the class that OpenTelemetry's `instrument_producer` returns, if that is imported."""
    return getattr(sys.modules.get(_OPENTELEMETRY), "ProxiedProducer", None)


def mend_proxy() -> None:
    """Make OpenTelemetry's proxy forward everything.

    It forwards four calls. For the rest it inherits the stock class's, which find no handle in it: its
    `close` and its `with` block deliver nothing, and say nothing.
    """
    if (proxy := proxy_class()) is not None:
        _mend(proxy)


@functools.cache
def _mend(proxy: Any) -> None:
    traced_produce = proxy.produce

    @functools.wraps(traced_produce)
    def produce(self: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self._producer, "_Producer__sender"):
            sender.of(self._producer).outlet.wrap(_Annotating)
        return traced_produce(self, *args, **kwargs)

    def look_inside(self: Any, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._producer, name)

    def enter(self: Any) -> Any:
        self._producer.__enter__()
        return self

    inherited = [name for name in vars(cimpl.Producer) if not name.startswith("_")]
    missing = {
        name: property(operator.attrgetter(f"_producer.{name}"))
        for name in (*inherited, "__len__", "__exit__")
    }
    for name, member in {**missing, "__getattr__": look_inside, "__enter__": enter}.items():
        if name not in vars(proxy):
            setattr(proxy, name, member)
    proxy.produce = produce


class ProxysQuestion:
    """The `config` that the proxy reads from what it wraps, for the spans' server address.

    It is how we learn of a proxy whose module was imported after the producer was built.
    """

    def __init__(self, servers_of: Callable[[Any], str]) -> None:
        self._servers_of = servers_of

    def __get__(self, producer: object, kind: type | None = None) -> object:
        if producer is None:
            return self
        mend_proxy()
        return {"bootstrap.servers": self._servers_of(producer)}
