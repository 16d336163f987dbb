"""Finds a strategy by its name."""

from typing import Any

from partitioners.errors import ConfigError
from partitioners.settings import values
from partitioners.strategies import librdkafka
from partitioners.strategies.hot_key import HotKey
from partitioners.strategies.java import Java
from partitioners.strategies.java_hashcode import JavaHashcode
from partitioners.strategies.kafkajs_legacy import KafkajsLegacy
from partitioners.strategies.murmur3 import Murmur3
from partitioners.strategies.native import Strategy
from partitioners.strategies.region import Region
from partitioners.strategies.round_robin import RoundRobin
from partitioners.strategies.sarama import Sarama, SaramaReference
from partitioners.strategies.single import Single
from partitioners.strategies.stable import Stable
from partitioners.strategies.sticky import Sticky
from partitioners.strategies.weighted import Weighted

_STRATEGIES: tuple[type[Strategy], ...] = (
    Java,
    Stable,
    Region,
    Weighted,
    HotKey,
    Single,
    RoundRobin,
    Sticky,
    *librdkafka.STRATEGIES,
    Sarama,
    SaramaReference,
    KafkajsLegacy,
    JavaHashcode,
    Murmur3,
)
BUILT_IN = {strategy.name: strategy for strategy in _STRATEGIES}
#: Not a strategy, but the word for taking one from Kafka.
MANAGED = "managed"


def find(text: str) -> Any:
    """Return what a name, an entry point or `module:name` stands for. A plug-in cannot take our names."""
    if ":" in text:
        return values.imported("partitioner", text)
    name = text.strip().lower()
    if name in BUILT_IN:
        return BUILT_IN[name]
    from importlib.metadata import entry_points  # which takes longer to import than all the strategies

    plugins = entry_points(group="partitioners")
    targets = {plugin.value for plugin in plugins if plugin.name.lower() == name}
    if len(targets) > 1:
        raise ConfigError(f"partitioner: {name!r} is installed twice. Name one of {sorted(targets)} instead")
    if targets:
        return values.imported("partitioner", targets.pop())
    known = [*BUILT_IN, MANAGED, *sorted(plugins.names)]
    raise ConfigError(
        f"partitioner: there is no strategy {values.quote(text)}.{values.suggestion(name, known)} "
        f"The names are {', '.join(known)}; your own is module:Class"
    )
