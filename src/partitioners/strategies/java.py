from partitioners._native.rules.java import JavaRule
from partitioners.strategies.modular import Modular
from partitioners.strategies.native import SPREADING


class Java(Modular):
    """Places a key where Java's producer does: `(murmur2(key) & 0x7fffffff) % partitions`.

    Use it for any topic shared with Java, Kafka Streams or Connect. An empty key is hashed like any
    other. Records with no key fill one partition for `sticky.bytes`, then the next.
    """

    name = "java"
    takes = SPREADING

    def _set_up(self) -> JavaRule:
        return JavaRule()
