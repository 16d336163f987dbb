from partitioners._native.rules.clients import HashcodeRule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class JavaHashcode(Modular):
    """`abs(key.hashCode()) % partitions`, as in many hand-written Java partitioners.

    The key is read as a UTF-8 String. It is also how Kafka places a group in `__consumer_offsets`.
    """

    name = "java_hashcode"
    takes = SPREADING

    def _set_up(self) -> HashcodeRule:
        return HashcodeRule()
