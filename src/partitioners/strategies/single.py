from partitioners._native.rules.single import SingleRule
from partitioners.records import Movement
from partitioners.strategies.native import PINNING, Strategy


class Single(Strategy):
    """Sends every record to partition 0.

    The whole topic stays in order, at the rate of one partition and one consumer.
    """

    name = "single"
    order = "topic"
    takes = ("partitions", *PINNING)
    is_steerable = False

    def _set_up(self) -> SingleRule:
        return SingleRule()

    def _growth(self, before: int, after: int) -> Movement:
        return "none"
