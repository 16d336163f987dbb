"""Keeps a key's order while its topic grows."""

#: On a producer's first records to each new partition. Its value is "1:" and the count before.
SWITCH_HEADER = "partitioners.switch"
