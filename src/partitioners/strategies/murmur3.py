from partitioners._native.rules.clients import Murmur3Rule
from partitioners.strategies.native import SPREADING, Strategy


class Murmur3(Murmur3Rule, Strategy):
    """Guava's `murmur3_32_fixed`, with Kafka's mask.

    It calls the mmh3 package, so it is slower than the other hashes, and holds the GIL.
    """

    name = "murmur3"
    takes = SPREADING
