from partitioners.strategies.native import Strategy


class Sticky(Strategy):
    """Fills one partition for `sticky.bytes`, then the next, whatever the key.

    The load is even over time and batches are large, but no order is kept. Java picks the next
    partition at random; this takes them in turn, from a random start. A Producer passes over
    some turns of partitions that are behind.
    """

    name = "sticky"
    order = "none"
    takes = ("partitions", "sticky.bytes")
