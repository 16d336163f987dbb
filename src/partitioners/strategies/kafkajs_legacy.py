from partitioners._native.rules.clients import KafkajsRule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class KafkajsLegacy(Modular):
    """Places a key as kafkajs 1.x does, and as `LegacyPartitioner` does in 2.x.

    It meant to be Java's murmur2, but agrees with `java` only by chance.
    """

    name = "kafkajs_legacy"
    takes = SPREADING

    def _set_up(self) -> KafkajsRule:
        return KafkajsRule()
