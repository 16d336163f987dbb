from partitioners._native.rules.stable import StableRule
from partitioners.errors import ConfigError
from partitioners.records import Movement
from partitioners.strategies.native import ROUTING, Strategy


class Stable(Strategy):
    """Is `java` at `base` partitions, and moves as few keys as it can when the topic grows.

    Use it for a topic that may grow: keys move only onto the new partitions. A live topic can adopt
    it with no key moving, but after growth every writer must use it, with the same `base`.
    """

    name = "stable"
    takes = (*ROUTING, "base")

    def _set_up(self) -> StableRule:
        base = self._integer("base", least=1)
        if base is None:
            raise ConfigError(
                "stable needs partitioner.base: the topic's partition count today. "
                "Keep it when the topic grows"
            )
        self.base = base
        return StableRule(base)

    def _check_count(self, partitions: int) -> None:
        super()._check_count(partitions)
        if partitions < self.base:
            raise ConfigError(
                f"partitioner.base is {self.base}, but the topic has only {partitions} partitions. "
                "Set it to the count that the topic's keys were first placed over"
            )

    def _growth(self, before: int, after: int) -> Movement:
        return "onto_new"

    def _own_texts(self) -> dict[str, str]:
        return {"base": str(self.base)}
