from partitioners.strategies.native import Strategy


class RoundRobin(Strategy):
    """Sends each record to the next partition, whatever its key.

    The load is even to the record, but batches are small and no order is kept.
    """

    name = "round_robin"
    order = "none"
    takes = ("partitions",)
    is_steerable = False
    _sticky_bytes = 0
