"""Builds the class that stands in for someone else's producer class, with ours beneath their methods."""

import dis
import inspect
import itertools
import types
from collections.abc import Iterator
from typing import Any, ClassVar

import confluent_kafka
from confluent_kafka import cimpl

from partitioners.cluster.side import SideProducer
from partitioners.errors import ConfigError
from partitioners.producer import tracing
from partitioners.producer.overlay import Overlay
from partitioners.producer.producer import Producer
from partitioners.producer.serializing import SerializingProducer
from partitioners.strategies.settings import Settings

_MUST_REACH_OURS = ("__init__", "produce", "produce_batch")


class _Overlaid(Producer):
    _partitioners_overlay: ClassVar[Overlay]

    def _read_settings(self, config: dict[str, Any]) -> Settings:
        return self._partitioners_overlay.over(config)


class _Serializing(SerializingProducer):
    # The stock class's batches skip the serializers, so its callers pass bytes.
    produce_batch = Producer.produce_batch


def is_exempt(kind: type) -> bool:
    """Ours have settings of their own, and OpenTelemetry's proxy is a producer only by its base class."""
    return issubclass(kind, (Producer, SideProducer, tracing.proxy_class() or ()))


def graft(kind: type, overlay: Overlay) -> type:
    """Return a subclass of `kind` whose calls to the stock class come to ours."""
    ours: tuple[type, ...] = (tracing.with_instrumentation(_Overlaid, Producer),)
    if issubclass(kind, confluent_kafka.SerializingProducer):
        ours = (_Serializing, *ours)
    members: dict[str, Any] = {"_partitioners_overlay": overlay, "__module__": kind.__module__}
    if not any(issubclass(each, kind) for each in ours):
        _refuse_calls_past_ours(kind)
        members |= {name: getattr(Producer, stock) for name, stock in _aliases(kind)}
        ours = (kind, *ours)
        if finalizer := getattr(kind, "__del__", None):  # so that Producer has ours called after it
            members["__del__"] = finalizer
    try:
        return types.new_class(kind.__name__, ours, exec_body=lambda body: body.update(members))
    except TypeError as error:
        raise _refusal(kind, f"its attributes cannot be combined with ours ({error})", "") from error


def _above_stock(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if cimpl.Producer in base.__mro__[1:]]


def _aliases(kind: type) -> Iterator[tuple[str, str]]:
    """Yield ("send", "produce") for `send = Producer.produce`, which is the stock class's own method."""
    for name in {name for base in _above_stock(kind) for name in vars(base)}:
        member = inspect.getattr_static(kind, name)
        if isinstance(member, types.MethodDescriptorType) and member.__objclass__ is cimpl.Producer:
            yield name, member.__name__


def _refuse_calls_past_ours(kind: type) -> None:
    """`Producer.produce(self, ...)` names the stock class, and would place a record by its rule."""
    for base in _above_stock(kind):
        for method in map(inspect.unwrap, filter(inspect.isfunction, vars(base).values())):
            for owner, attribute in itertools.pairwise(dis.get_instructions(method)):
                if attribute.argval in _MUST_REACH_OURS and _is_stock_class(owner, method):
                    cause = f"it calls {owner.argval}.{attribute.argval}(self, ...), which passes over ours"
                    raise _refusal(kind, cause, f"Call super().{attribute.argval}(...) there. ")


def _is_stock_class(step: dis.Instruction, method: Any) -> bool:
    if step.opname == "LOAD_GLOBAL":
        return method.__globals__.get(step.argval) is cimpl.Producer
    return step.opname in ("LOAD_ATTR", "LOAD_DEREF") and step.argval == "Producer"


def _refusal(kind: type, cause: str, cure: str) -> ConfigError:
    return ConfigError(
        f"partitioners.install cannot place the records of {kind.__module__}.{kind.__qualname__}: {cause}. "
        f"{cure}To leave it as it is, build it outside `with partitioners.install(...)`"
    )
