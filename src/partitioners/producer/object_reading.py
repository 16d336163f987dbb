"""Chooses what a serializing producer reads of each topic's objects, and checks the names against them."""

from typing import Any

from partitioners._native.rules.frames import KEY_SCHEMA_HEADER
from partitioners._native.rules.object_bytes import bytes_of
from partitioners._native.rules.spans import header_pairs, to_bytes
from partitioners._native.send.route import Route
from partitioners._native.send.serializing import Reading
from partitioners.errors import ConfigError
from partitioners.strategies.framing import Naming
from partitioners.strategies.native import Strategy
from partitioners.strategies.per_topic import PerTopic

_FRAME_SIZE = 5
_SPLIT_PREFIX = (
    "this key is in Schema Registry's encoding, which puts its length before its prefix, so "
    "partitioner.route.by=prefix would spread one prefix over many partitions. Set partitioner.read=objects. "
    "On a topic with records, that moves keys"
)


class FixedReading(Reading):
    """For a topic whose settings never change."""

    def __init__(self, strategy: Strategy, *, checks_names: bool) -> None:
        super().__init__(checks_names=checks_names, fields=strategy.object_fields)
        self._strategy = strategy

    def _check_names(self, key: object, key_bytes: bytes, headers: Any) -> None:
        for naming in self._strategy.key_namings:
            if _cannot_match(naming, key_bytes, headers) or _hides_name(naming, key, key_bytes):
                raise ConfigError(naming.complaint)
        _check_prefix(self._strategy, key, key_bytes)


class ManagedReading(Reading):
    """Any record may meet a rule that reads objects, or other fields than today's."""

    def __init__(self, topic: str, routes: dict[str, Route], *, checks_names: bool) -> None:
        super().__init__(checks_names=checks_names, routes=routes, topic=topic)
        self._topic, self._routes = topic, routes

    def _check_names(self, key: object, key_bytes: bytes, headers: Any) -> None:
        """Only a key that would be misplaced is refused, so that one stored pin cannot stop all the rest."""
        if (strategy := self._in_force()) is None:
            return
        for naming in strategy.key_namings:
            if _hides_name(naming, key, key_bytes):
                raise ConfigError(naming.complaint)
        _check_prefix(strategy, key, key_bytes)

    def _in_force(self) -> Strategy | None:
        route = self._routes.get(self._topic)
        return route.rule if route is not None and isinstance(route.rule, Strategy) else None


class Readings(dict[str, Reading | None]):
    """Each topic's reading, or None where there is nothing to do. It does not keep the producer alive."""

    def __init__(self, strategies: PerTopic, routes: dict[str, Route], key_serializer: object) -> None:
        self._strategies, self._routes = strategies, routes
        self._has_registry_keys = any(
            kind.__module__.startswith("confluent_kafka.schema_registry")
            for kind in type(key_serializer).__mro__
        )

    def __missing__(self, topic: str) -> Reading | None:
        if not isinstance(topic, str):
            raise TypeError(f"topic must be a str, not {type(topic).__name__}")
        reading = self[topic] = self._reading(topic) if self._strategies.places(topic) else None
        return reading

    def _reading(self, topic: str) -> Reading | None:
        if self._strategies.is_managed(topic):
            return ManagedReading(topic, self._routes, checks_names=self._has_registry_keys)
        strategy = self._strategies.get(topic)
        must_check = self._has_registry_keys and (bool(strategy.key_namings) or _routes_by_prefix(strategy))
        if must_check or strategy.reads_objects:
            return FixedReading(strategy, checks_names=must_check)
        return None


def _routes_by_prefix(strategy: Strategy) -> bool:
    route = strategy.fields.get("route.by")
    return route is not None and route.name == "prefix" and route.in_key


def _check_prefix(strategy: Strategy, key: Any, key_bytes: bytes) -> None:
    """Avro and Protobuf write a text's length first. JSON writes a quote, which is the same for all."""
    if not _routes_by_prefix(strategy):
        return
    texts = [text for _, text in key.ListFields()] if hasattr(key, "ListFields") else [key]
    if len(texts) == 1 and isinstance(texts[0], str):
        route, whole = strategy.fields["route.by"], to_bytes(texts[0])
        if route.read(whole) != whole and key_bytes.endswith(whole):
            raise ConfigError(_SPLIT_PREFIX)


def _cannot_match(naming: Naming, key_bytes: bytes, headers: Any) -> bool:
    """Whether the field begins with the frame, and no name does."""
    if len(key_bytes) < _FRAME_SIZE or key_bytes[0] or naming.field.name not in ("key", "prefix"):
        return False
    return not naming.has_framed_names and all(name != KEY_SCHEMA_HEADER for name, _ in header_pairs(headers))


def _hides_name(naming: Naming, key: object, key_bytes: bytes) -> bool:
    try:
        plain = bytes_of(key)
    except TypeError:  # a composite key, whose bytes the rule searches itself
        return False
    if naming.field.name == "prefix":
        plain = naming.field.read(plain)
    return plain in naming.names and naming.field.read(key_bytes) not in naming.names
