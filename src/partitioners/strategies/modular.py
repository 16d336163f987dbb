"""What the strategies that take a hash modulo the count have in common."""

from partitioners.records import Movement
from partitioners.strategies.native import Strategy


class Modular(Strategy):
    def _growth(self, before: int, after: int) -> Movement:
        # Modulo a multiple of the old count, a remainder that is under the old count is the old remainder.
        return "anywhere" if after % before else "onto_new"
