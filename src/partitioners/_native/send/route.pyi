from collections.abc import Callable

from partitioners._native.rules.rule import Rule
from partitioners._native.send.ledger import Ledger
from partitioners._native.send.tally import Tally

class Route:
    def __init__(
        self,
        rule: Rule,
        partitions: int,
        leaderless: bytes,
        tally: Tally,
        ledger: Ledger,
        key_refusal: Callable[[], Exception] | None,
    ) -> None: ...
    @property
    def partitions(self) -> int: ...
    @property
    def rule(self) -> Rule: ...
    def follow(self, earlier: Route) -> None: ...
    def outgrow(self) -> None: ...
