"""A user's own partitioner or function, behind our routing and checks."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any, get_args

from partitioners._native.rules.custom import CustomRule
from partitioners.errors import ConfigError
from partitioners.records import Order
from partitioners.strategies.base import Partitioner
from partitioners.strategies.native import PINNING, READ, ROUTING, Home, Strategy
from partitioners.strategies.own_code import accepts, key_rule, name_of, parts_wanted


class Custom(Strategy):
    """Gives `own` the routed key as bytes, and checks its answer. Other attributes are those of `own`."""

    is_steerable = False

    def __init__(self, source: Any, topic: str | None, settings: Mapping[str, Any]) -> None:
        self.own = (
            _build(source, topic, own_settings(source, settings)) if isinstance(source, type) else source
        )
        self._source = source
        self.name = name_of(source)
        self.order = order_of(self.own)
        Strategy.__init__(self, topic, settings)

    def _set_up(self) -> CustomRule:
        self._function = self.own.partition if isinstance(self.own, Partitioner) else self.own
        return key_rule(self._function, self.name)

    def _read_setting(self) -> object:
        return "bytes" if READ in _own_names(self._source) else super()._read_setting()

    def _own_home(self, routed: bytes, partitions: int) -> Home:
        if order_of(self.own) in ("key", "topic") and not any(parts_wanted(self._function)):
            # It may refuse a key in any way.
            with contextlib.suppress(Exception):
                return super()._own_home(routed, partitions)
        return Home(range(partitions))

    @property
    def source(self) -> Any:
        return self._source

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


class _StandIn(Strategy):
    def __init__(self, order: Order, settings: Mapping[str, Any]) -> None:
        self.order = order
        Strategy.__init__(self, None, settings)


def check(source: Any, settings: Mapping[str, Any]) -> Strategy:
    """Check all that can be without building a user's class. Return a stand-in with its order and fields."""
    name = name_of(source)
    if isinstance(source, type):
        if not issubclass(source, Partitioner):
            raise ConfigError(f"partitioner: the class {name} must subclass partitioners.Partitioner")
        if not accepts(source, None, {}) and (source.takes or not accepts(source)):
            raise ConfigError(f"partitioner: {name}.__init__ must take (self, topic, settings)")
        source.check_settings(own_settings(source, settings))
    kind = source if isinstance(source, type) else type(source)
    if issubclass(kind, Partitioner):
        if kind.partition is Partitioner.partition:
            raise ConfigError(f"partitioner: {name} must define partition(self, key, partitions)")
    elif inspect.iscoroutinefunction(source) or not accepts(source, b"", 1, unknown=True):
        raise ConfigError(f"partitioner: {name} must be a plain function (key, partitions) -> int")
    for setting in set(PINNING).intersection(_own_names(source), settings):
        raise ConfigError(
            f"partitioner: {name} takes partitioner.{setting}, which every strategy now has as ours. "
            "Give yours another name"
        )
    return _StandIn(order_of(source), {each: settings[each] for each in _ours(source) if each in settings})


def settings_taken(source: Any) -> tuple[str, ...]:
    return (*ROUTING, *_own_names(source))


def _own_names(source: Any) -> list[str]:
    # An instance is built already, so only a class can be given settings.
    takes = getattr(source, "takes", ()) if isinstance(source, type) else ()
    names = [takes] if isinstance(takes, str) else takes
    return [name.lower().removeprefix("partitioner.") for name in names]


def _ours(source: Any) -> tuple[str, ...]:
    return ROUTING if READ in _own_names(source) else (*ROUTING, READ)


def own_settings(source: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    ours = _ours(source)
    return {name: value for name, value in settings.items() if name not in ours}


def order_of(source: Any) -> Order:
    order: Order = getattr(source, "order", "key")
    if order not in get_args(Order):
        raise ConfigError(f"partitioner: {name_of(source)}.order must be one of {get_args(Order)}")
    return order


def _build(kind: type[Partitioner], topic: str | None, settings: Mapping[str, Any]) -> Partitioner:
    if accepts(kind, topic, settings):
        return kind(topic, settings)
    built = kind()
    built.topic = topic
    return built
