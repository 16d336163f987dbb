from partitioners._native.rules.clients import Fnv1aRule, MaskedFnv1aRule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class Sarama(Modular):
    """sarama's default, and kafka-go's `Hash`: the absolute value of FNV-1a read as signed."""

    name = "sarama"
    takes = SPREADING

    def _set_up(self) -> Fnv1aRule:
        return Fnv1aRule()


class SaramaReference(Modular):
    """`ReferenceHash` of sarama and kafka-go: FNV-1a with Java's mask. Despite its name, it is not `java`."""

    name = "sarama_reference"
    takes = SPREADING

    def _set_up(self) -> MaskedFnv1aRule:
        return MaskedFnv1aRule()
