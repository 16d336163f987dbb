"""librdkafka's seven partitioners, so that an existing `partitioner` setting keeps its meaning."""

from partitioners._native.rules.clients import Crc32Rule, Fnv1aRule, HashRule, RandomRule
from partitioners.strategies.java import Java
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import ROUTING, SPREADING, Strategy

_EVEN_ABSENT_KEYS = -1


class ConsistentRandom(Modular):
    """CRC-32, unsigned: the default of confluent-kafka. Empty keys are spread, as absent ones are."""

    name = "consistent_random"
    takes = SPREADING

    def _set_up(self) -> Crc32Rule:
        # A key whose prefix or field is empty is still a key, and must keep its order.
        self.shortest_hashed = int(self._field("route.by", "key").name == "key")
        return Crc32Rule(shortest_hashed=self.shortest_hashed)


class Consistent(Modular):
    """CRC-32, unsigned. Empty and absent keys go to partition 0."""

    name = "consistent"
    takes = ROUTING
    is_steerable = False

    def _set_up(self) -> Crc32Rule:
        return Crc32Rule(shortest_hashed=_EVEN_ABSENT_KEYS)


class Murmur2Random(Java):
    """The same as `java`."""

    name = "murmur2_random"


class Murmur2(Modular):
    """As `java`, but an absent key is hashed as an empty one, so keyless records share a partition."""

    name = "murmur2"
    takes = ROUTING
    is_steerable = False

    def _set_up(self) -> HashRule:
        return HashRule(shortest_hashed=_EVEN_ABSENT_KEYS)


class Fnv1aRandom(Modular):
    """The absolute value of FNV-1a read as signed. Absent keys are spread."""

    name = "fnv1a_random"
    takes = SPREADING

    def _set_up(self) -> Fnv1aRule:
        return Fnv1aRule()


class Fnv1a(Modular):
    """As `fnv1a_random`, but an absent key is hashed as an empty one."""

    name = "fnv1a"
    takes = ROUTING
    is_steerable = False

    def _set_up(self) -> Fnv1aRule:
        return Fnv1aRule(shortest_hashed=_EVEN_ABSENT_KEYS)


class Random(Strategy):
    """A random partition for each keyed record, so no order is kept."""

    name = "random"
    order = "none"
    takes = ("partitions", "sticky.bytes")

    def _set_up(self) -> RandomRule:
        return RandomRule()


STRATEGIES = (ConsistentRandom, Consistent, Murmur2Random, Murmur2, Fnv1aRandom, Fnv1a, Random)
