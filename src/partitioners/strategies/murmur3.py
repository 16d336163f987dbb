from partitioners._native.rules.clients import Murmur3Rule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class Murmur3(Modular):
    """Guava's `murmur3_32_fixed`, with Kafka's mask."""

    name = "murmur3"
    takes = SPREADING

    def _set_up(self) -> Murmur3Rule:
        return Murmur3Rule()
