"""A user's own partitioner or function, behind our routing and checks."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args

from partitioners._native.rules.custom import CustomRule
from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners.errors import ConfigError
from partitioners.records import Data, Headers, Order
from partitioners.strategies.base import Partitioner
from partitioners.strategies.native import ROUTING, Strategy


class Custom(CustomRule, Strategy):
    """Gives `own` the routed key as bytes, and checks its answer. Other attributes are those of `own`."""

    def __init__(self, source: Any, topic: str | None, settings: Mapping[str, Any]) -> None:
        self.own = _build(source, topic, own_settings(settings)) if isinstance(source, type) else source
        self._source = source
        self.name = name_of(source)
        self.order = order_of(self.own)
        self._function = self.own.partition if isinstance(self.own, Partitioner) else self.own
        both = _accepts(self._function, b"", 1, value=None, headers=None)
        self._wants_value = both or _accepts(self._function, b"", 1, value=None)
        self._wants_headers = both or _accepts(self._function, b"", 1, headers=None)
        Strategy.__init__(self, topic, settings)

    def _ask(self, key: bytes | None, partitions: int, value: Data, headers: Headers | None) -> object:
        record: dict[str, Any] = {}
        if self._wants_value:
            record["value"] = to_bytes(value)
        if self._wants_headers:
            record["headers"] = header_pairs(headers)
        return self._function(key, partitions, **record)

    @property
    def source(self) -> Any:
        return self._source

    @property
    def splits_keys(self) -> bool:
        return order_of(self.own) in ("subkey", "none")

    def hot_keys(self) -> dict[bytes, float]:
        found: dict[bytes, float] = getattr(self.own, "hot_keys", dict)()
        return found

    def close(self) -> None:
        if isinstance(self.own, Partitioner):
            self.own.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Custom, (self._source, self.topic, self.settings)

    def __getattr__(self, name: str) -> Any:
        if name == "own" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.own, name)


def check(source: Any, settings: Mapping[str, Any]) -> Strategy:
    """Check all that can be without building a user's class. Return a stand-in with its order and fields."""
    name = name_of(source)
    if isinstance(source, type):
        if not issubclass(source, Partitioner):
            raise ConfigError(f"partitioner: the class {name} must subclass partitioners.Partitioner")
        if not _accepts(source, None, {}) and (source.takes or not _accepts(source)):
            raise ConfigError(f"partitioner: {name}.__init__ must take (self, topic, settings)")
        source.check_settings(own_settings(settings))
    kind = source if isinstance(source, type) else type(source)
    if issubclass(kind, Partitioner):
        if kind.partition is Partitioner.partition:
            raise ConfigError(f"partitioner: {name} must define partition(self, key, partitions)")
    elif inspect.iscoroutinefunction(source) or not _accepts(source, b"", 1, unknown=True):
        raise ConfigError(f"partitioner: {name} must be a plain function (key, partitions) -> int")
    routing = Strategy(None, {setting: settings[setting] for setting in ROUTING if setting in settings})
    if order_of(source) != "key":
        routing.order = order_of(source)
    return routing


def settings_taken(source: Any) -> tuple[str, ...]:
    # An instance is built already, so only a class can be given settings.
    takes = getattr(source, "takes", ()) if isinstance(source, type) else ()
    names = [takes] if isinstance(takes, str) else takes
    return (*ROUTING, *(name.lower().removeprefix("partitioner.") for name in names))


def own_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in ROUTING}


def name_of(source: Any) -> str:
    return str(getattr(source, "__qualname__", type(source).__qualname__))


def order_of(source: Any) -> Order:
    order: Order = getattr(source, "order", "key")
    if order not in get_args(Order):
        raise ConfigError(f"partitioner: {name_of(source)}.order must be one of {get_args(Order)}")
    return order


def _build(kind: type[Partitioner], topic: str | None, settings: Mapping[str, Any]) -> Partitioner:
    if _accepts(kind, topic, settings):
        return kind(topic, settings)
    built = kind()
    built.topic = topic
    return built


def _accepts(function: Callable[..., object], *args: object, unknown: bool = False, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # a native function that shows no signature
        return unknown
    return True
