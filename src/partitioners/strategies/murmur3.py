from partitioners._native.rules.clients import Murmur3Rule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class Murmur3(Modular):
    """Guava's `murmur3_32_fixed`, with Kafka's mask.

    It calls the mmh3 package, so it is slower than the other hashes, and holds the GIL.
    """

    name = "murmur3"
    takes = SPREADING

    def _set_up(self) -> Murmur3Rule:
        return Murmur3Rule()
