from partitioners._native.rules.clients import Fnv1aRule, MaskedFnv1aRule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class Sarama(Fnv1aRule, Modular):
    """sarama's default, and kafka-go's `Hash`: the absolute value of FNV-1a read as signed."""

    name = "sarama"
    takes = SPREADING


class SaramaReference(MaskedFnv1aRule, Modular):
    """`ReferenceHash` of sarama and kafka-go: FNV-1a with Java's mask. Despite its name, it is not `java`."""

    name = "sarama_reference"
    takes = SPREADING
